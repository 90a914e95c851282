#include "msg/transport/verbs/bulk.h"

#include "msg/transport/verbs/pipe.h"

#include <stdlib.h>

enum {
	REQUESTS = BULK_DEPTH + 1,
	PAGE = 4096,
	REQUEST_MAX = MIB,
	/* An adapter sends a request at line rate, which overruns the software device's socket. */
	REQUEST_MAX_WITH_SOFTWARE = 64 * KIB,
	REQUESTS_WORTH_POSTED = 4,
	LEAST_ALWAYS_HALVED = 128 * KIB,
	/* A long write takes half the datagrams of a read, which repays the extra packet. */
	LEAST_WRITTEN_OVER_UDP = 256 * KIB,
	FRUITLESS_MAX = 2,
};

/* For a QP to come up, before the transfers go as pieces. */
#define LANE_PATIENCE SECOND
/* For an aborted transfer's requests to complete, before the QP is broken to get them back. */
#define ABORT_PATIENCE (20 * MILLISECOND)

static struct lane *lane_of(struct verbs_pipe *pipe)
{
	return &pipe->lanes[LANE_BULK];
}

/* Through shared memory each end's processor copies, so two halves take half the time. */
uint64_t bulk_share_to_read(struct pipe *base, uint64_t length, bool in_stream)
{
	struct verbs_pipe *pipe = verbs_pipe_of(base);
	const enum path_kind kind = pipe->path.kind;

	/* The software device paces its own writes, but not its answers to an adapter's reads. */
	if ((kind == PATH_UDP && length >= LEAST_WRITTEN_OVER_UDP) ||
	    (kind == PATH_MIXED && !nic_is_software(pipe->nic)))
		return 0;
	if (kind != PATH_SHARED_MEMORY || length < verbs_loop(pipe)->tune.split)
		return length;
	if (length < LEAST_ALWAYS_HALVED && in_stream) {
		/* Taking turns shares the work as well, with half the system calls. */
		pipe->bulk.reads_whole = !pipe->bulk.reads_whole;
		return pipe->bulk.reads_whole ? length : 0;
	}
	return length < 2 * (uint64_t)PAGE ? length / 2 : length / 2 / PAGE * PAGE;
}

static uint64_t request_max(const struct verbs_pipe *pipe)
{
	return min_u64(pipe->path.kind == PATH_MIXED && !nic_is_software(pipe->nic)
			       ? REQUEST_MAX_WITH_SOFTWARE
			       : REQUEST_MAX,
		       pipe->nic->max_message);
}

/* What is left of the remote extent that the next byte belongs to. */
static struct extent next_extent(struct transfer *transfer)
{
	while (transfer->posted - transfer->extent_start >=
	       transfer->extents[transfer->extent].length)
		transfer->extent_start += transfer->extents[transfer->extent++].length;

	const struct extent *extent = &transfer->extents[transfer->extent];
	const uint64_t skip = transfer->posted - transfer->extent_start;

	return (struct extent){ transfer->base + extent->address + skip,
				min_u64(extent->length - skip, transfer->length - transfer->posted),
				transfer->key ? transfer->key : extent->key };
}

/* Lists up to `wanted` bytes of the buffer in the work request, and returns how many. */
static uint32_t list_local(const struct transfer *transfer, uint64_t wanted, uint32_t sge_limit,
			   struct ibv_send_wr *work)
{
	const uint64_t start = transfer->offset + transfer->posted;
	const struct piece *piece = buffer_find(transfer->buffer, start);
	uint64_t taken = 0;

	for (; taken < wanted && (uint32_t)work->num_sge < sge_limit; piece++) {
		const uint64_t skip = start + taken - piece->start;
		const uint64_t length = min_u64(piece->length - skip, wanted - taken);

		work->sg_list[work->num_sge++] =
			(struct ibv_sge){ (uintptr_t)piece->base + skip, (uint32_t)length,
					  piece->pin.local_key };
		taken += length;
	}
	return (uint32_t)taken;
}

