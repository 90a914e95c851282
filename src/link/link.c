/* Choosing between the two links. Shared memory is always open, RoCEv2 from its first use. */
#include "link/link.h"

#include "diagnose/log.h"
#include "link/capture.h"
#include "link/names.h"
#include "link/roce/net/route.h"
#include "link/roce/roce.h"
#include "link/shm/shm.h"
#include "link/xrc.h"
#include "util/error.h"
#include "util/random.h"

#include <stdlib.h>

struct link {
	struct roce_summary summary;
	struct roce_link *roce;
	struct shm_link shm;
	enum attention attention;
	struct link *first; /* of its context */
	_Atomic int lot;    /* the first link's: that of any link of the context, or -1 */
	uint64_t names, domain;
	bool gave_up_listening;
};

static struct link *link_of(const struct flow *flow)
{
	return container_of(flow->shm, struct link, shm);
}

static int read_settings(struct link *link, const struct link *first)
{
	struct link_settings *settings = &link->shm.settings;

	if (first)
		*settings = first->shm.settings;
	else if (link_settings_read(settings))
		return -EINVAL;
	link->names = names_domain(settings->fabric);
	link->domain = settings->choice == LINK_UDP ? random_u64() : link->names;
	if (first && first->names != link->names)
		return fail(EXDEV, "the context was opened in another network namespace");
	return 0;
}

int link_open(const struct link_host *host, struct link *first, struct link **out)
{
	struct link *link = calloc(1, sizeof(*link));

	if (!link)
		return fail(ENOMEM, "no memory for a link");
	link->first = first ? first : link;
	link->lot = -1;

	int ret = read_settings(link, first);

	if (ret == 0)
		ret = shm_link_open(host, first ? BLOCK_SMALL : BLOCK_ANY, &link->shm);
	if (ret) {
		free(link);
		return ret;
	}
	ret = link_follow_first(link);
	if (ret) {
		link_close(link);
		return ret;
	}
	if (instrument_is_on(INSTRUMENT_CAPTURE))
		capture_claim_qp(link->shm.block.first);
	*out = link;
	return 0;
}

void link_close(struct link *link)
{
	if (link->roce)
		roce_close(link->roce);
	shm_link_close(&link->shm);
	free(link);
}

void link_abandon(struct link *link)
{
	free(link->roce);
	free(link);
}

struct qpn_block link_qpn_block(const struct link *link)
{
	return link->shm.block;
}

struct rights *link_rights(struct link *link)
{
	return &link->shm.board->rights;
}

uint64_t link_domain(const struct link *link)
{
	return link->domain;
}

enum link_choice link_choice(const struct link *link)
{
	return link->shm.settings.choice;
}

uint32_t link_shard_limit(const struct link *link)
{
	return link->shm.settings.shards;
}

void link_count_fault(struct link *link)
{
	link->shm.counters.dropped_by_fault++;
}

size_t link_counters(const struct link *link, struct counter counters[LINK_COUNTERS_MAX])
{
	static const struct roce_counters none;
	const struct roce_counters *roce = link->roce ? roce_counters(link->roce) : &none;
	const struct shm_counters *shm = &link->shm.counters;
#define ENTRY(name) { #name, roce->name },
	const struct counter all[] = {
		{ "bytes_mapped", shm->bytes_mapped },
		{ "bytes_process_vm", shm->bytes_process_vm },
		{ "bytes_ring", shm->bytes_ring },
		{ "dropped_no_process", shm->dropped_no_process },
		{ "dropped_no_room", shm->dropped_no_room },
		{ "dropped_by_fault",
		  shm->dropped_by_fault + (link->roce ? roce_dropped_by_fault(link->roce) : 0) },
		ROCE_COUNTERS(ENTRY)
	};
#undef ENTRY

	_Static_assert(ARRAY_SIZE(all) <= LINK_COUNTERS_MAX, "there is room for every counter");
	memcpy(counters, all, sizeof(all));
	return ARRAY_SIZE(all);
}

static int open_roce(struct link *link, enum port_need need)
{
	if (link->roce)
		return 0;

	int ret = roce_open(&link->shm.host, &link->shm.settings, link->shm.block, need,
			    link->first->lot, &link->summary, &link->roce);

	if (ret)
		return ret;
	atomic_compare_exchange_strong(&link->first->lot, &(int){ -1 }, roce_lot(link->roce));
	roce_set_attention(link->roce, link->attention);
	return 0;
}

int link_follow_first(struct link *link)
{
	return link->first->roce ? open_roce(link, PORT_NEEDED) : 0;
}

int link_listen(struct link *link)
{
	if (link_choice(link) == LINK_UDP)
		return open_roce(link, PORT_NEEDED);
	if (link_choice(link) == LINK_SHM || link->gave_up_listening)
		return 0;
	link->gave_up_listening = open_roce(link, PORT_WANTED) != 0;
	if (link->gave_up_listening)
		log_trace("other hosts cannot reach this process: %s", error_sentence());
	return 0;
}

