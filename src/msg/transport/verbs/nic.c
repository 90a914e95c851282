#include "msg/transport/verbs/nic.h"

#include "util/error.h"
#include "util/fd.h"
#include "util/number.h"
#include "util/words.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

enum {
	EAGER_ON_SOFTWARE = 48 * KIB, /* up to here, copies cost less than process_vm calls */
	EAGER_ON_ADAPTERS = 8 * KIB,  /* their slots are locked memory */
	REPOST_BATCH = 4,
	READ_DEPTH_WANTED = 16,
	PKEY_NUMBER = 0x7fff,
	ADAPTER_CQ_LEAST = 16 * KIB, /* not all can resize theirs */
};

#define LOCKED_MEMORY_HINT " (is the locked-memory limit, ulimit -l, too low?)"

int nic_fail(const struct nic *nic, int code, const char *action)
{
	const bool pins = code == ENOMEM && !nic_is_software(nic);

	return fail(code ? code : EIO, "cannot %s on %s: %m%s", action, nic_name(nic),
		    pins ? LOCKED_MEMORY_HINT : "");
}

const char *nic_explain_failure(const struct nic *nic, struct ibv_qp *qp, enum ibv_wc_status status)
{
	const char *cause = nic_is_software(nic) && qp ? adv_device_qp_failure(qp) : NULL;

	if (cause && *cause)
		error_describe(EIO, "%s", cause);
	else if (status == IBV_WC_RETRY_EXC_ERR)
		error_describe(EIO, "the peer's device does not answer %s", nic_name(nic));
	else
		error_describe(EIO, "work on %s failed: %s", nic_name(nic),
			       ibv_wc_status_str(status));
	return error_sentence();
}

/* RoCE lists each address twice, and version 1 does not cross a router. */
static int read_gids(struct nic *nic, const struct ibv_port_attr *port)
{
	const bool ethernet = port->link_layer == IBV_LINK_LAYER_ETHERNET;
	const uint32_t end = ethernet ? min_u32((uint32_t)port->gid_tbl_len, GIDS_MAX) : 1;
	struct gid_list *gids = &nic->gids;

	gids->count = 0;
	for (uint32_t index = 0; index < end; index++) {
		struct ibv_gid_entry *entry = &gids->entries[gids->count];
		int ret = nic->verbs->query_gid_ex(nic->context, nic->port, index, entry, 0);

		if (ret && ret != ENODATA)
			return nic_fail(nic, ret, "read the port's GIDs");
		gids->count += ret == 0 && (!ethernet || entry->gid_type == IBV_GID_TYPE_ROCE_V2);
	}
	return gids->count ? 0
			   : fail(ENETDOWN, "port %u of %s has no GID of InfiniBand or RoCEv2",
				  nic->port, nic_name(nic));
}

/* Membership, the top bit, need not match. */
static int find_pkey(struct nic *nic, const struct ibv_port_attr *port)
{
	const uint64_t wanted = nic->loop->tune.pkey & PKEY_NUMBER;

	for (int index = 0; nic->loop->tune.pkey && index < port->pkey_tbl_len; index++) {
		__be16 pkey;

		if (nic->verbs->query_pkey(nic->context, nic->port, index, &pkey) == 0 &&
		    (be16toh(pkey) & PKEY_NUMBER) == wanted) {
			nic->pkey_index = (uint16_t)index;
			return 0;
		}
	}
	return nic->loop->tune.pkey ? fail(ENETDOWN, "port %u of %s has no P_Key %#x (pkey)",
					   nic->port, nic_name(nic), (unsigned)nic->loop->tune.pkey)
				    : 0;
}

/* The device has checked its variables. */
static uint16_t software_udp_port(void)
{
	uint64_t port = ROCE_UDP_PORT;

	variable_number("ADVERB_UDP_PORT", 1, UINT16_MAX, &port);
	return (uint16_t)port;
}

static uint8_t software_links(void)
{
	const char *link = variable_value("ADVERB_LINK");

	if (link && word_is(link, "shm"))
		return REACH_SHARED_MEMORY;
	return link && word_is(link, "udp") ? REACH_ROCE : REACH_SHARED_MEMORY | REACH_ROCE;
}

