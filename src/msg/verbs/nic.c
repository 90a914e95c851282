#include "msg/verbs/nic.h"

#include "msg/verbs/system.h"
#include "util/error.h"
#include "util/number.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { REPOST_BATCH = 4, READ_DEPTH_WANTED = 16 };

int nic_fail(const struct nic *nic, int code, const char *action)
{
	return fail(code ? code : EIO, "cannot %s on %s: %m", action, nic->context->device->name);
}

static int read_port(struct nic *nic, const struct ibv_port_attr *port)
{
	struct ibv_gid_entry gid;
	int ret = nic->verbs->query_gid_ex(nic->context, nic->port, 0, &gid, 0);

	if (ret)
		return nic_fail(nic, ret, "read the port's GID");
	nic->needs_grh = port->link_layer == IBV_LINK_LAYER_ETHERNET;
	nic->max_message = min_u32(port->max_msg_sz, GIB);
	nic->address.lid = port->lid;
	nic->address.mtu = (uint8_t)port->active_mtu;
	nic->address.read_depth = (uint8_t)min_u32(
		READ_DEPTH_WANTED, min_u32((uint32_t)nic->limits.max_qp_rd_atom,
					   (uint32_t)nic->limits.max_qp_init_rd_atom));
	memcpy(nic->address.gid, gid.gid.raw, sizeof(nic->address.gid));
	nic->reach.software = adv_device_owns(nic->context);
	nic->reach.domain =
		nic->reach.software ? adv_device_domain(nic->context) : port->link_layer;
	return 0;
}

static int choose_port(struct nic *nic)
{
	struct ibv_port_attr port = { .state = IBV_PORT_NOP };
	int ret = nic->verbs->query_device(nic->context, &nic->limits);

	if (ret)
		return nic_fail(nic, ret, "query the device");
	for (unsigned number = 1; number <= nic->limits.phys_port_cnt; number++) {
		nic->port = (uint8_t)number;
		ret = nic->verbs->query_port(nic->context, nic->port, &port);
		if (ret)
			return nic_fail(nic, ret, "query a port");
		if (port.state == IBV_PORT_ACTIVE)
			return read_port(nic, &port);
	}
	return fail(ENETDOWN, "%s has no active port: port %u is %s", nic->context->device->name,
		    nic->port, ibv_port_state_str(port.state));
}

static int try_device(struct nic *nic, struct ibv_device *device)
{
	errno = 0;
	nic->context = nic->verbs->open_device(device);
	if (!nic->context && nic->built_in && errno)
		return fail(errno, "cannot open %s: %s", device->name, adv_device_last_error());
	if (!nic->context)
		return fail(errno ? errno : ENODEV, "cannot open %s: %m", device->name);

	int ret = choose_port(nic);

	if (ret) {
		nic->verbs->close_device(nic->context);
		nic->context = NULL;
	}
	return ret;
}

static int find_device(struct nic *nic, const char *name)
{
	static const char system_prefix[] = "system:";
	const char *wanted = name; /* NULL for any */

	if (strcasecmp(name, "system") == 0)
		wanted = NULL;
	else if (strncasecmp(name, system_prefix, strlen(system_prefix)) == 0)
		wanted += strlen(system_prefix);
	nic->built_in = wanted == name;
	nic->verbs = nic->built_in ? adv_device_verbs() : system_verbs();

	struct ibv_device **devices = nic->verbs->get_device_list(NULL);
	int ret = -ENODEV;
	bool tried = false;

	for (size_t i = 0; devices && devices[i] && ret; i++) {
		if (!wanted || strcasecmp(devices[i]->name, wanted) == 0) {
			ret = try_device(nic, devices[i]);
			tried = true;
		}
	}
	if (devices)
		nic->verbs->free_device_list(devices);
	if (tried)
		return ret;
	if (nic->built_in)
		return fail(ENODEV, "there is no device '%s': use adverb0, system or system:NAME",
			    name);
	return fail(ENODEV, "libibverbs lists no device for '%s'", name);
}

static int make_slots(struct nic *nic, const struct nic_needs *needs)
{
	size_t size = (size_t)needs->slot_count * needs->slot_size;
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		return fail(ENOMEM, "no memory for %zu bytes of receive slots", size);
	madvise(memory, size, MADV_NOHUGEPAGE); /* small messages touch little of it */
	nic->slot_memory = memory;
	nic->slot_memory_size = size;
	nic->slots = calloc(needs->slot_count, sizeof(*nic->slots));
	if (!nic->slots)
		return fail(ENOMEM, "no memory for %u receive slots", needs->slot_count);
	nic->slot_mr = nic_register(nic, memory, size, IBV_ACCESS_LOCAL_WRITE);
	if (!nic->slot_mr)
		return negative_errno();
	nic->slot_count = needs->slot_count;
	nic->repost_at = max_u32(1, min_u32(REPOST_BATCH, needs->slot_count / 8));
	for (uint32_t i = needs->slot_count; i-- > 0;) {
		struct receive_slot *slot = &nic->slots[i];

		slot->sge = (struct ibv_sge){ (uintptr_t)memory + (uint64_t)i * needs->slot_size,
					      needs->slot_size, nic->slot_mr->lkey };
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
	int completions = (int)(needs->slot_count + needs->completions);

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
	nic->completions_reserved = needs->slot_count;
	nic->srq = verbs->create_srq(nic->pd, &srq);
	if (!nic->srq || srq.attr.max_wr < needs->slot_count)
		return nic_fail(nic, nic->srq ? ENOSPC : errno, "create a large enough SRQ");
	if (nic->built_in)
		adv_device_reuse_receives(nic->srq);
	return make_slots(nic, needs);
}

int nic_open(struct nic *nic, const char *name, const struct nic_needs *needs)
{
	*nic = (struct nic){ 0 };

	int ret = find_device(nic, name);

	if (ret)
		return ret;
	ret = make_queues(nic, needs);
	if (ret)
		nic_close(nic);
	return ret;
}

void nic_close(struct nic *nic)
{
	const struct adv_verbs *verbs = nic->verbs;

	if (nic->srq)
		verbs->destroy_srq(nic->srq);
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
	verbs->close_device(nic->context);
}

int nic_reserve_completions(struct nic *nic, uint32_t count)
{
	uint64_t needed = (uint64_t)nic->completions_reserved + count;

	if (needed > (uint64_t)nic->cq->cqe) {
		int ret = nic->verbs->resize_cq(
			nic->cq, (int)min_u64(2 * needed, (uint64_t)nic->limits.max_cqe));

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
	struct ibv_mr *mr =
		nic->verbs->reg_mr_iova2(nic->pd, address, length, (uintptr_t)address,
					 access | (nic->reach.software ? ADV_ACCESS_UNCHECKED : 0));

	if (!mr)
		error_describe(errno ? errno : EIO, "cannot register %zu bytes on %s: %m%s", length,
			       nic->context->device->name,
			       errno == ENOMEM && !nic->reach.software
				       ? " (is the locked-memory limit, ulimit -l, too low?)"
				       : "");
	return mr;
}

/* Slots that the device refuses stay spent, and are tried again. */
NOINLINE void nic_repost(struct nic *nic)
{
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
