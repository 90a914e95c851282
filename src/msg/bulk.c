#include "msg/bulk.h"

#include "msg/atomic.h"
#include "msg/endpoint.h"
#include "msg/rendezvous.h"

#include <stdlib.h>

enum { OLD_VALUES = BULK_DEPTH + 1 };

static struct op *op_at(struct list_node *node)
{
	return list_entry(node, struct op, transfer.in_bulk.node);
}

int bulk_add(struct conn *conn, struct op *op, bool is_read, uint64_t offset,
	     const struct extent *extents, uint32_t extent_count)
{
	struct transfer *transfer = &op->transfer;

	*transfer = (struct transfer){ .is_read = is_read, .offset = offset };
	transfer->extents =
		extent_count == 1 ? &transfer->own_extent : malloc(extent_count * sizeof(*extents));
	if (!transfer->extents)
		return fail(ENOMEM, "no memory for a transfer");
	for (uint32_t i = 0; i < extent_count; i++) {
		transfer->extents[i] = extents[i];
		transfer->length += extents[i].length;
	}
	list_mark(&conn->bulk.transfers, &transfer->in_bulk);
	if (!conn->bulk.unposted)
		conn->bulk.unposted = &transfer->in_bulk.node;
	if (unlikely(!conn->branch.has_bulk && conn_shares(conn))) {
		conn->branch.has_bulk = true;
		lane_offer(&conn->lanes[LANE_BULK]);
	}
	bulk_push(conn);
	return 0;
}

int bulk_prepare_atomics(struct conn *conn)
{
	if (!nic_has_atomics(conn->nic))
		return fail(EOPNOTSUPP, "%s has no atomics", nic_name(conn->nic));
	if (conn->bulk.old_values)
		return 0;

	uint64_t *words = calloc(OLD_VALUES, sizeof(*words));

	if (!words)
		return fail(ENOMEM, "no memory for the results of atomics");
	conn->bulk.old_values =
		nic_register(conn->nic, words, OLD_VALUES * sizeof(*words), IBV_ACCESS_LOCAL_WRITE);

	int ret = conn->bulk.old_values ? 0 : negative_errno();

	if (ret)
		free(words);
	return ret;
}

static uint64_t *old_value_at(const struct conn *conn, uint32_t position)
{
	return (uint64_t *)conn->bulk.old_values->addr + position % OLD_VALUES;
}

void bulk_free(struct conn *conn)
{
	if (!conn->bulk.old_values)
		return;

	void *words = conn->bulk.old_values->addr;

	conn->nic->verbs->dereg_mr(conn->bulk.old_values);
	conn->bulk.old_values = NULL;
	free(words);
}

void bulk_remove(struct conn *conn, struct op *op)
{
	struct transfer *transfer = &op->transfer;

	conn->bulk.asked -= transfer->asked;
	transfer->asked = false;
	if (!transfer->in_bulk.listed)
		return;
	if (conn->bulk.unposted == &transfer->in_bulk.node)
		conn->bulk.unposted = transfer->in_bulk.node.next;
	list_unmark(&conn->bulk.transfers, &transfer->in_bulk);
	if (transfer->extents != &transfer->own_extent)
		free(transfer->extents);
	transfer->posted = 0;
	if (conn->bulk.stage.op == op)
		conn->bulk.stage.op = NULL;
	if (unlikely(conn->bulk.stage.mr) && list_empty(&conn->bulk.transfers))
		stage_close(&conn->bulk.stage, conn->nic);
}

/* What is left of the remote extent that the next byte belongs to. */
static struct extent next_extent(const struct transfer *transfer)
{
	const struct extent *extent = transfer->extents;
	uint64_t skip = transfer->posted;

	for (; skip >= extent->length; extent++)
		skip -= extent->length;
	return (struct extent){ extent->address + skip, extent->length - skip, extent->key };
}

/* Lists up to `wanted` bytes of the buffer in the work request, and returns how many. */
static uint64_t list_local(const struct op *op, uint64_t wanted, uint32_t sge_limit,
			   struct ibv_send_wr *work)
{
	uint64_t start = op->transfer.offset + op->transfer.posted, taken = 0;
	const struct piece *piece = buffer_find(&op->buffer, start);