int nic_survey_port(struct nic *nic)
{
	struct ibv_port_attr port = { .state = IBV_PORT_NOP };
	int ret = nic->verbs->query_port(nic->context, nic->port, &port);

	if (ret)
		return nic_fail(nic, ret, "query a port");
	nic->port_is_up = port.state == IBV_PORT_ACTIVE;
	if (!nic->port_is_up)
		return fail(ENETDOWN, "port %u of %s is down (%s)", nic->port, nic_name(nic),
			    ibv_port_state_str(port.state));
	ret = read_gids(nic, &port);
	if (ret == 0)
		ret = find_pkey(nic, &port);
	if (ret)
		return ret;

	const bool ethernet = port.link_layer == IBV_LINK_LAYER_ETHERNET;

	nic->needs_grh = ethernet || port.flags & IBV_QPF_GRH_REQUIRED;
	nic->max_message = min_u32(port.max_msg_sz, GIB);
	nic->lid = port.lid;
	nic->mtu = (uint8_t)port.active_mtu;
	if (!nic_is_software(nic)) {
		nic->reach.flags = ethernet ? REACH_ROCE : REACH_INFINIBAND;
		nic->reach.domain =
			ethernet ? 0 : be64toh(nic->gids.entries[0].gid.global.subnet_prefix);
	}
	return 0;
}

static int survey(struct nic *nic)
{
	const struct ibv_device_attr *limits = &nic->limits;

	nic->reach.udp_port = ROCE_UDP_PORT;
	if (adv_device_owns(nic->context)) {
		nic->reach.udp_port = software_udp_port();
		nic->reach.flags = REACH_SOFTWARE | software_links();
		nic->reach.domain = adv_device_domain(nic->context);
		nic->reports_last_receive = true;
	}

	int ret = nic->verbs->query_device(nic->context, &nic->limits);

	if (ret)
		return nic_fail(nic, ret, "query the device");
	if (nic->context->device->transport_type != IBV_TRANSPORT_IB || limits->max_srq == 0 ||
	    limits->max_qp_rd_atom == 0 || limits->phys_port_cnt == 0)
		return fail(EOPNOTSUPP,
			    "%s is not an InfiniBand or RoCE device with SRQs and RDMA reads",
			    nic_name(nic));
	nic->read_depth =
		(uint8_t)min_u32(READ_DEPTH_WANTED, min_u32((uint32_t)limits->max_qp_rd_atom,
							    (uint32_t)limits->max_qp_init_rd_atom));
	do {
		nic->port++;
		ret = nic_survey_port(nic);
	} while (ret == -ENETDOWN && nic->port < limits->phys_port_cnt);
	return ret;
}

struct nic_needs {
	uint32_t slot_count;
	uint32_t completions; /* besides those of the slots, to begin with */
	bool shares;
};

static uint32_t all_slots(const struct nic_needs *needs)
{
	return needs->shares ? 2 * needs->slot_count : needs->slot_count;
}

static int make_slots(struct nic *nic, const struct nic_needs *needs)
{
	const uint32_t count = all_slots(needs), slot_size = slot_size_for(nic->reach.eager);
	size_t size = (size_t)count * slot_size;
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		return fail(ENOMEM, "no memory for %zu bytes of receive slots", size);
	madvise(memory, size, MADV_NOHUGEPAGE); /* small messages touch little of it */
	nic->slot_memory = memory;
	nic->slot_memory_size = size;
	nic->slots = calloc(count, sizeof(*nic->slots));
	if (!nic->slots)
		return fail(ENOMEM, "no memory for %u receive slots", count);
	nic->slot_mr = nic_register(nic, memory, size, IBV_ACCESS_LOCAL_WRITE);
	if (!nic->slot_mr)
		return negative_errno();
	nic->slot_count = count;
	nic->plain_slots = needs->slot_count;
	nic->repost_at = max_u32(1, min_u32(REPOST_BATCH, needs->slot_count / 8));
	for (uint32_t i = count; i-- > 0;) {
		struct receive_slot *slot = &nic->slots[i];

		slot->sge = (struct ibv_sge){ (uintptr_t)memory + (uint64_t)i * slot_size,
					      slot_size, nic->slot_mr->lkey };
		slot->wr =
			(struct ibv_recv_wr){ .wr_id = (uint64_t)i << WORK_KIND_BITS | WORK_RECEIVE,
					      .sg_list = &slot->sge,
					      .num_sge = 1 };
		nic_spend(nic, slot);
	}
	nic_repost(nic);
	return nic->spent ? nic_fail(nic, errno, "post the receive slots") : 0;
}

