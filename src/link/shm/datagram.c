#include "link/shm/datagram.h"

#include "diagnose/log.h"
#include "link/common/names.h"
#include "link/interface/upcalls.h"
#include "link/shm/groups.h"
#include "link/shm/transmit.h"
#include "util/fd.h"

/* Waiting keeps a busy host from losing datagrams; a stopped peer must not hold up the others. */
#define JAM_PATIENCE (250 * MILLISECOND)

static void give_up_waiting(struct timer *timer)
{
	struct shm_sender *sender = container_of(timer, struct shm_sender, jam_timer);

	sender->jammed = true;
	transmit_waiting(sender);
}

COLD static void drop(const struct send_queue *sq, const struct wqe *wqe)
{
	struct shm_counters *counters = &sq->shm.link->counters;

	if (sq->shm.sender->jammed) {
		counters->dropped_no_room++;
		log_error("QP %#x: a datagram of %u bytes for QP %#x is dropped: process %d has "
			  "taken none for 250 ms",
			  sq->qpn, wqe->length, wqe->target, sq->shm.sender->peer.pid);
	} else if (wqe->target != MULTICAST_QPN) {
		counters->dropped_no_process++;
		log_error(
			"QP %#x: a datagram of %u bytes is dropped: no process in fabric '%s' has "
			"QP %#x",
			sq->qpn, wqe->length, sq->shm.link->settings->fabric, wqe->target);
	}
}

/* Returns false to be called again when there is room. */
static bool put(struct shm_sender *sender, struct send_queue *sq, struct wqe *wqe)
{
	const struct link_host *host = &sq->shm.link->host;
	struct slot_fragment fragment = { .length = GRH_SIZE + wqe->length,
					  .total = GRH_SIZE + wqe->length,
					  .immediate = wqe->immediate,
					  .key = wqe->rkey,
					  .address = wqe->remote_address,
					  .source_qpn = sq->qpn };
	uint8_t *data =
		slot_available(sender) ? slot_take_data(sender, &fragment, fragment.length) : NULL;

	if (!data && (sender->state == SENDER_ENDED || sender->jammed)) {
		drop(sq, wqe);
		return true;
	}
	if (!data && !sender->jam_timer.running) {
		timer_start(host->timers, &sender->jam_timer, clock_after(JAM_PATIENCE),
			    give_up_waiting);
		eventfd_signal(host->wake_fd);
	}
	if (!data)
		return false;
	grh_write(data, &wqe_route(sq, wqe)->ip, wqe->length);
	if (!wqe_gather(sq, wqe, 0, data + GRH_SIZE, wqe->length)) {
		wqe->fault = IBV_WC_LOC_PROT_ERR;
		return true;
	}
	slot_next(sender)->fragment = fragment;
	sq->shm.link->counters.bytes_ring += wqe->length;
	slot_publish(sender, sq,
		     (struct slot_label){ SLOT_DATAGRAM, wqe->opcode, wqe->flags, wqe->target, 0 },
		     (struct in_flight){ .data_end = sender->data_head });
	return true;
}

NOINLINE enum outcome datagram_step(struct send_queue *sq, struct wqe *wqe)
{
	const struct route *route = wqe_route(sq, wqe);
	const union ibv_gid *gid = &route->ip.destination;
	const bool to_group = wqe->target == MULTICAST_QPN;
	struct qpn_block block = names_block_of(wqe->target);

	if (!(wqe->flags & IBV_SEND_INLINE) && !sge_check(wqe_sges(sq, wqe), 0, wqe->length)) {
		requester_fail(sq, IBV_WC_LOC_PROT_ERR);
		return SENT;
	}

	/* For a group, `offset` is the block that has had the datagram last. */
	bool has_destination =
		route->local && !(wqe->remote_address & DATAGRAM_LOST) &&
		(!to_group || (gid_is_multicast(gid) &&
			       groups_next_member(sq->shm.link, gid, sq->offset, &block)));

	if (has_destination && sender_switch(sq, block) == 0 && !put(sq->shm.sender, sq, wqe))
		return NEEDS_ROOM;
	if (wqe->fault) /* the next step fails it */
		return SENT;
	if (has_destination && to_group) {
		sq->offset = block.first;
		return SENT;
	}
	sq->offset = 0;
	sq->next++;
	requester_complete(sq);
	return SENT;
}
