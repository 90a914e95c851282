/* The TCP transport's tables of operations, which sockets it reads when, and its pipes' life. */
#include "msg/transport/tcp/tcp.h"

#include "msg/transport/tcp/input.h"
#include "msg/transport/tcp/output.h"
#include "msg/transport/tcp/socket.h"
#include "util/error.h"

#include <stdlib.h>

enum {
	PIECE = EAGER_MAX,
	CHUNK_SIZE = 2 * (FRAME_HEADER + PACKET_BODY_MAX),
	/* Enough for what the kernel keeps in flight on a long path. */
	RETAINED_MAX = 32 * MIB,
	ACK_EVERY = MIB,
	/* Gathered frames are written once there are this many bytes. */
	GATHERED_MAX = 64 * KIB,
	LENT_GATHERED_MAX = 256 * KIB,
	LENT_LEAST = 8 * KIB,
	/* Up to this many busy sockets are read at every turn, which is quicker than epoll. */
	SPUN_MAX = 2,
	TURNS_PER_EPOLL = 8,
	DRAIN_TURNS_MAX = 1024,
};

#define BUSY_PERIOD (5 * MILLISECOND)
#define WAITING_PERIOD (250 * MILLISECOND)

static struct tcp *tcp_of(struct transport *transport)
{
	return container_of(transport, struct tcp, transport);
}

static void cool(struct tcp_pipe *pipe)
{
	pipe->tcp->hot_count -= pipe->hot.listed;
	list_unmark(&pipe->tcp->hot, &pipe->hot);
}

/* Acknowledges what no answer has, so that both ends of a quiet connection give back memory. */
static void keep_house(struct timer *timer)
{
	struct tcp_pipe *pipe = container_of(timer, struct tcp_pipe, housekeeping);
	struct loop *loop = pipe->pipe.transport->loop;
	const bool is_busy = pipe->received_seen != pipe->replay.received;

	pipe->received_seen = pipe->replay.received;
	if (!is_busy)
		cool(pipe);
	if (!tcp_has_socket(pipe))
		return;
	if (replay_owes_ack(&pipe->replay))
		output_acknowledge(pipe);
	replay_rest(&pipe->replay);
	if (!is_busy && !replay_is_empty(&pipe->replay) &&
	    socket_is_unanswered(pipe->socket.fd, &loop->tune)) {
		tcp_leave_socket(pipe);
		pipe_lost_socket(pipe->pipe.peer, ETIMEDOUT);
		return;
	}
	if (is_busy || pipe->wants_room || !replay_is_empty(&pipe->replay) ||
	    replay_owes_ack(&pipe->replay))
		loop_start_lazy_timer(loop, timer, is_busy ? BUSY_PERIOD : WAITING_PERIOD,
				      keep_house);
	if (!pipe->out.is_blocked)
		tcp_note_room(pipe); /* it may have been short of memory */
}

static void keep_house_soon(struct tcp_pipe *pipe)
{
	loop_start_lazy_timer(pipe->pipe.transport->loop, &pipe->housekeeping, BUSY_PERIOD,
			      keep_house);
}

/* ---- Reading ---- */

static bool read_pipe(struct tcp_pipe *pipe, const bool *enough)
{
	struct tcp *tcp = pipe->tcp;
	const uint32_t acknowledged = pipe->replay.acknowledged.sequence;
	const bool was_resuming = pipe->is_resuming;
	const enum input_result result = input_read(pipe, enough);

	list_unmark(&tcp->readable, &pipe->readable);
	if (result == INPUT_NONE)
		return false;
	if (result == INPUT_MORE)
		list_mark(&tcp->readable, &pipe->readable);
	if (!pipe->hot.listed) {
		list_mark(&tcp->hot, &pipe->hot);
		tcp->hot_count++;
		keep_house_soon(pipe);
	}
	if (pipe->replay.ack_is_urgent)
		output_acknowledge(pipe);
	if (was_resuming || pipe->replay.acknowledged.sequence != acknowledged)
		tcp_note_room(pipe);
	return true;
}

static void socket_is_ready(struct watch *watch)
{
	struct tcp_pipe *pipe = container_of(watch, struct tcp_pipe, socket);

	if (pipe->out.is_blocked)
		output_unblock(pipe);
	list_mark(&pipe->tcp->readable, &pipe->readable);
}

static void write_unflushed(struct tcp *tcp)
{
	list_for_each(struct tcp_pipe, pipe, &tcp->unflushed, unflushed.node) {
		list_unmark(&tcp->unflushed, &pipe->unflushed);
		output_write(pipe);
	}
}