static int make_queues(struct nic *nic, const struct nic_needs *needs)
{
	const struct adv_verbs *verbs = nic->verbs;
	struct ibv_srq_init_attr srq = { .attr = { .max_wr = needs->slot_count, .max_sge = 1 } };
	int completions = (int)min_u32(max_u32(all_slots(needs) + needs->completions,
					       nic_is_software(nic) ? 0 : ADAPTER_CQ_LEAST),
				       (uint32_t)nic->limits.max_cqe);

	nic->pd = verbs->alloc_pd(nic->context);
	if (!nic->pd)
		return nic_fail(nic, errno, "allocate a PD");
	nic->channel = verbs->create_comp_channel(nic->context);
	if (!nic->channel || fcntl(nic->channel->fd, F_SETFL, O_NONBLOCK) ||
	    fcntl(nic->context->async_fd, F_SETFL, O_NONBLOCK))
		return nic_fail(nic, errno, "create a completion channel");
	nic->cq = verbs->create_cq(nic->context, completions, NULL, nic->channel, 0);
	if (!nic->cq || nic->cq->cqe < completions)
		return nic_fail(nic, nic->cq ? ENOSPC : errno, "create a large enough CQ");
	nic->completions_reserved = all_slots(needs);
	nic->srq = verbs->create_srq(nic->pd, &srq);
	if (!nic->srq || srq.attr.max_wr < needs->slot_count)
		return nic_fail(nic, nic->srq ? ENOSPC : errno, "create a large enough SRQ");
	if (nic->built_in)
		adv_device_reuse_receives(nic->srq);

	int file = -1, ret = needs->shares ? xrc_open_file(nic->loop->tune.domain, &file) : 0;

	if (ret == 0 && needs->shares)
		ret = xrc_open(nic, file, needs->slot_count);
	fd_close(&file);
	return ret ? ret : make_slots(nic, needs);
}

int nic_open(struct nic *nic, const struct adv_verbs *verbs, struct ibv_device *device,
	     struct loop *loop)
{
	nic->loop = loop;
	nic->verbs = verbs;
	nic->built_in = verbs == adv_device_verbs();
	errno = 0;
	nic->context = verbs->open_device(device);
	if (!nic->context && nic->built_in && errno)
		return fail(errno, "cannot open %s: %s", device->name, adv_device_last_error());
	if (!nic->context)
		return fail(errno ? errno : ENODEV, "cannot open %s: %m", device->name);

	const int ret = survey(nic);

	nic->reach.eager = nic_is_software(nic) ? EAGER_ON_SOFTWARE : EAGER_ON_ADAPTERS;
	if (loop->tune.eager)
		nic->reach.eager = (uint32_t)loop->tune.eager;
	if (ret) {
		nic_close(nic);
		errno = -ret;
	}
	return ret;
}

/* Such a registration follows the process's mappings, so it can never be stale. */
static void try_on_demand_paging(struct nic *nic)
{
	const uint32_t needed = IBV_ODP_SUPPORT_READ | IBV_ODP_SUPPORT_WRITE;
	struct ibv_device_attr_ex attr;

	if (ibv_query_device_ex(nic->context, NULL, &attr) == 0 &&
	    attr.odp_caps.general_caps & IBV_ODP_SUPPORT_IMPLICIT &&
	    (attr.odp_caps.per_transport_caps.rc_odp_caps & needed) == needed)
		nic->whole_process = nic->verbs->reg_mr_iova2(
			nic->pd, NULL, SIZE_MAX, 0, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_ON_DEMAND);
}

int nic_start(struct nic *nic, uint32_t completions)
{
	const struct tune *tune = &nic->loop->tune;
	const bool shares = tune->sharing == SHARING_XRC;
	const uint32_t most_slots = min_u32((uint32_t)nic->limits.max_srq_wr,
					    (uint32_t)nic->limits.max_cqe / (shares ? 4 : 2));
	const int ret =
		make_queues(nic, &(struct nic_needs){ min_u32((uint32_t)tune->slots, most_slots),
						      completions, shares });

	/* Without either of these, each transfer registers its buffer. */
	if (ret == 0 && tune->registration == REGISTRATION_CACHE && tune->cache > 0)
		cache_start(nic, tune->cache);
	if (ret == 0 && tune->registration == REGISTRATION_AUTO && !nic->built_in)
		try_on_demand_paging(nic);
	return ret;
}

