/* The timed loops. They make one plain call per message, and read no clock but for a deadline. */
#include "cli/bench/loops.h"

#include "cli/bench/traffic.h"

#include <errno.h>
#include <poll.h>
#include <sched.h>

#define RECEIVE_TIMEOUT (60 * ADV_SEC)

enum { EVENT_BATCH = 64, EMPTY_POLLS_PER_YIELD = 1024, SCATTERING_STEP = 1000003 };

/* What a loop needs, copied to where the library's calls cannot force it to be read again. */
struct loop {
	struct traffic traffic; /* first, for loop_of() */
	struct session *session;
	struct adv_ep *ep;
	adv_peer peer;
	bool blocking, deadline;
	unsigned empty_polls; /* in a row */
	struct adv_event *events;
};

static inline struct loop *loop_of(struct traffic *traffic)
{
	return (struct loop *)traffic;
}

/* As an event loop does, with no spinning first. */
NOINLINE static void sleep_on_descriptor(struct session *session)
{
	const int result = adv_arm(session->ep);

	if (result == 0)
		poll(&(struct pollfd){ .fd = adv_fd(session->ep), .events = POLLIN }, 1, -1);
	else if (result != -EAGAIN)
		session_fail_call(session, result);
}

static inline void traffic_poll(struct traffic *traffic)
{
	struct loop *loop = loop_of(traffic);
	const int count = adv_poll(loop->ep, loop->events, EVENT_BATCH, 0);

	session_check(loop->session, count);
	for (int i = 0; i < count; i++) {
		const struct adv_event *event = &loop->events[i];

		if (likely(is_success(event)))
			traffic_complete(traffic, event->user, event->len);
		else
			session_handle(loop->session, event);
	}
	if (count > 0)
		loop->empty_polls = 0;
	else if (unlikely(loop->blocking))
		sleep_on_descriptor(loop->session);
	else if (unlikely(++loop->empty_polls % EMPTY_POLLS_PER_YIELD == 0))
		sched_yield(); /* the other end may be waiting for this CPU */
}

/* Takes the result of a post. If it returns false, post again. */
static inline bool accepted(struct loop *loop, adv_op op)
{
	if (likely(op >= 0))
		return true;
	if (op != -EAGAIN)
		session_fail_call(loop->session, op);
	traffic_poll(&loop->traffic);
	return false;
}

static inline void traffic_send(struct traffic *traffic, const void *bytes, size_t size,
				void *pooled)
{
	struct loop *loop = loop_of(traffic);
	adv_op op;

	do
		op = adv_send(loop->ep, loop->peer, TAG_DATA, bytes, size, pooled, NULL);
	while (!accepted(loop, op));
	if (op == 0)
		traffic_complete(traffic, pooled, size);
}

static inline void receive_by_deadline(struct loop *loop, void *bytes, size_t size, void *pooled)
{
	const adv_op op = adv_recv(loop->ep, loop->peer, TAG_DATA, bytes, size, NULL,
				   ADV_OPTS(op, .deadline = adv_now() + RECEIVE_TIMEOUT));
	const int status = adv_wait(loop->ep, op, loop->events);

	/* After a reset, the events that follow have the cause. */
	session_check(loop->session, status == -ECONNRESET ? -ENOTCONN : status);
	traffic_complete(&loop->traffic, pooled, loop->events->len);
}

static inline void traffic_receive(struct traffic *traffic, void *bytes, size_t size, void *pooled)
{
	struct loop *loop = loop_of(traffic);

	if (unlikely(loop->deadline)) {
		receive_by_deadline(loop, bytes, size, pooled);
		return;
	}
	while (!accepted(loop, adv_recv(loop->ep, loop->peer, TAG_DATA, bytes, size, pooled, NULL)))
		;
}

/* The step is a prime, so it reaches every piece before it repeats one. */
static inline void scatter(const struct end *end, const struct box *box, uint64_t message)
{
	const uint64_t step = SCATTERING_STEP % end->pieces;
	uint64_t piece = message * end->plan.batch % end->pieces * step % end->pieces;

	for (uint32_t i = 0; i < end->plan.batch; i++) {
		const size_t offset = message * end->stride + piece * end->plan.size;

		end->ranges[i] = (struct adv_range){ offset, box->bytes + offset, end->plan.size };
		piece += step;
		if (piece >= end->pieces)
			piece -= end->pieces;
	}
}

static inline void post_one_sided(struct loop *loop, const struct end *end, uint64_t message)
{
	bool is_put = end->plan.operation == OPERATION_PUT;
	const struct box *box = is_put ? &end->outbox : &end->inbox;
	const struct adv_op_opts opts = { .size = sizeof(opts), .mem = box->mem };
	size_t offset = message * end->stride;
	const struct iovec piece = { box->bytes + offset, end->plan.size };
	adv_op op;

	if (end->plan.batch)
		scatter(end, box, message);
	do {
		if (end->plan.batch)
			op = (is_put ? adv_put_batch : adv_get_batch)(loop->ep, loop->peer,
								      &end->remote, end->ranges,
								      end->plan.batch, NULL, &opts);
		else
			op = (is_put ? adv_put : adv_get)(loop->ep, loop->peer, &end->remote,
							  offset, &piece, 1, NULL, &opts);
	} while (!accepted(loop, op));
	loop->traffic.pending++;
}

/* An empty message follows each operation: it says that the bytes have moved, and passes the turn.
 */
static inline void ping_pong_one_sided(struct loop *loop, const struct end *end, uint64_t count)
{
	struct traffic *traffic = &loop->traffic;

	for (uint64_t i = 0; i < count; i++) {
		if (!traffic->leads)
			receive_next(traffic, 0);
		settle_to(traffic, 0);
		post_one_sided(loop, end, i);
		settle_to(traffic, 0);
		send_next(traffic, 0, i);
		if (traffic->leads)
			receive_next(traffic, 0);
	}
}

static inline void stream_one_sided(struct loop *loop, const struct end *end, uint64_t count)
{
	for (uint64_t i = 0; i < count; i++) {
		settle_to(&loop->traffic, WINDOW - 1);
		post_one_sided(loop, end, i);
	}
}

HOT_PATH void loop_run(struct end *end, uint64_t count)
{
	_Alignas(CACHE_LINE) struct adv_event events[EVENT_BATCH];
	const struct plan *plan = &end->plan;
	const bool one_sided = plan->operation != OPERATION_SEND;
	struct loop loop = {
		.traffic = {
			.leads = end->role == LEADER,
			.size = plan->size,
			.out = end->outbox.bytes,
			.in = end->inbox.bytes,
			.stride = end->stride,
			.to_send = plan->fresh ? &end->outbox.pool : NULL,
			.to_receive = plan->fresh ? &end->inbox.pool : NULL,
		},
		.session = end->session,
		.ep = end->session->ep,
		.peer = end->session->peer,
		.blocking = plan->blocking,
		.deadline = plan->deadline,
		.events = events,
	};

	if (plan->test == TEST_MIXED)
		traffic_mixed(&loop.traffic, count);
	else if (plan->test == TEST_LATENCY && one_sided)
		ping_pong_one_sided(&loop, end, count);
	else if (plan->test == TEST_LATENCY)
		traffic_ping_pong(&loop.traffic, count);
	else if (!one_sided)
		traffic_stream(&loop.traffic, count);
	else if (end->role == LEADER)
		stream_one_sided(&loop, end, count);
	settle_to(&loop.traffic, 0);
	if (loop.traffic.is_damaged)
		session_fail(end->session, "a message arrived with parts of another in it");
}
