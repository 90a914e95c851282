#include "link/shm/datagram.h"

#include "link/shm/groups.h"
#include "link/shm/names.h"
#include "link/shm/transmit.h"
#include "link/upcalls.h"
#include "util/fd.h"

/* Waiting keeps a busy host from losing datagrams; a stopped peer must not hold up the others. */
#define JAM_PATIENCE (250 * MILLISECOND)

static void give_up_waiting(struct timer *timer)
{
	struct shm_sender *sender = container_of(timer, struct shm_sender, jam_timer);

	sender->jammed = true;
	transmit_waiting(sender);
}

/* Returns false to be called again when there is room. */
static bool put(struct shm_sender *sender, struct flow *flow, const struct work *work)
{
	const struct link_host *host = &flow->link->host;
	struct slot_fragment fragment = { .length = GRH_SIZE + work->length,
					  .total = GRH_SIZE + work->length,
					  .immediate = work->immediate,
					  .key = work->rkey,
					  .source_qpn = flow->qpn };
	uint8_t *data =
		slot_available(sender) ? slot_take_data(sender, &fragment, fragment.length) : NULL;

	if (!data && (sender->state == SENDER_ENDED || sender->jammed))
		return true;
	if (!data && !sender->jam_timer.running) {
		timer_start(host->timers, &sender->jam_timer, clock_after(JAM_PATIENCE),
			    give_up_waiting);
		eventfd_signal(host->wake_fd);
	}
	if (!data)
		return false;
	memcpy(data, work_route(flow, work)->grh, GRH_SIZE);
	work_gather(flow, work, 0, data + GRH_SIZE, work->length);
	slot_next(sender)->fragment = fragment;
	flow->link->counters.bytes_ring += work->length;
	slot_publish(
		sender, flow,
		(struct slot_label){ SLOT_DATAGRAM, work->opcode, work->flags, work->target, 0 },
		(struct in_flight){ .data_end = sender->data_head });
	return true;
}

NOINLINE enum outcome datagram_step(struct flow *flow, const struct work *work)
{
	const struct datagram_route *route = work_route(flow, work);
	struct qpn_block block = names_block_of(work->target);

	if (!(work->flags & IBV_SEND_INLINE) &&
	    !sge_check(work_sges(flow, work), 0, work->length)) {
		requester_fail(flow, IBV_WC_LOC_PROT_ERR);
		return SENT;
	}

	/* For a group, `offset` is the block that has had the datagram last. */
	bool has_destination =
		route->multicast ? groups_next_member(flow->link, &route->gid, flow->offset, &block)
				 : work->target != MULTICAST_QPN;

	if (has_destination && sender_switch(flow, block) == 0 && !put(flow->sender, flow, work))
		return NEEDS_ROOM;
	if (has_destination && route->multicast) {
		flow->offset = block.first;
		return SENT;
	}
	flow->offset = 0;
	flow->next++;
	requester_complete(flow);
	return SENT;
}
