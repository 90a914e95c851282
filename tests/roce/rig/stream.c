#include "roce/rig/stream.h"

#include "support/pattern.h"

#include <inttypes.h>

enum { STREAM_BYTES = 512 * KIB, SRQ_BLOCKS = 2 };

static uint32_t memory_used[HOSTS_MAX];

void streams_reset(void)
{
	memset(memory_used, 0, sizeof(memory_used));
}

static uint32_t between(uint64_t low, uint64_t high)
{
	return (uint32_t)prng_between(&network.prng, low, high);
}

static uint64_t allocate(const struct shard *host, uint32_t size)
{
	const uint64_t iova = HOST_IOVA + memory_used[host->number];

	memory_used[host->number] += round_up_u32(size, ATOMIC_SIZE);
	require(memory_used[host->number] <= HOST_MEMORY, "a host's memory is used up");
	return iova;
}

static uint64_t word_at(const struct shard *host, uint64_t iova)
{
	uint64_t word;

	memcpy(&word, host_bytes(host, iova), sizeof(word));
	return word;
}

static uint32_t choose_length(struct stream *stream)
{
	const uint32_t mtu = stream->from->sq.roce->mtu, kind = between(0, 15);
	uint32_t length = between(0, 64);

	if (kind == 0)
		length = between(0, min_u32(MESSAGE_SIZE_MAX, 400 * mtu));
	else if (kind < 4)
		length = between(0, 12 * mtu);
	else if (kind < 7)
		length = between(1, 3) * mtu + between(0, 2) - 1;
	else if (kind == 7)
		length = 0;
	length = min_u32(length, stream->bytes_left + 64);
	stream->bytes_left -= min_u32(length, stream->bytes_left);
	return length;
}

static void plan_atomic(struct stream *stream, struct errand *errand)
{
	errand->length = ATOMIC_SIZE;
	errand->local = allocate(stream->from->host, ATOMIC_SIZE);
	errand->remote = stream->word;
	errand->result = stream->word_value;
	errand->operands[0] = prng_next(&network.prng);
	errand->operands[1] = prng_next(&network.prng);
	if (errand->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		stream->word_value += errand->operands[0];
	} else if (errand->opcode == IBV_WR_ATOMIC_WRITE) {
		stream->word_value = errand->operands[0];
		memcpy(host_bytes(stream->from->host, errand->local), errand->operands,
		       ATOMIC_SIZE);
	} else if (between(0, 3) > 0) {
		errand->operands[0] = stream->word_value;
		stream->word_value = errand->operands[1];
	}
}

static bool is_on_word(uint8_t opcode)
{
	return opcode_is_atomic(opcode) || opcode == IBV_WR_ATOMIC_WRITE;
}

static void plan(struct stream *stream, struct errand *errand)
{
	static const uint8_t opcodes[] = {
		IBV_WR_SEND,
		IBV_WR_SEND_WITH_IMM,
		IBV_WR_SEND_WITH_INV,
		IBV_WR_RDMA_WRITE,
		IBV_WR_RDMA_WRITE_WITH_IMM,
		IBV_WR_RDMA_READ,
		IBV_WR_RDMA_READ,
		IBV_WR_ATOMIC_FETCH_AND_ADD,
		IBV_WR_ATOMIC_CMP_AND_SWP,
		IBV_WR_ATOMIC_WRITE,
		IBV_WR_LOCAL_INV,
	};
	const struct shard *from = stream->from->host, *to = stream->to->host;
	/* Runs of one kind fill the read depth and the window. */
	const bool repeats = stream->posted > 0 && between(0, 2) > 0;

	*errand = (struct errand){ .opcode = repeats ? errand[-1].opcode
						     : opcodes[between(1, sizeof(opcodes)) - 1] };
	errand->flags = between(0, 15) ? 0 : IBV_SEND_FENCE;
	errand->flags |= between(0, 3) ? 0 : IBV_SEND_SOLICITED;
	errand->immediate = between(0, UINT32_MAX);
	errand->pattern = prng_next(&network.prng);
	if (is_on_word(errand->opcode)) {
		plan_atomic(stream, errand);
	} else if (errand->opcode != IBV_WR_LOCAL_INV) {
		errand->length = choose_length(stream);
		errand->local = allocate(from, errand->length);
		errand->remote = allocate(to, errand->length);
		/* So that a replay does not find what an earlier run has left. */
		memset(host_bytes(from, errand->local), 0, errand->length);
		memset(host_bytes(to, errand->remote), 0, errand->length);
		pattern_fill(errand->opcode == IBV_WR_RDMA_READ ? host_bytes(to, errand->remote)
								: host_bytes(from, errand->local),
			     errand->length, errand->pattern, 0);
	}
}

static void post_one(struct stream *stream)
{
	struct errand *errand = &stream->errands[stream->posted];

	plan(stream, errand);

	const struct wqe wqe = { .wr_id = stream->posted++,
				 .length = errand->length,
				 .opcode = errand->opcode,
				 .flags = errand->flags,
				 .immediate = errand->immediate,
				 .remote_address = errand->remote,
				 .rkey = stream->to->host->key,
				 .target = between(1, SRQ_BLOCKS) * QPN_BLOCK_MIN,
				 .operands = { errand->operands[0], errand->operands[1] } };

	qp_post(stream->from, &wqe, errand->local, between(0, errand->length));
}

