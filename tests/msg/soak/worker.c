/* A worker dials each other one, streams to it, and checks the streams that come. */
#include "rig/transport.h"
#include "soak/board.h"
#include "soak/resets.h"
#include "support/census.h"
#include "support/pattern.h"
#include "support/prng.h"
#include "util/number.h"
#include "util/resident.h"

#include <adverb.h>
#include <adverb/device.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { PEERS_MAX = 256, WINDOW = 8, FLUSH_EVERY = 50, SIZE_BITS = 19 };
/* The sockets of the other transports carry only records. */
enum { TCP_RESET_BITS = 26, RESET_BITS = 18 };

#define FAULTS \
	"loss=0.5%; completion=RETRY_EXC_ERR,rate=0.02%; event=qp-fatal,after=900ms,every=2300ms;" \
	"event=port-down,after=1500ms,every=3100ms,for=30ms"

struct link {
	adv_peer peer;
	bool was_up, awaits_ready, has_stream;
	uint32_t stream, next, pending;
	uint32_t first_broken; /* of a stream that comes */
	uint32_t target, targets_life;
};

/* A second event for one would be a double free. */
struct task {
	adv_op op;
	enum { TASK_SEND, TASK_FLUSH, TASK_RECEIVE } kind;
	struct link *link;
	uint64_t tag;
	uint8_t bytes[];
};

static struct board *board;
static struct adv_ep *ep;
static struct link links[PEERS_MAX], *dialled[WORKERS];
static uint32_t self, tasks;

static size_t length_of(uint64_t tag)
{
	const uint64_t noise = prng_scramble(tag);

	return (noise >> 8) % (UINT64_C(2) << noise % SIZE_BITS);
}

static struct task *task_new(const struct task *task, size_t length)
{
	struct task *made = malloc(sizeof(*task) + length);

	*made = *task;
	return made;
}

static void track(struct task *task, adv_op op)
{
	require(op >= 0 || op == -EAGAIN || op == -ENOTCONN, "a post fails: %s", adv_last_error());
	if (op <= 0) {
		free(task);
		return;
	}
	task->op = op;
	task->link->pending++;
	tasks++;
}

static void dial(uint32_t target)
{
	const uint32_t life = board->lives[target];
	char address[32];
	adv_peer peer;

	snprintf(address, sizeof(address), "127.0.0.1:%u", board->ports[target]);
	require(adv_connect(ep, address, NULL, &peer) == 0, "%s", adv_last_error());
	dialled[target] = &links[ADV_PEER_INDEX(peer)];
	*dialled[target] = (struct link){ peer, .stream = board->stream_count++, .target = target,
					  .targets_life = life };
	require(dialled[target]->stream < STREAMS_MAX, "too many connections");
}

static void send_next(struct link *link)
{
	const uint64_t tag = (uint64_t)link->stream << 32 | link->next;
	struct task *task = task_new(&(struct task){ 0, TASK_SEND, link, tag }, length_of(tag));

	pattern_fill(task->bytes, length_of(tag), tag, 0);

	const adv_op op = adv_send(ep, link->peer, tag, task->bytes, length_of(tag), task, NULL);

	track(task, op);
	link->awaits_ready = op < 0;
	if (op < 0 || ++link->next % FLUSH_EVERY)
		return;
	task = task_new(&(struct task){ 0, TASK_FLUSH, link, link->next }, 0);
	track(task, adv_flush(ep, link->peer, task, NULL));
}

static void check_bytes(const void *bytes, const struct adv_event *event)
{
	require(event->len == length_of(event->tag) &&
			pattern_mismatch(bytes, event->len, event->tag, 0) == event->len,
		"message %#" PRIx64 " is damaged", event->tag);
	board->messages++;
	board->bytes += event->len;
}

static void take_message(struct link *link, const struct adv_event *event)
{
	if (!link->has_stream)
		link->stream = (uint32_t)(event->tag >> 32);
	link->has_stream = true;
	require(event->tag == ((uint64_t)link->stream << 32 | link->next),
		"message %#" PRIx64 " came in place of number %u", event->tag, link->next);
	link->next++;
	if (event->data) {
		check_bytes(event->data, event);
		adv_msg_free(ep, event->msg);
		return;
	}

	struct task *task =
		task_new(&(struct task){ 0, TASK_RECEIVE, link, event->tag }, event->len);
	const adv_op op = adv_msg_recv(ep, event->msg, &(struct iovec){ task->bytes, event->len },
				       1, task, NULL);

	if (op < 0) {
		link->first_broken = min_u32(link->first_broken, link->next - 1);
		adv_msg_free(ep, event->msg);
	}
	track(task, op);
}

static void take_done(const struct adv_event *event)
{
	struct task *task = event->user;
	struct link *link = task->link;

	require(task->op == event->op, "an operation has ended twice");
	require(event->status == 0 || event->status == -ECONNRESET, "an operation fails: %s",
		adv_explain(ep, event));
	if (task->kind == TASK_RECEIVE && event->status == 0)
		check_bytes(task->bytes, event);
	else if (task->kind == TASK_RECEIVE && link->peer == event->peer)
		link->first_broken = min_u32(link->first_broken, (uint32_t)task->tag);
	else if (task->kind == TASK_FLUSH && event->status == 0)
		board->streams[link->stream].confirmed = (uint32_t)task->tag;
	link->pending -= link->peer == event->peer;
	tasks--;
	free(task);
}

