#include "msg/quota.h"

#include "msg/endpoint.h"

enum {
	NARROW_CONTROL = 7,
	NARROW_BULK = 3,
	MARKERS = LANE_KINDS,
	NARROW_TOTAL = NARROW_CONTROL + NARROW_BULK + MARKERS,
	WIDE_MAX = 64,
};

static uint32_t widest_control(uint32_t depth)
{
	return depth + 2 * OUTBOX_SIGNAL_EVERY - 1;
}

uint32_t quota_widest(uint32_t depth)
{
	return widest_control(depth) + BULK_DEPTH + MARKERS;
}

uint32_t quota_capacity(const struct conn *conn, enum lane_kind kind)
{
	if (lane_is_shared(&conn->lanes[kind]))
		return TRUNK_LANE_DEPTH;
	return min_u32(kind == LANE_BULK ? BULK_DEPTH : widest_control(conn->depth),
		       (uint32_t)conn->nic->limits.max_qp_wr - 1);
}

static uint32_t posted(const struct conn *conn)
{
	return conn->lanes[LANE_CONTROL].posted + conn->lanes[LANE_BULK].posted;
}

static void allow(struct conn *conn, uint32_t control, uint32_t bulk)
{
	const uint32_t wishes[LANE_KINDS] = { control, bulk };

	for (enum lane_kind kind = 0; kind < LANE_KINDS; kind++) {
		struct lane *lane = &conn->lanes[kind];

		lane->depth = min_u32(wishes[kind], quota_capacity(conn, kind));
		/* A lane that shares a QP cannot flush it, to learn when its own work has left. */
		lane->signal_every = lane_is_shared(lane)
					     ? 1
					     : min_u32((lane->depth + 1) / 2, OUTBOX_SIGNAL_EVERY);
	}
	conn->outbox.express = 0;
	conn->quota.posted_mark = posted(conn);
}

int quota_open(struct conn *conn)
{
	int ret = nic_reserve_completions(conn->nic, NARROW_TOTAL);

	if (ret == 0) {
		conn->quota.reserved = NARROW_TOTAL;
		allow(conn, NARROW_CONTROL, NARROW_BULK);
	}
	return ret;
}

static void keep_only(struct conn *conn, uint32_t entries)
{
	struct quota_pool *pool = &conn->ep->quotas;

	nic_release_completions(conn->nic, conn->quota.reserved - entries);
	conn->quota.reserved = entries;
	pool->wide_count -= conn->quota.wide.listed;
	list_unmark(&pool->wide, &conn->quota.wide);
}

void quota_close(struct conn *conn)
{
	if (conn->quota.reserved > 0)
		keep_only(conn, 0);
}

COLD void quota_consider(struct conn *conn, uint32_t waiting)
{
	struct quota_pool *pool = &conn->ep->quotas;
	struct quota *quota = &conn->quota;

	if (quota->reserved == 0 || pool->is_short ||
	    posted(conn) - quota->posted_mark + waiting < NARROW_CONTROL)
		return;

	struct nic *nic = conn->nic;
	const uint32_t more = quota_widest(conn->depth) - NARROW_TOTAL;
	/* Half of what the CQ can ever hold is left for the peers to come. */
	const uint32_t ceiling =
		(uint32_t)(nic->cq_is_fixed ? nic->cq->cqe : nic->limits.max_cqe) / 2;

	if (pool->wide_count == WIDE_MAX || (pool->wide_count + 1) * more > ceiling ||
	    nic_reserve_completions(nic, more)) {
		pool->is_short = true;
		return;
	}
	quota->reserved += more;
	list_mark(&pool->wide, &quota->wide);
	pool->wide_count++;
	allow(conn, UINT32_MAX, UINT32_MAX);
}

static uint32_t outstanding(const struct lane *lane)
{
	return lane->posted - lane->completed;
}

void quota_reclaim(struct adv_ep *ep)
{
	ep->quotas.is_short = false;
	list_for_each(struct conn, conn, &ep->quotas.wide, quota.wide.node) {
		const struct lane *control = &conn->lanes[LANE_CONTROL];
		const bool idle = posted(conn) == conn->quota.posted_mark;

		conn->quota.posted_mark = posted(conn);
		if (!idle || conn->state != CONN_UP || outstanding(&conn->lanes[LANE_BULK]) > 0)
			continue;
		if (outstanding(control) == 0) {
			keep_only(conn, NARROW_TOTAL);
			allow(conn, NARROW_CONTROL, NARROW_BULK);
		} else if (conn->outbox.signalled_at != control->posted) {
			outbox_probe(conn);
		}
	}
}