static void post_next(struct verbs_pipe *pipe, struct transfer *transfer)
{
	struct bulk *bulk = &pipe->bulk;
	struct lane *lane = lane_of(pipe);
	const struct extent remote = next_extent(transfer);
	struct ibv_sge sges[BULK_SGES];
	struct ibv_send_wr *refused, work = {
		.wr_id = lane_next_work(lane),
		.sg_list = sges,
		.opcode = transfer->is_read ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE,
		.send_flags = IBV_SEND_SIGNALED,
		.wr.rdma = { remote.address, remote.key },
	};
	const uint32_t length = list_local(transfer, min_u64(remote.length, request_max(pipe)),
					   lane->sge_count, &work);

	bulk->requests[lane->posted % REQUESTS] = (struct bulk_request){ transfer, length };
	bulk->bytes_posted += length;
	transfer->posted += length;
	list_unmark(&bulk->waiting, &transfer->waiting);
	if (transfer->posted < transfer->length)
		list_mark(&bulk->waiting, &transfer->waiting);

	const int ret = ibv_post_send(lane->qp, &work, &refused);

	if (ret)
		lane_fail(lane, strerror(ret));
}

static bool is_in_device(const struct transfer *transfer)
{
	return transfer->posted > transfer->confirmed;
}

static void end_transfer(struct verbs_pipe *pipe, struct transfer *transfer, bool succeeded)
{
	list_unmark(&pipe->bulk.waiting, &transfer->waiting);
	pipe_transfer_ended(transfer, succeeded);
}

/* None of them is in the device. */
static void give_back_all(struct verbs_pipe *pipe)
{
	struct transfer *transfer;

	while ((transfer = list_first(&pipe->bulk.waiting, struct transfer, waiting.node)))
		end_transfer(pipe, transfer, false);
}

static bool has_aborted_requests(struct verbs_pipe *pipe)
{
	const struct lane *lane = lane_of(pipe);

	for (uint32_t position = lane->completed; position != lane->posted;)
		if (pipe->bulk.requests[++position % REQUESTS].transfer->is_aborted)
			return true;
	return false;
}

static void patience_has_run_out(struct timer *timer)
{
	struct verbs_pipe *pipe = container_of(timer, struct verbs_pipe, bulk.timer);
	struct lane *lane = lane_of(pipe);

	if (has_aborted_requests(pipe))
		lane_break(lane, NULL);
	else if (!pipe->bulk.requests ||
		 (lane->state != LANE_UP && lane->posted == lane->completed))
		give_back_all(pipe);
}

static void be_patient_for(struct verbs_pipe *pipe, int64_t span)
{
	struct timer *timer = &pipe->bulk.timer;
	const int64_t due = clock_after(span);

	if (!timer->running || due < timer->due)
		timer_start(&verbs_loop(pipe)->timers, timer, due, patience_has_run_out);
}

void bulk_push(struct verbs_pipe *pipe)
{
	struct bulk *bulk = &pipe->bulk;
	const struct lane *lane = lane_of(pipe);

	while (!list_empty(&bulk->waiting) && !pipe->is_over) {
		if (unlikely(lane->state != LANE_UP || !bulk->requests)) {
			be_patient_for(pipe, LANE_PATIENCE);
			return;
		}
		if (unlikely(!pipe->budget.wide.listed))
			budget_consider(pipe, lane_room(lane) == 0 ? BULK_DEPTH : 0);
		if (lane_room(lane) == 0 ||
		    bulk->bytes_posted >= REQUESTS_WORTH_POSTED * request_max(pipe))
			return;
		post_next(pipe, list_first(&bulk->waiting, struct transfer, waiting.node));
	}
}