static void take_end(struct link *link, const struct adv_event *event)
{
	if (dialled[link->target] == link) {
		require(!link->was_up || board->is_over || link->targets_life % 2 ||
				link->targets_life != board->lives[link->target],
			"a connection between two live processes ends: %s", adv_explain(ep, event));
		dialled[link->target] = NULL;
	} else if (link->has_stream) {
		board->streams[link->stream].intact = min_u32(link->next, link->first_broken);
		board->streams[link->stream].has_ended = true;
	}
	if (event->type == ADV_EV_PEER_RESTARTED)
		adv_disconnect(ep, event->next, 0);
	link->was_up = link->has_stream = false;
}

static void take_event(const struct adv_event *event)
{
	struct link *link = &links[ADV_PEER_INDEX(event->peer)];

	if (event->type != ADV_EV_DONE && link->peer != event->peer)
		*link = (struct link){ event->peer, .first_broken = UINT32_MAX };
	link->was_up |= event->type == ADV_EV_PEER_UP;
	link->awaits_ready &= event->type != ADV_EV_READY;
	board->stalls += event->type == ADV_EV_PEER_STALLED;
	if (event->type == ADV_EV_MESSAGE)
		take_message(link, event);
	else if (event->type == ADV_EV_DONE)
		take_done(event);
	else if (event->type >= ADV_EV_PEER_DOWN)
		take_end(link, event);
}

static void take_events(int64_t timeout)
{
	struct adv_event events[64];
	const int count = adv_poll(ep, events, ARRAY_SIZE(events), timeout);

	for (int i = 0; i < count; i++)
		take_event(&events[i]);
}

static void work(void)
{
	static int64_t dial_at;
	const bool may_dial = clock_now() > dial_at;
	bool has_sent = false;

	if (may_dial)
		dial_at = clock_after(20 * MILLISECOND);
	for (uint32_t target = 0; target < WORKERS; target++) {
		if (!dialled[target] && target != self && board->ports[target] && may_dial)
			dial(target);
		if (dialled[target] && !dialled[target]->awaits_ready &&
		    dialled[target]->pending < WINDOW) {
			send_next(dialled[target]);
			has_sent = true;
		}
	}
	take_events(has_sent ? 0 : 10 * MILLISECOND);
}

/* At the port of its last life, unless something else has taken that. */
static void open_endpoint(void)
{
	const struct adv_ep_opts *options = ADV_OPTS(ep, .max_peers = PEERS_MAX);
	char address[ADV_ADDR_MAX];

	snprintf(address, sizeof(address), "127.0.0.1:%u", board->ports[self]);
	require(adv_open(address, options, &ep) == 0 || adv_open("127.0.0.1:0", options, &ep) == 0,
		"%s", adv_last_error());
	adv_address(ep, address, sizeof(address));
	board->ports[self] = (uint32_t)strtoul(strchr(address, ':') + 1, NULL, 10);
	adv_serve(ep, ADV_ANY_PEER, 0, NULL, ADV_OPTS(op, .ignore = ADV_ANY_TAG));
	if (!on_verbs())
		return;
	adv_device_seed(prng_seeded().state + self);
	require(adv_device_fault(FAULTS) == 0, "%s", adv_device_last_error());
}

/* The most that was held, in one half of the run. */
struct usage {
	uint64_t resident, descriptors;
};

static struct usage work_until(const _Atomic bool *time)
{
	struct usage most = { 0 };

	for (int64_t look_at = 0; !*time && !board->is_over; work()) {
		if (clock_now() < look_at)
			continue;
		look_at = clock_after(100 * MILLISECOND);
		resets_strike(ep);
		most.resident = max_u64(most.resident, resident_bytes());
		most.descriptors = max_u64(most.descriptors, census_take().descriptors);
	}
	return most;
}

void worker_run(struct peer *parent, void *job)
{
	adv_device_fault("event=replug,after=1000s; clear"); /* starts a thread that stays */

	const struct census before = census_take();

	(void)parent;
	board = ((struct job *)job)->board;
	self = ((struct job *)job)->number;
	resets_start((struct prng){ prng_seeded().state ^ prng_scramble(board->starts++) },
		     on_tcp() ? TCP_RESET_BITS : RESET_BITS);
	open_endpoint();

	const struct usage first = work_until(&board->is_half_time);
	const struct usage second = work_until(&board->is_over);

	for (const int64_t deadline = clock_after(TEST_PATIENCE);
	     tasks > 0 || adv_peer_list(ep, NULL, 0) > 0; take_events(10 * MILLISECOND)) {
		require(clock_now() < deadline, "%u operations never end", tasks);
		adv_disconnect(ep, ADV_ALL_PEERS, SECOND);
	}
	take_events(0);
	adv_close(ep, 0);
	census_await(before);
	board->resets += resets_count();
	if (self >= LONG_LIVED)
		return;
	printf("worker %u held at most %" PRIu64 " and then %" PRIu64 " KiB, %" PRIu64
	       " and then %" PRIu64 " descriptors\n",
	       self, first.resident / KIB, second.resident / KIB, first.descriptors,
	       second.descriptors);
	/* A sanitizer keeps freed memory for a while. ASan finds leaks by itself. */
	require((ANY_SANITIZER || second.resident < 2 * first.resident) &&
			second.descriptors < 2 * first.descriptors,
		"what it holds keeps growing");
}