static bool progress(struct transport *transport)
{
	struct tcp *tcp = tcp_of(transport);
	struct loop *loop = transport->loop;
	bool moved = false;

	write_unflushed(tcp);
	if (tcp->hot_count <= SPUN_MAX)
		list_for_each(struct tcp_pipe, pipe, &tcp->hot, hot.node)
			list_mark(&tcp->readable, &pipe->readable);

	const struct list_node *last = tcp->readable.last;

	for (bool was_last = !last; !was_last && !loop->enough;) {
		struct tcp_pipe *pipe = list_first(&tcp->readable, struct tcp_pipe, readable.node);

		was_last = &pipe->readable.node == last;
		moved |= read_pipe(pipe, &loop->enough);
		if (unlikely(pipe->out.is_blocked) && tcp->turns % TURNS_PER_EPOLL == 0)
			loop->check_descriptors = true;
	}
	tcp->turns++;
	if (tcp->hot_count > SPUN_MAX || (tcp->pipe_count > tcp->hot_count &&
					  tcp->turns % TURNS_PER_EPOLL == 0 && tcp->hot_count > 0))
		loop->check_descriptors = true;
	return moved;
}

static bool arm(struct transport *transport)
{
	struct tcp *tcp = tcp_of(transport);

	write_unflushed(tcp);
	return list_empty(&tcp->readable);
}

static void drain(struct pipe *base)
{
	const bool never = false;

	for (int i = 0; i < DRAIN_TURNS_MAX && read_pipe(tcp_pipe_of(base), &never); i++)
		continue;
}

/* ---- Writing ---- */

static uint8_t *reserve(struct pipe *base, uint32_t length)
{
	struct tcp_pipe *pipe = tcp_pipe_of(base);
	uint8_t *body = pipe->out.is_blocked ? NULL : replay_reserve(&pipe->replay, length);

	pipe->wants_room |= !body;
	if (unlikely(!pipe->housekeeping.running))
		keep_house_soon(pipe);
	return body;
}

static void flush(struct pipe *base)
{
	struct tcp_pipe *pipe = tcp_pipe_of(base);
	const struct replay *replay = &pipe->replay;

	if (!replay_has_unsent(replay) || pipe->out.is_blocked)
		return;
	base->transport->loop->counters.bundles_sent +=
		replay->has_message && replay->written.sequence - replay->sent.sequence > 2;
	output_write(pipe);
}

static void commit(struct pipe *base, const struct packet *packet)
{
	struct tcp_pipe *pipe = tcp_pipe_of(base);

	replay_commit(&pipe->replay, packet);
	if (replay_unsent_bytes(&pipe->replay) >= GATHERED_MAX)
		flush(base);
}

static void flush_soon(struct pipe *base)
{
	struct tcp_pipe *pipe = tcp_pipe_of(base);

	list_mark(&pipe->tcp->unflushed, &pipe->unflushed);
}

static void commit_from(struct pipe *base, const struct packet *packet, uint8_t *body,
			const void *bytes)
{
	struct tcp_pipe *pipe = tcp_pipe_of(base);

	if (replay_seals(&pipe->replay)) {
		memcpy(body, bytes, packet->length);
		replay_commit(&pipe->replay, packet);
		flush(base);
		return;
	}
	pipe->out.unfilled = body;
	pipe->out.filling = bytes;
	replay_commit(&pipe->replay, packet);
	flush(base);
	pipe->out.unfilled = NULL;
	memcpy(body, bytes, packet->length);
}

static bool lend(struct pipe *base, const struct packet *packet, const void *body,
		 const void *lender, uint32_t *mark)
{
	struct tcp_pipe *pipe = tcp_pipe_of(base);

	if (packet->length < LENT_LEAST || !reserve(base, 0) ||
	    !replay_lend(&pipe->replay, packet, body, lender))
		return false;
	*mark = pipe->replay.written.sequence;
	if (replay_unsent_bytes(&pipe->replay) >= LENT_GATHERED_MAX)
		output_write(pipe);
	return true;
}

static void recall(struct pipe *base, const void *lender, uint32_t mark)
{
	struct tcp_pipe *pipe = tcp_pipe_of(base);

	if (replay_recall(&pipe->replay, lender, mark))
		return;
	pipe->out.is_blocked = true;
	tcp_leave_socket(pipe);
	pipe_failed(base->peer, fail(ENOMEM, "no memory to keep the rest of a stopped send"));
}

static bool has_delivered(struct pipe *base, enum packet_scope scope)
{
	return replay_has_delivered(&tcp_pipe_of(base)->replay, scope);
}

/* ---- Sockets ---- */

static bool use_socket(struct tcp_pipe *pipe)
{
	struct loop *loop = pipe->pipe.transport->loop;
	const int ret = reactor_watch(&loop->reactor, &pipe->socket, EPOLLIN, socket_is_ready);

	if (ret)
		pipe_failed(pipe->pipe.peer, fail(-ret, "cannot watch a socket: %m"));
	else
		socket_prepare(pipe->socket.fd, &loop->tune);
	return ret == 0;
}

static void start(struct pipe *base)
{
	if (use_socket(tcp_pipe_of(base)))
		pipe_up(base->peer);
}