	for (; taken < wanted && (uint32_t)work->num_sge < sge_limit; piece++) {
		uint64_t skip = start + taken - piece->start;
		uint64_t length = min_u64(piece->length - skip, wanted - taken);

		work->sg_list[work->num_sge++] =
			(struct ibv_sge){ (uintptr_t)piece->base + skip, (uint32_t)length,
					  piece->mr->lkey };
		taken += length;
	}
	return taken;
}

static uint64_t make_atomic(const struct op *op, uint32_t position, struct ibv_send_wr *work)
{
	const struct atomic_request *atomic = &op->atomic;

	work->opcode = atomic->swaps ? IBV_WR_ATOMIC_CMP_AND_SWP : IBV_WR_ATOMIC_FETCH_AND_ADD;
	work->wr.atomic.remote_addr = atomic->address;
	work->wr.atomic.rkey = op->transfer.extents->key;
	work->wr.atomic.compare_add = atomic->swaps ? atomic->expected : atomic->operand;
	work->wr.atomic.swap = atomic->swaps ? atomic->operand : 0;
	work->sg_list[work->num_sge++] =
		(struct ibv_sge){ (uintptr_t)old_value_at(op->conn, position), ATOMIC_WORD,
				  op->conn->bulk.old_values->lkey };
	return ATOMIC_WORD;
}

static int stage_next(struct conn *conn, struct op *op)
{
	const struct transfer *transfer = &op->transfer;
	const int ret = stage_begin(&conn->bulk.stage, op, transfer->offset + transfer->posted,
				    next_extent(transfer).length, IBV_ACCESS_LOCAL_WRITE);

	if (ret == 0 && !transfer->is_read)
		stage_fill(&conn->bulk.stage);
	return ret;
}

static uint64_t list_stage(const struct stage *stage, struct ibv_send_wr *work)
{
	work->sg_list[work->num_sge++] =
		(struct ibv_sge){ (uintptr_t)stage->mr->addr, (uint32_t)stage->length,
				  stage->mr->lkey };
	work->send_flags = IBV_SEND_SIGNALED;
	return stage->length;
}

static void finish_stage(struct stage *stage, uint32_t succeeded)
{
	if (serial_before(succeeded, stage->op->transfer.end_position))
		return;
	if (stage->op->transfer.is_read)
		stage_empty(stage);
	stage->op = NULL;
}

static void post_next(struct conn *conn, struct lane *lane, struct op *op)
{
	struct transfer *transfer = &op->transfer;
	struct extent remote = next_extent(transfer);
	struct ibv_sge sges[BULK_SGES];
	struct ibv_send_wr *refused, work = {
		.wr_id = lane_next_work(lane),
		.sg_list = sges,
		.opcode = transfer->is_read ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE,
		.wr.rdma = { remote.address, remote.key },
	};

	if (unlikely(op->kind == OP_ATOMIC))
		transfer->posted = make_atomic(op, lane->posted, &work);
	else if (unlikely(op->buffer.is_bounced))
		transfer->posted += list_stage(&conn->bulk.stage, &work);
	else
		transfer->posted += list_local(op, min_u64(remote.length, conn->nic->max_message),
					       lane->sge_count, &work);
	transfer->end_position = lane->posted;
	if (op->state == OP_QUEUED)
		op->state = OP_STARTED;
	if (transfer->posted == transfer->length)
		conn->bulk.unposted = transfer->in_bulk.node.next;
	if (transfer->posted == transfer->length || lane->posted % lane->signal_every == 0 ||
	    lane_room(lane) == 0)
		work.send_flags = IBV_SEND_SIGNALED;

	int ret = ibv_post_send(lane->qp, &work, &refused);

	if (ret)
		lane_fail(lane, strerror(ret));
}

