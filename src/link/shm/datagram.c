#include "link/shm/datagram.h"

#include "diagnose/log.h"
#include "link/names.h"
#include "link/shm/groups.h"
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

COLD static void drop(const struct flow *flow, const struct work *work)
{
	struct shm_counters *counters = &flow->shm->counters;

	if (flow->sender->jammed) {
		counters->dropped_no_room++;
		log_error("QP %#x: a datagram of %u bytes for QP %#x is dropped: process %d has "
			  "taken none for 250 ms",
			  flow->qpn, work->length, work->target, flow->sender->peer.pid);
	} else if (work->target != MULTICAST_QPN) {
		counters->dropped_no_process++;
		log_error(
			"QP %#x: a datagram of %u bytes is dropped: no process in fabric '%s' has "
			"QP %#x",
			flow->qpn, work->length, flow->shm->settings.fabric, work->target);
	}
}

/* Returns false to be called again when there is room. */
static bool put(struct shm_sender *sender, struct flow *flow, struct work *work)
{
	const struct link_host *host = &flow->shm->host;
	struct slot_fragment fragment = { .length = GRH_SIZE + work->length,
					  .total = GRH_SIZE + work->length,
					  .immediate = work->immediate,
					  .key = work->rkey,
					  .address = work->remote_address,
					  .source_qpn = flow->qpn };
	uint8_t *data =
		slot_available(sender) ? slot_take_data(sender, &fragment, fragment.length) : NULL;

	if (!data && (sender->state == SENDER_ENDED || sender->jammed)) {
		drop(flow, work);
		return true;
	}
	if (!data && !sender->jam_timer.running) {
		timer_start(host->timers, &sender->jam_timer, clock_after(JAM_PATIENCE),
			    give_up_waiting);
		eventfd_signal(host->wake_fd);
	}
	if (!data)
		return false;
	grh_write(data, &work_course(flow, work)->ends, work->length);
	if (!work_gather(flow, work, 0, data + GRH_SIZE, work->length)) {
		work->fault = IBV_WC_LOC_PROT_ERR;
		return true;
	}
	slot_next(sender)->fragment = fragment;
	flow->shm->counters.bytes_ring += work->length;
	slot_publish(
		sender, flow,
		(struct slot_label){ SLOT_DATAGRAM, work->opcode, work->flags, work->target, 0 },
		(struct in_flight){ .data_end = sender->data_head });
	return true;
}

NOINLINE enum outcome datagram_step(struct flow *flow, struct work *work)
{
	const struct course *course = work_course(flow, work);
	const union ibv_gid *gid = &course->ends.destination;
	const bool to_group = work->target == MULTICAST_QPN;
	struct qpn_block block = names_block_of(work->target);

	if (!(work->flags & IBV_SEND_INLINE) &&
	    !sge_check(work_sges(flow, work), 0, work->length)) {
		requester_fail(flow, IBV_WC_LOC_PROT_ERR);
		return SENT;
	}

	/* For a group, `offset` is the block that has had the datagram last. */
	bool has_destination =
		course->local && !(work->remote_address & DATAGRAM_LOST) &&
		(!to_group || (gid_is_multicast(gid) &&
			       groups_next_member(flow->shm, gid, flow->offset, &block)));

	if (has_destination && sender_switch(flow, block) == 0 && !put(flow->sender, flow, work))
		return NEEDS_ROOM;
	if (work->fault) /* the next step fails it */
		return SENT;
	if (has_destination && to_group) {
		flow->offset = block.first;
		return SENT;
	}
	flow->offset = 0;
	flow->next++;
	requester_complete(flow);
	return SENT;
}