void bulk_start(struct pipe *base, struct transfer *transfer)
{
	struct verbs_pipe *pipe = verbs_pipe_of(base);

	if (unlikely(!pipe->bulk.requests))
		pipe->bulk.requests = calloc(REQUESTS, sizeof(*pipe->bulk.requests));
	list_mark(&pipe->bulk.waiting, &transfer->waiting);
	if (unlikely(verbs_shares(pipe) && !pipe->member.has_bulk)) {
		pipe->member.has_bulk = true;
		lane_offer(lane_of(pipe));
	}
	/* The next turn posts it, after the packet that lets the peer start on its half. */
	verbs_schedule(pipe);
}

bool bulk_abort(struct pipe *base, struct transfer *transfer)
{
	struct verbs_pipe *pipe = verbs_pipe_of(base);

	list_unmark(&pipe->bulk.waiting, &transfer->waiting);
	transfer->is_aborted = true;
	if (is_in_device(transfer))
		be_patient_for(pipe, ABORT_PATIENCE);
	return !is_in_device(transfer);
}

void bulk_fence(struct pipe *base)
{
	lane_break(lane_of(verbs_pipe_of(base)), NULL);
}

static void confirm_next(struct verbs_pipe *pipe)
{
	const struct bulk_request request =
		pipe->bulk.requests[++lane_of(pipe)->completed % REQUESTS];
	struct transfer *transfer = request.transfer;

	pipe->bulk.bytes_posted -= request.length;
	transfer->confirmed += request.length;
	if (transfer->confirmed == transfer->length ||
	    (transfer->is_aborted && !is_in_device(transfer)))
		end_transfer(pipe, transfer, !transfer->is_aborted);
}

/* The errors that belong to the transfer, and would only come again on another QP. */
static bool is_lasting(enum ibv_wc_status status)
{
	return status == IBV_WC_REM_ACCESS_ERR || status == IBV_WC_REM_INV_REQ_ERR ||
	       status == IBV_WC_REM_OP_ERR || status == IBV_WC_LOC_PROT_ERR ||
	       status == IBV_WC_LOC_LEN_ERR;
}

/* Every request is signalled, so each success is that of the oldest. */
void bulk_take_completion(struct verbs_pipe *pipe, uint32_t position, enum ibv_wc_status status)
{
	struct lane *lane = lane_of(pipe);
	const bool is_oldest = lane->completed != lane->posted && position == lane->completed + 1;

	if (likely(status == IBV_WC_SUCCESS && is_oldest)) {
		lane->failing_since = 0;
		pipe->bulk.fruitless = 0;
		confirm_next(pipe);
		bulk_push(pipe);
	} else if (is_lasting(status) && is_oldest) {
		struct transfer *transfer = pipe->bulk.requests[position % REQUESTS].transfer;

		list_unmark(&pipe->bulk.waiting, &transfer->waiting);
		transfer->is_aborted = true;
		lane_break(lane, NULL);
	} else if (status != IBV_WC_SUCCESS) {
		lane_take_error(lane, status);
	}
}

void bulk_rewind(struct verbs_pipe *pipe)
{
	struct bulk *bulk = &pipe->bulk;
	struct lane *lane = lane_of(pipe);

	bulk->fruitless += lane->completed != lane->posted;
	bulk->bytes_posted = 0;
	/* Newest first, so that a transfer is met last at its oldest request. */
	while (lane->posted != lane->completed) {
		const struct bulk_request request = bulk->requests[lane->posted-- % REQUESTS];
		struct transfer *transfer = request.transfer;

		transfer->posted -= request.length;
		transfer->extent = 0;
		transfer->extent_start = 0;
		if (!transfer->is_aborted)
			list_mark(&bulk->waiting, &transfer->waiting);
		else if (!is_in_device(transfer))
			end_transfer(pipe, transfer, false);
	}
	if (bulk->fruitless >= FRUITLESS_MAX)
		give_back_all(pipe);
	if (!list_empty(&bulk->waiting))
		be_patient_for(pipe, LANE_PATIENCE);
}

void bulk_close(struct verbs_pipe *pipe)
{
	give_back_all(pipe);
	timer_stop(&verbs_loop(pipe)->timers, &pipe->bulk.timer);
	free(pipe->bulk.requests);
}