static void forget_socket(struct tcp_pipe *pipe)
{
	tcp_leave_socket(pipe);
	input_reset(pipe);
	cool(pipe);
	list_unmark(&pipe->tcp->readable, &pipe->readable);
	list_unmark(&pipe->tcp->unflushed, &pipe->unflushed);
}

static void socket_changed(struct pipe *base, int socket)
{
	struct tcp_pipe *pipe = tcp_pipe_of(base);

	forget_socket(pipe);
	pipe->socket.fd = socket;
	pipe->out = (struct tcp_output){ .is_blocked = socket < 0 };
	pipe->is_resuming = true;
	if (socket < 0 || !use_socket(pipe))
		return;
	base->transport->loop->counters.links_replaced++;
	output_acknowledge(pipe);
	keep_house_soon(pipe);
}

static bool release_socket(struct pipe *base)
{
	struct tcp_pipe *pipe = tcp_pipe_of(base);

	output_write(pipe);
	tcp_leave_socket(pipe);
	return pipe->out.partial == 0 && pipe->out.ack_left % FRAME_HEADER == 0;
}

static void describe(struct pipe *base, struct pipe_figures *figures, struct text *text)
{
	const struct tcp_pipe *pipe = tcp_pipe_of(base);
	const struct replay *replay = &pipe->replay;

	*figures = (struct pipe_figures){
		.sent = replay->written.sequence,
		.unacknowledged = replay->written.sequence - replay->acknowledged.sequence,
		.received = replay->received,
	};
	if (pipe->out.is_blocked && tcp_has_socket(pipe))
		text_add(text, "the socket is full\n");
	replay_describe(replay, text);
}

static void close_pipe(struct pipe *base)
{
	struct tcp_pipe *pipe = tcp_pipe_of(base);
	struct peer *peer = base->peer;

	forget_socket(pipe);
	timer_stop(&base->transport->loop->lazy_timers, &pipe->housekeeping);
	replay_free(&pipe->replay);
	base->transport->in_use = --pipe->tcp->pipe_count > 0;
	free(pipe);
	pipe_closed(peer);
}

static const struct pipe_ops pipe_ops = {
	.reads_socket = true,
	.has_long_paths = true,
	.start = start,
	.reserve = reserve,
	.commit = commit,
	.flush = flush,
	.flush_soon = flush_soon,
	.commit_from = commit_from,
	.lend = lend,
	.recall = recall,
	.has_delivered = has_delivered,
	.drain = drain,
	.socket_changed = socket_changed,
	.release_socket = release_socket,
	.describe = describe,
	.close = close_pipe,
};

static struct reach advertise(struct transport *transport, int socket)
{
	const uint32_t eager = (uint32_t)transport->loop->tune.eager;

	(void)socket;
	return (struct reach){ .flags = REACH_TCP, .eager = eager ? eager : EAGER_MAX };
}

static unsigned rate(struct transport *transport, int socket, const struct reach *theirs,
		     struct reach *ours, struct text *why_not)
{
	(void)transport;
	(void)socket;
	(void)ours;
	(void)why_not;
	return theirs->flags & REACH_TCP ? MERIT_BEST : MERIT_NONE;
}

static struct pipe *connect_pipe(struct transport *transport, const struct pipe_terms *terms)
{
	struct tcp *tcp = tcp_of(transport);
	struct tcp_pipe *pipe = malloc(sizeof(*pipe));

	if (!pipe)
		return fail_null(ENOMEM, "no memory for a connection");
	*pipe = (struct tcp_pipe){ .pipe = { &pipe_ops, transport, terms->peer, PIECE },
				   .tcp = tcp,
				   .replay = { .pool = &tcp->chunks,
					       .limit = RETAINED_MAX,
					       .ack_every = ACK_EVERY,
					       .checksum_agreed = terms->checksum },
				   .socket.fd = terms->socket };
	tcp->pipe_count++;
	transport->in_use = true;
	return &pipe->pipe;
}

static void close_transport(struct transport *transport)
{
	struct tcp *tcp = tcp_of(transport);

	chunk_pool_free(&tcp->chunks);
	free(tcp);
}

static const struct transport_ops transport_ops = {
	.name = "tcp",
	.advertise = advertise,
	.rate = rate,
	.connect = connect_pipe,
	.progress = progress,
	.arm = arm,
	.close = close_transport,
};

struct transport *tcp_open_transport(struct loop *loop)
{
	if (socket_check_congestion(&loop->tune))
		return NULL;

	struct tcp *tcp = malloc(sizeof(*tcp));

	if (!tcp)
		return fail_null(ENOMEM, "no memory for the tcp transport");
	*tcp = (struct tcp){ .transport = { .ops = &transport_ops, .loop = loop, .device = "tcp" },
			     .chunks = { .loop = loop, .chunk_size = CHUNK_SIZE } };
	return &tcp->transport;
}