static void after_a_pause(const struct stream *stream, struct timer *timer,
			  void (*then)(struct timer *timer))
{
	if (!timer->running)
		timer_start(&network.timers, timer,
			    network.now + between(0, (uint64_t)stream->longest_pause), then);
}

static bool may_post(const struct stream *stream)
{
	return stream->posted < stream->count && !stream->from->failed &&
	       stream->posted - stream->completed < stream->depth;
}

static void post(struct timer *timer)
{
	struct stream *stream = container_of(timer, struct stream, post_timer);

	network_enter(stream->from->host);
	for (uint32_t left = between(1, stream->depth); left > 0 && may_post(stream); left--)
		post_one(stream);
	network_leave(stream->from->host);
	if (may_post(stream))
		after_a_pause(stream, timer, post);
}

static void replace_receives(struct timer *timer)
{
	struct stream *stream = container_of(timer, struct stream, receive_timer);

	stream->to->receives += stream->receives_owed;
	stream->receives_owed = 0;
}

static void completed(struct qp *qp, const struct wqe *wqe)
{
	struct stream *streams = qp->owner, *stream = &streams[streams[0].from != qp];
	const uint32_t index = stream->completed++;
	const struct errand *errand = &stream->errands[index];

	require(wqe->wr_id == index, "work %" PRIu64 " completes in place of %u", wqe->wr_id,
		index);
	if (errand->opcode == IBV_WR_LOCAL_INV)
		require(stream->executed++ == index, "work has overtaken local work %u", index);
	require(index < stream->executed, "work %u completes before it is carried out", index);
	if (errand->opcode == IBV_WR_RDMA_READ)
		assert_pattern(host_bytes(qp->host, errand->local), errand->length, errand->pattern,
			       0);
	else if (opcode_is_atomic(errand->opcode))
		require(word_at(qp->host, errand->local) == errand->result,
			"atomic %u has a wrong result", index);
	else /* the buffer is the program's again */
		memset(host_bytes(qp->host, errand->local), 0, errand->length);
	after_a_pause(stream, &stream->post_timer, post);
}

static void check_message(struct stream *stream, const struct errand *errand,
			  const struct request *request)
{
	const bool is_send = opcode_is_send(errand->opcode);

	require(request->opcode == errand->opcode, "opcode %u comes in place of %u",
		request->opcode, errand->opcode);
	if (is_send || opcode_is_write(errand->opcode))
		assert_pattern(is_send ? stream->to->receive
				       : host_bytes(stream->to->host, errand->remote),
			       errand->length, errand->pattern, 0);
	if (!is_send && errand->opcode != IBV_WR_RDMA_WRITE_WITH_IMM)
		return;
	require(errand->opcode == IBV_WR_SEND || request->immediate == errand->immediate,
		"the immediate data or the key to invalidate is wrong");
	require(request->solicited == !!(errand->flags & IBV_SEND_SOLICITED),
		"the solicited bit is wrong");
	stream->receives_owed++;
	after_a_pause(stream, &stream->receive_timer, replace_receives);
}

static void committed(struct qp *qp, const struct request *request)
{
	struct stream *streams = qp->owner, *stream = &streams[streams[0].to != qp];
	const struct errand *errand = &stream->errands[stream->executed];

	require(stream->executed < stream->posted, "a request comes that was never posted");
	for (uint32_t i = stream->completed; errand->flags & IBV_SEND_FENCE && i < stream->executed;
	     i++)
		require(!opcode_fetches(stream->errands[i].opcode), "work has passed its fence");
	stream->executed_bytes += request->length;
	require(stream->executed_bytes <= errand->length, "work %u is too long", stream->executed);
	if (stream->executed_bytes < errand->length)
		return;
	require(qp->arrived == 0, "work %u does not end", stream->executed);
	check_message(stream, errand, request);
	stream->executed++;
	stream->executed_bytes = 0;
}

static void start(struct stream *stream, struct qp *from, struct qp *to)
{
	*stream = (struct stream){ .from = from, .to = to, .bytes_left = STREAM_BYTES };
	stream->count = between(0, 7) ? between(1, STREAM_WORKS_MAX) : 0;
	stream->depth = between(1, between(0, 3) ? QUEUE_DEPTH : 2);
	stream->longest_pause = MICROSECOND << between(0, 11);
	stream->word = allocate(to->host, ATOMIC_SIZE);
	memset(host_bytes(to->host, stream->word), 0, ATOMIC_SIZE);
	to->receives = between(0, 1) ? between(1, 4) : STREAM_WORKS_MAX;
	to->receive = host_bytes(to->host, allocate(to->host, MESSAGE_SIZE_MAX));
	to->receive_size = MESSAGE_SIZE_MAX;
	after_a_pause(stream, &stream->post_timer, post);
}

void streams_start(struct stream streams[2], struct qp *qps[2])
{
	static const struct qp_hooks hooks = { completed, committed };

	for (size_t i = 0; i < 2; i++) {
		qps[i]->hooks = &hooks;
		qps[i]->owner = streams;
		start(&streams[i], qps[i], qps[!i]);
	}
}

void stream_check_end(const struct stream *stream)
{
	require(!stream->from->failed, "QP %#x has failed with status %u at work %u",
		stream->from->sq.qpn, stream->from->status, stream->completed);
	require(stream->completed == stream->count && stream->executed == stream->count,
		"QP %#x has stalled at work %u of %u", stream->from->sq.qpn, stream->completed,
		stream->count);
	require(word_at(stream->to->host, stream->word) == stream->word_value,
		"an atomic was not carried out exactly once");
}