void nic_stop(struct nic *nic)
{
	const struct adv_verbs *verbs = nic->verbs;

	cache_stop(nic);
	xrc_close(nic);
	if (nic->srq)
		verbs->destroy_srq(nic->srq);
	if (nic->whole_process)
		verbs->dereg_mr(nic->whole_process);
	if (nic->slot_mr)
		verbs->dereg_mr(nic->slot_mr);
	if (nic->slot_memory)
		munmap(nic->slot_memory, nic->slot_memory_size);
	free(nic->slots);
	if (nic->cq)
		verbs->destroy_cq(nic->cq);
	if (nic->channel)
		verbs->destroy_comp_channel(nic->channel);
	if (nic->pd)
		verbs->dealloc_pd(nic->pd);
	nic->cache = (struct cache){ 0 };
	nic->xrc = (struct nic_xrc){ 0 };
	nic->srq = NULL;
	nic->whole_process = nic->slot_mr = NULL;
	nic->slot_memory = NULL;
	nic->slots = NULL;
	nic->spent = NULL;
	nic->spent_count = 0;
	nic->cq = NULL;
	nic->channel = NULL;
	nic->pd = NULL;
}

void nic_close(struct nic *nic)
{
	nic->verbs->close_device(nic->context);
}

int nic_reserve_completions(struct nic *nic, uint32_t count)
{
	uint64_t needed = (uint64_t)nic->completions_reserved + count;

	if (needed > (uint64_t)nic->cq->cqe) {
		int ret = nic->verbs->resize_cq(
			nic->cq, (int)min_u64(needed + needed / 2, (uint64_t)nic->limits.max_cqe));

		nic->cq_is_fixed = ret != 0;
		if (ret || needed > (uint64_t)nic->cq->cqe)
			return nic_fail(nic, ret ? ret : ENOSPC, "grow the CQ for another peer");
	}
	nic->completions_reserved += count;
	return 0;
}

void nic_release_completions(struct nic *nic, uint32_t count)
{
	nic->completions_reserved -= count;
}

struct ibv_mr *nic_register(struct nic *nic, void *address, size_t length, unsigned access)
{
	struct ibv_mr *mr;

	do
		mr = nic->verbs->reg_mr_iova2(
			nic->pd, address, length, (uintptr_t)address,
			access | (nic_is_software(nic) ? ADV_ACCESS_UNCHECKED : 0));
	while (!mr && errno == ENOMEM && caches_flush());
	if (!mr)
		error_describe(errno ? errno : EIO, "cannot register %zu bytes on %s: %m%s", length,
			       nic_name(nic),
			       errno == ENOMEM && !nic_is_software(nic) ? LOCKED_MEMORY_HINT : "");
	return mr;
}

NOINLINE static void repost_to_both(struct nic *nic)
{
	struct ibv_recv_wr *next = nic->spent, *refused;

	nic->spent = NULL;
	nic->spent_count = 0;
	for (struct ibv_recv_wr *wr; (wr = next);) {
		next = wr->next;
		wr->next = NULL;

		const int error = ibv_post_srq_recv(
			nic_slot_is_shared(nic, wr->wr_id) ? nic->xrc.srq : nic->srq, wr, &refused);

		if (error) {
			errno = error;
			nic_spend(nic, container_of(wr, struct receive_slot, wr));
		}
	}
}

/* Slots that the device refuses stay spent, and are tried again. */
NOINLINE void nic_repost(struct nic *nic)
{
	if (unlikely(nic->plain_slots < nic->slot_count)) {
		repost_to_both(nic);
		return;
	}

	struct ibv_recv_wr *refused = NULL;
	int ret = ibv_post_srq_recv(nic->srq, nic->spent, &refused);

	if (unlikely(ret)) {
		errno = ret;
		nic->spent = refused;
		return;
	}
	nic->spent = NULL;
	nic->spent_count = 0;
}
