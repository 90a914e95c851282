/* The timed loops. They read no clock, and make one plain call per message. */
#include "cli/bench/loops.h"

#include <errno.h>
#include <poll.h>

enum {
	WINDOW = 32,	       /* operations outstanding at the source, as in ucx_perftest */
	RECEIVES_POSTED = 128, /* small sends complete at once, so they run ahead of WINDOW */
	EVENT_BATCH = 64,
};

/* What a loop needs, copied to where the library's calls cannot force it to be read again. */
struct loop {
	struct session *session;
	struct adv_ep *ep;
	adv_peer peer;
	const uint8_t *out;
	uint8_t *in;
	size_t size, stride;
	unsigned pending;
	bool blocking;
	struct adv_event *events;
};

/* As an event loop does, with no spinning first. */
NOINLINE static void sleep_on_descriptor(struct session *session)
{
	const int result = adv_arm(session->ep);

	if (result == 0)
		poll(&(struct pollfd){ .fd = adv_fd(session->ep), .events = POLLIN }, 1, -1);
	else if (result != -EAGAIN)
		session_fail_call(session, result);
}

static inline int poll_once(struct loop *loop)
{
	int count = adv_poll(loop->ep, loop->events, EVENT_BATCH, 0);

	session_check(loop->session, count);
	for (int i = 0; i < count; i++) {
		if (likely(is_success(&loop->events[i])))
			loop->pending--;
		else
			session_handle(loop->session, &loop->events[i]);
	}
	return count;
}

static inline void settle_to(struct loop *loop, unsigned pending)
{
	while (loop->pending > pending)
		if (poll_once(loop) == 0 && unlikely(loop->blocking))
			sleep_on_descriptor(loop->session);
}

/* Takes the result of a post. If it returns false, post again. */
static inline bool accepted(struct loop *loop, adv_op op)
{
	if (likely(op >= 0)) {
		loop->pending += op > 0;
		return true;
	}
	if (op != -EAGAIN)
		session_fail_call(loop->session, op);
	poll_once(loop);
	return false;
}

static inline void post_send(struct loop *loop)
{
	while (!accepted(
		loop, adv_send(loop->ep, loop->peer, TAG_DATA, loop->out, loop->size, NULL, NULL)))
		;
	loop->out += loop->stride;
}

static inline void post_receive(struct loop *loop)
{
	while (!accepted(
		loop, adv_recv(loop->ep, loop->peer, TAG_DATA, loop->in, loop->size, NULL, NULL)))
		;
	loop->in += loop->stride;
}

static inline void post_one_sided(struct loop *loop, const struct end *end, uint64_t message)
{
	bool is_put = end->plan.operation == OPERATION_PUT;
	const struct box *box = is_put ? &end->outbox : &end->inbox;
	const struct adv_op_opts opts = { .size = sizeof(opts), .mem = box->mem };
	size_t offset = message * end->stride;
	const struct iovec piece = { box->bytes + offset, end->plan.size };

	while (!accepted(loop, (is_put ? adv_put : adv_get)(loop->ep, loop->peer, &end->remote,
							    offset, &piece, 1, NULL, &opts)))
		;
}

/*
 * The ends take turns, and a message passes the turn. With put and get it is empty, and follows
 * the operation: that is how the other end can know that the bytes have moved.
 */
static inline void ping_pong(struct loop *loop, const struct end *end, uint64_t count,
			     bool one_sided)
{
	uint64_t answers = count;

	if (one_sided)
		loop->size = 0;
	if (end->role == FOLLOWER) {
		post_receive(loop);
		settle_to(loop, 0);
		answers--;
	}
	for (uint64_t i = 0; i < count; i++) {
		if (one_sided) {
			post_one_sided(loop, end, i);
			settle_to(loop, 0);
		}
		post_send(loop);
		if (likely(i < answers))
			post_receive(loop);
		settle_to(loop, 0);
	}
}

static inline void stream_sends(struct loop *loop, uint64_t count)
{
	for (; count > 0; count--) {
		settle_to(loop, WINDOW - 1);
		post_send(loop);
	}
}

static inline void stream_receives(struct loop *loop, uint64_t count)
{
	for (; count > 0; count--) {
		settle_to(loop, RECEIVES_POSTED - 1);
		post_receive(loop);
	}
}

static inline void stream_one_sided(struct loop *loop, const struct end *end, uint64_t count)
{
	for (uint64_t i = 0; i < count; i++) {
		settle_to(loop, WINDOW - 1);
		post_one_sided(loop, end, i);
	}
}

HOT_PATH void loop_run(const struct end *end, uint64_t count)
{
	_Alignas(CACHE_LINE) struct adv_event events[EVENT_BATCH];
	bool one_sided = end->plan.operation != OPERATION_SEND;
	struct loop loop = {
		.session = end->session,
		.ep = end->session->ep,
		.peer = end->session->peer,
		.out = end->outbox.bytes,
		.in = end->inbox.bytes,
		.size = end->plan.size,
		.stride = end->stride,
		.blocking = end->plan.blocking,
		.events = events,
	};

	if (end->plan.test == TEST_LATENCY)
		ping_pong(&loop, end, count, one_sided);
	else if (!one_sided && end->role == LEADER)
		stream_sends(&loop, count);
	else if (!one_sided)
		stream_receives(&loop, count);
	else if (end->role == LEADER)
		stream_one_sided(&loop, end, count);
	settle_to(&loop, 0);
}
