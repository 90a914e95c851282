/* Opening and closing the RoCEv2 link, and handing it work. */
#include "link/roce/net/membership.h"
#include "link/roce/net/relay.h"
#include "link/roce/state.h"
#include "util/error.h"
#include "util/roce_adapter.h"

#include <stdio.h>
#include <stdlib.h>

enum { WINDOW_MAX = 1 * MIB };

struct roce_group {
	struct list_node node;
	struct roce_link *link;
	union ibv_gid gid;
	struct watch watch;
};

static int prepare(struct roce_core *core, struct ip_info *ip, uint32_t qpn)
{
	return udp_tx_prepare(&container_of(core, struct roce_link, core)->udp_tx, ip, qpn);
}

static void send_batch(struct batch *batch)
{
	udp_tx_send(&container_of(batch, struct roce_link, core.batch)->udp_tx, batch);
}

static void bounced(struct udp_tx *udp_tx, const struct bounce *bounce)
{
	struct roce_core *core = &container_of(udp_tx, struct roce_link, udp_tx)->core;

	core_bounced(core, &bounce->destination, bounce->error);
	if (bounce->widest)
		core_narrowed(core, &bounce->destination, bounce->widest, clock_now());
}

static void take_here(struct roce_link *link, uint32_t count)
{
	roce_begin(link);
	roce_take(link, count, false);
	roce_end(link, true);
}

static void read_relay(struct watch *watch)
{
	struct roce_link *link = container_of(watch, struct roce_link, relay);

	take_here(link, relay_read(&link->udp_rx, watch->fd));
}

static int set_up(struct roce_link *link, enum port_need need, int held_port_group)
{
	int ret = port_join(&link->port, link->settings, link->host.reactor, link->block.first,
			    need, held_port_group);

	if (ret)
		return ret;
	link->relay.fd = relay_open(link->settings->fabric, link->block);
	if (link->relay.fd < 0)
		return link->relay.fd;
	if (reactor_watch(link->host.reactor, &link->relay, EPOLLIN, read_relay))
		return fail(errno, "cannot watch the RoCEv2 link's sockets: %m");
	/* The peer's socket is likely to hold as much as ours. */
	link->core.window_limit = min_u32(link->port.buffer / 4 * 3, WINDOW_MAX);
	return 0;
}

int roce_open(const struct link_host *host, const struct link_settings *settings,
	      struct qpn_block block, enum port_need need, int held_port_group,
	      struct roce_summary *summary, struct roce_link **out)
{
	struct roce_link *link = calloc(1, sizeof(*link));

	if (!link)
		return fail(ENOMEM, "no memory for the RoCEv2 link");
	link->host = *host;
	link->settings = settings;
	link->block = block;
	link->summary = summary;
	link->relay.fd = -1;
	link->core.shard = host->shard;
	link->core.prepare = prepare;
	link->core.batch.send = send_batch;
	link->core.batch.segments = settings->use_gso;
	udp_tx_init(&link->udp_tx, settings, host->reactor, host->device, bounced);

	int ret = set_up(link, need, held_port_group);

	if (ret)
		roce_close(link);
	else
		*out = link;
	return ret;
}

void roce_close(struct roce_link *link)
{
	timer_stop(link->host.timers, &link->timer);
	udp_tx_close(&link->udp_tx);
	reactor_discard(link->host.reactor, &link->relay);
	port_leave(&link->port);
	free(link);
}

int roce_port_group(const struct roce_link *link)
{
	return link->port.port_group;
}

const struct roce_counters *roce_counters(const struct roce_link *link)
{
	return &link->core.counters;
}

uint64_t roce_dropped_by_fault(const struct roce_link *link)
{
	return link->udp_tx.tap.dropped;
}

int roce_connect(struct roce_link *link, struct send_queue *sq, const struct route *route,
		 uint32_t expected_psn)
{
	return core_connect(&link->core, sq, route, expected_psn);
}

void roce_explain_silence(const struct send_queue *sq, char *text, size_t size)
{
	const struct ip_info *ip = core_unanswered_ends(sq);
	char cause[160];

	if (ip && roce_adapter_explain(&ip->source, ip->port, cause, sizeof(cause)))
		snprintf(text, size, "%s: choose another with --udp-port", cause);
	else
		core_explain_silence(sq, text, size);
}

/* The core may be calling, so other connections get the freed room later. */
NOINLINE void roce_halt(struct roce_link *link, struct send_queue *sq)
{
	core_halt(sq);
	link->summary->busy = true;
}

void roce_disconnect(struct roce_link *link, struct send_queue *sq)
{
	roce_begin(link);
	core_disconnect(sq);
	roce_end(link, true);
}

NOINLINE void roce_transmit(struct roce_link *link, struct send_queue *sq)
{
	roce_begin(link);
	core_transmit(sq);
	roce_end(link, false);
}

NOINLINE void roce_send_datagrams(struct roce_link *link, struct send_queue *sq)
{
	bool begun = false;

	for (; serial_before(sq->wired, sq->limit); sq->wired++) {
		struct wqe *wqe = sq_wqe(sq, sq->wired);

		if (!wqe->fault && wqe_route(sq, wqe)->remote) {
			if (!begun)
				roce_begin(link);
			begun = true;
			wqe->fault = (uint8_t)core_send_datagram(&link->core, sq, wqe);
			sq->psn++;
		}
		if (wqe->fault) /* what follows is flushed */
			break;
	}
	if (begun)
		roce_end(link, false);
}

static void read_group(struct watch *watch)
{
	struct roce_link *link = container_of(watch, struct roce_group, watch)->link;

	take_here(link, udp_rx_read(&link->udp_rx, watch->fd, link->settings->udp_port));
}

static void free_group(struct roce_group *group)
{
	reactor_discard(group->link->host.reactor, &group->watch);
	list_remove(&group->link->groups, &group->node);
	free(group);
}

int roce_join(struct roce_link *link, const union ibv_gid *gid)
{
	struct roce_group *group = calloc(1, sizeof(*group));

	if (!group)
		return fail(ENOMEM, "no memory for a multicast group");
	group->link = link;
	group->gid = *gid;
	group->watch.fd =
		membership_open(gid, link->settings->udp_port, link->settings->choice == LINK_UDP);
	list_append(&link->groups, &group->node);

	int ret = group->watch.fd < 0 ? group->watch.fd : 0;

	if (ret == 0 && reactor_watch(link->host.reactor, &group->watch, EPOLLIN, read_group))
		ret = fail(errno, "cannot watch a multicast group's socket: %m");
	if (ret)
		free_group(group);
	return ret;
}

void roce_leave(struct roce_link *link, const union ibv_gid *gid)
{
	list_for_each(struct roce_group, group, &link->groups, node)
		if (gid_equals(&group->gid, gid))
			free_group(group);
}