int link_set_course(struct link *link, struct course *course)
{
	const struct ends *ends = &course->ends;
	struct route route = { .mtu = IBV_MTU_4096 };
	int ret = 0;

	if (link_choice(link) == LINK_SHM)
		return fail(ENETUNREACH, "%s is not on this host, and the link is set to shm",
			    gid_text(&ends->destination).text);
	if (gid_is_multicast(&ends->destination))
		route.mtu = route_interface_mtu(ends->interface);
	else
		ret = route_find(&ends->source, &ends->destination, ends->interface, &route);
	if (ret)
		return ret;
	if (course->mtu > mtu_bytes(route.mtu))
		return fail(
			EINVAL,
			"a path MTU of %u does not fit the route to %s, whose MTU is %u: use %u",
			course->mtu, gid_text(&ends->destination).text, route.ip_mtu,
			mtu_bytes(route.mtu));
	if (course->mtu == 0)
		course->mtu = mtu_bytes(route.mtu);
	return open_roce(link, course->local ? PORT_WANTED : PORT_NEEDED);
}

enum ibv_mtu link_active_mtu(const struct link *link, uint32_t interface)
{
	return link_choice(link) == LINK_SHM ? IBV_MTU_4096 : route_interface_mtu(interface);
}

int link_connect(struct link *link, struct flow *flow, const struct course *course,
		 uint32_t expected_psn)
{
	flow->shm = &link->shm;
	flow->wired = flow->done;
	return course->remote ? roce_connect(link->roce, flow, course, expected_psn)
			      : shm_link_connect(flow);
}

bool link_expects_answer(const struct flow *flow)
{
	return shm_link_expects_answer(flow);
}

void link_halt(struct flow *flow)
{
	if (flow->roce)
		roce_halt(link_of(flow)->roce, flow);
	else
		shm_link_halt(flow);
}

void link_disconnect(struct flow *flow)
{
	if (flow->roce)
		roce_disconnect(link_of(flow)->roce, flow);
	else
		shm_link_disconnect(flow);
}

bool link_transmit(struct flow *flow)
{
	struct link *link = link_of(flow);

	if (unlikely(flow->roce)) {
		roce_transmit(link->roce, flow);
		return false;
	}
	/* The shm link completes all of a UD QP's work, so that it ends in order. */
	if (unlikely(flow->transport == IBV_QPT_UD)) {
		if (serial_before(flow->wired, flow->next)) /* after a flush */
			flow->wired = flow->next;
		roce_send_datagrams(link->roce, flow);
	}
	return shm_link_transmit(flow);
}

bool link_send_at_once(struct flow *flow, const void *bytes, uint32_t length, uint8_t flags)
{
	return likely(flow->sender) && shm_link_send_at_once(flow, bytes, length, flags);
}

void link_collect(struct flow *flow)
{
	if (flow->roce)
		roce_collect(link_of(flow)->roce);
	else
		shm_link_collect(flow);
}

bool link_is_dialling(struct link *link)
{
	return shm_link_is_dialling(&link->shm);
}

void link_await(struct flow *flow)
{
	shm_link_await(flow); /* on the wire, every message asks to be acknowledged */
}

void link_view(const struct flow *flow, struct link_view *view)
{
	if (flow->roce)
		*view = (struct link_view){
			.link = "udp",
			.copy_path = "udp",
			.reason = link_choice(link_of(flow)) == LINK_UDP
					  ? "ADVERB_LINK asks for it"
					  : "the peer is another host",
			.retransmits = core_retransmits(flow),
		};
	else
		shm_link_view(flow, view);
}

const char *link_fabric(const struct link *link)
{
	return link->shm.settings.fabric;
}

bool link_explain_silence(const struct flow *flow, char *text, size_t size)
{
	if (!flow->roce)
		return shm_link_explain_silence(flow, text, size);
	roce_explain_silence(flow, text, size);
	return true;
}

bool link_progress(struct link *link)
{
	const bool moved = shm_link_progress(&link->shm);

	return (unlikely(link->summary.busy) && roce_progress(link->roce)) || moved;
}

bool link_sweep(struct link *link)
{
	const bool moved = shm_link_sweep(&link->shm);

	return (link->summary.busy && roce_sweep(link->roce)) || moved;
}

void link_set_attention(struct link *link, enum attention attention)
{
	link->attention = attention;
	if (link->roce)
		roce_set_attention(link->roce, attention);
	shm_link_set_attention(&link->shm, attention);
}

bool link_keeps_some(const struct link *link)
{
	return load_relaxed(&link->summary.keeps_some);
}

void link_fence_key(struct link *link, uint32_t key)
{
	shm_link_fence_key(&link->shm, key);
}

void link_fence_qp(struct link *link, uint32_t qpn)
{
	shm_link_fence_qp(&link->shm, qpn);
}

void link_fence_all(struct link *link)
{
	shm_link_fence_all(&link->shm);
}

int link_join(struct link *link, const union ibv_gid *gid)
{
	if (link_choice(link) == LINK_UDP) {
		int ret = open_roce(link, PORT_NEEDED);

		return ret ? ret : roce_join(link->roce, gid);
	}

	int ret = shm_link_join(&link->shm, gid);

	if (ret == 0 && link->roce && roce_join(link->roce, gid))
		log_trace("other hosts cannot reach this member: %s", error_sentence());
	return ret;
}

void link_leave(struct link *link, const union ibv_gid *gid)
{
	if (link->roce)
		roce_leave(link->roce, gid);
	if (link_choice(link) != LINK_UDP)
		shm_link_leave(&link->shm, gid);
}

void link_retire_segment(struct link *link, uint32_t key)
{
	shm_link_retire_segment(&link->shm, key);
}

int xrc_store_open(struct link *link, int fd, int flags, struct xrc_store **out)
{
	return shm_link_open_store(&link->shm, fd, flags, out);
}
