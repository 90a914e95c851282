/* Choosing between the two links. Shared memory is always open, RoCEv2 from its first use. */
#include "link/link.h"

#include "diagnose/log.h"
#include "link/common/capture.h"
#include "link/common/ip_route.h"
#include "link/common/names.h"
#include "link/interface/xrc.h"
#include "link/roce/roce.h"
#include "link/shm/shm.h"
#include "util/error.h"
#include "util/random.h"

#include <stdlib.h>

struct link {
	struct roce_summary summary;
	struct roce_link *roce;
	struct shm_link shm;
	struct link_host host;
	struct link_settings settings;
	enum poll_state poll_state;
	struct link *first;	/* of its context */
	_Atomic int port_group; /* the first link's: that of any link of the context, or -1 */
	uint64_t names, domain;
	bool gave_up_listening;
};

static int read_settings(struct link *link, const struct link *first)
{
	struct link_settings *settings = &link->settings;

	if (first)
		*settings = first->settings;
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
	link->host = *host;
	link->first = first ? first : link;
	link->port_group = -1;

	int ret = read_settings(link, first);

	if (ret == 0)
		ret = shm_link_open(host, &link->settings, first ? BLOCK_SMALL : BLOCK_ANY,
				    &link->shm);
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
	return link->settings.choice;
}

uint32_t link_shard_limit(const struct link *link)
{
	return link->settings.shards;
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

	int ret = roce_open(&link->host, &link->settings, link->shm.block, need,
			    link->first->port_group, &link->summary, &link->roce);

	if (ret)
		return ret;
	atomic_compare_exchange_strong(&link->first->port_group, &(int){ -1 },
				       roce_port_group(link->roce));
	roce_set_poll_state(link->roce, link->poll_state);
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

int link_set_route(struct link *link, struct route *route)
{
	const struct ip_info *ip = &route->ip;
	struct ip_route ip_route = { .mtu = IBV_MTU_4096 };
	int ret = 0;

	if (link_choice(link) == LINK_SHM)
		return fail(ENETUNREACH, "%s is not on this host, and the link is set to shm",
			    gid_text(&ip->destination).text);
	if (gid_is_multicast(&ip->destination))
		ip_route.mtu = ip_route_interface_mtu(ip->interface);
	else
		ret = ip_route_find(&ip->source, &ip->destination, ip->interface, &ip_route);
	if (ret)
		return ret;
	if (route->mtu > mtu_bytes(ip_route.mtu))
		return fail(
			EINVAL,
			"a path MTU of %u does not fit the route to %s, whose MTU is %u: use %u",
			route->mtu, gid_text(&ip->destination).text, ip_route.ip_mtu,
			mtu_bytes(ip_route.mtu));
	if (route->mtu == 0)
		route->mtu = mtu_bytes(ip_route.mtu);
	return open_roce(link, route->local ? PORT_WANTED : PORT_NEEDED);
}

enum ibv_mtu link_active_mtu(const struct link *link, uint32_t interface)
{
	return link_choice(link) == LINK_SHM ? IBV_MTU_4096 : ip_route_interface_mtu(interface);
}

int link_connect(struct link *link, struct send_queue *sq, const struct route *route,
		 uint32_t expected_psn)
{
	sq->link = link;
	sq->shm.link = &link->shm;
	sq->wired = sq->done;
	return route->remote ? roce_connect(link->roce, sq, route, expected_psn)
			     : shm_link_connect(sq);
}

bool link_expects_answer(const struct send_queue *sq)
{
	return shm_link_expects_answer(sq);
}

void link_halt(struct send_queue *sq)
{
	if (sq->roce)
		roce_halt(sq->link->roce, sq);
	else
		shm_link_halt(sq);
}

void link_disconnect(struct send_queue *sq)
{
	if (sq->roce)
		roce_disconnect(sq->link->roce, sq);
	else
		shm_link_disconnect(sq);
}

bool link_transmit(struct send_queue *sq)
{
	struct link *link = sq->link;

	if (unlikely(sq->roce)) {
		roce_transmit(link->roce, sq);
		return false;
	}
	/* The shm link completes all of a UD QP's work, so that it ends in order. */
	if (unlikely(sq->transport == IBV_QPT_UD)) {
		if (serial_before(sq->wired, sq->next)) /* after a flush */
			sq->wired = sq->next;
		roce_send_datagrams(link->roce, sq);
	}
	return shm_link_transmit(sq);
}

bool link_send_at_once(struct send_queue *sq, const void *bytes, uint32_t length, uint8_t flags)
{
	return likely(sq->shm.sender) && shm_link_send_at_once(sq, bytes, length, flags);
}

void link_collect(struct send_queue *sq)
{
	if (sq->roce)
		roce_collect(sq->link->roce);
	else
		shm_link_collect(sq);
}

bool link_is_dialling(struct link *link)
{
	return shm_link_is_dialling(&link->shm);
}

void link_await(struct send_queue *sq)
{
	shm_link_await(sq); /* on the wire, every message asks to be acknowledged */
}

void link_view(const struct send_queue *sq, struct link_view *view)
{
	if (sq->roce)
		*view = (struct link_view){
			.link = "udp",
			.copy_path = "udp",
			.reason = link_choice(sq->link) == LINK_UDP ? "ADVERB_LINK asks for it"
								    : "the peer is another host",
			.retransmits = core_retransmits(sq),
		};
	else
		shm_link_view(sq, view);
}

const char *link_fabric(const struct link *link)
{
	return link->settings.fabric;
}

bool link_explain_silence(const struct send_queue *sq, char *text, size_t size)
{
	if (!sq->roce)
		return shm_link_explain_silence(sq, text, size);
	roce_explain_silence(sq, text, size);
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

void link_set_poll_state(struct link *link, enum poll_state poll_state)
{
	link->poll_state = poll_state;
	if (link->roce)
		roce_set_poll_state(link->roce, poll_state);
	shm_link_set_poll_state(&link->shm, poll_state);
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