void bulk_push(struct conn *conn)
{
	struct lane *lane = &conn->lanes[LANE_BULK];

	while (conn->bulk.unposted && conn->state < CONN_ENDING) {
		struct op *op = op_at(conn->bulk.unposted);
		bool fenced = op->flags & ADV_FENCE && op->kind != OP_SEND;

		if (fenced &&
		    (conn->bulk.unposted != conn->bulk.transfers.first || conn->bulk.asked))
			break;
		if (unlikely(op->kind == OP_ATOMIC && op->atomic.region)) {
			bulk_remove(conn, op);
			atomic_ask(op);
			continue;
		}
		if (unlikely(!conn->quota.wide.listed))
			quota_consider(conn, lane->state == LANE_UP && lane_room(lane) == 0
						     ? BULK_DEPTH
						     : 0);
		if (lane_room(lane) == 0 || (op->buffer.is_bounced && conn->bulk.stage.op))
			break;
		if (unlikely(op->buffer.is_bounced) && stage_next(conn, op))
			op_stop(op, negative_errno(), true);
		else
			post_next(conn, lane, op);
	}
}

static void transfer_done(struct conn *conn, struct op *op)
{
	bulk_remove(conn, op);
	if (op->kind == OP_ATOMIC) {
		op->event.body.old = *old_value_at(conn, op->transfer.end_position);
		op->event.body.len = ATOMIC_WORD;
		op_finish(conn->ep, op, 0);
	} else if (op_is_one_sided(op)) {
		op->event.body.len = op->buffer.length;
		op_finish(conn->ep, op, 0);
	} else if (op->state == OP_STOPPING) {
		op_finish(conn->ep, op, op->event.body.status);
	} else {
		rendezvous_transfer_done(op);
	}
}

/* The errors that belong to the operation, and would only come again on another QP. */
static int lasting_error(const struct op *op, enum ibv_wc_status status)
{
	if (status == IBV_WC_REM_ACCESS_ERR || status == IBV_WC_REM_INV_REQ_ERR ||
	    status == IBV_WC_REM_OP_ERR)
		return op_is_one_sided(op) ? -EACCES : -ENOMSG;
	return status == IBV_WC_LOC_PROT_ERR || status == IBV_WC_LOC_LEN_ERR ? -EFAULT : 0;
}

/* A responder stops at a write or an atomic that it refuses. It may run ahead of a read. */
static void note_refusal(struct conn *conn, const struct op *refused, enum ibv_wc_status status)
{
	if (status != IBV_WC_REM_ACCESS_ERR || refused->transfer.is_read)
		return;
	list_for_each(struct op, op, &conn->bulk.transfers, transfer.in_bulk.node)
		op->transfer.never_ran = true;
}

void bulk_take_completion(struct conn *conn, uint32_t position, enum ibv_wc_status status)
{
	struct lane *lane = &conn->lanes[LANE_BULK];
	uint32_t succeeded = status == IBV_WC_SUCCESS ? position : position - 1;
	struct op *op;

	/* A flush says nothing of the unsignalled requests before it. */
	if (status == IBV_WC_WR_FLUSH_ERR) {
		lane_break(lane);
		return;
	}
	if (unlikely(conn->bulk.stage.op))
		finish_stage(&conn->bulk.stage, succeeded);
	while ((op = op_at(conn->bulk.transfers.first)) &&
	       op->transfer.posted == op->transfer.length &&
	       !serial_before(succeeded, op->transfer.end_position))
		transfer_done(conn, op);
	if (status == IBV_WC_SUCCESS) {
		lane->completed = position;
		lane->failing_since = 0;
		bulk_push(conn);
	} else if (op && op->transfer.posted > 0 && lasting_error(op, status)) {
		note_refusal(conn, op, status);
		op_stop(op, lasting_error(op, status), true);
		lane_break(lane);
	} else {
		lane_take_error(lane, status);
	}
}

void bulk_rewind(struct conn *conn)
{
	conn->bulk.stage.op = NULL;
	list_for_each(struct op, op, &conn->bulk.transfers, transfer.in_bulk.node) {
		const bool may_have_run = op->transfer.posted > 0 && !op->transfer.never_ran;

		op->transfer.posted = 0;
		op->transfer.never_ran = false;
		if (op->state == OP_STOPPING)
			op_finish(conn->ep, op, op->event.body.status);
		else if (op->kind == OP_ATOMIC && may_have_run && conn->state < CONN_ENDING)
			op_finish(conn->ep, op, -ECOMM);
	}
	conn->bulk.unposted = conn->bulk.transfers.first;
}
