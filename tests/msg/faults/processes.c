/* A peer process that is killed, stopped, or fills the memory it shares with garbage. */
#include "rig/remote.h"
#include "rig/rig.h"
#include "rig/traffic.h"

#include <sys/mman.h>

static const struct traffic_plan endless = { TRAFFIC_ENDLESS, MIB, .may_end = true };

static void flood_for_ever(struct node *node, struct peer *parent, void *argument)
{
	(void)parent;
	(void)argument;
	traffic_run(traffic_start(node, endless), NULL);
}

/* The child is the server in even rounds. */
static struct node *connect_to(struct peer *child, int round)
{
	struct node *node = node_open(NULL);

	(round % 2 ? remote_accept : remote_dial)(child, node);
	return node;
}

/* Of the events left, DOWN is the last. */
static void await_down_without_claiming(struct node *node)
{
	poll_until(node_has(node, EVENT(.type = ADV_EV_PEER_DOWN)));
	assert_int_equal(node->events[node->event_count - 1].type, ADV_EV_PEER_DOWN);
}

MSG_TEST(after_kill_9_each_operation_ends_once_within_a_second)
{
	struct prng prng = prng_seeded();

	for (int round = 0; round < 4; round++) {
		struct peer *child = remote_start(flood_for_ever, NULL);
		struct node *node = connect_to(child, round);
		struct traffic *traffic = traffic_start(node, endless);
		const uint64_t messages = prng_below(&prng, 100);

		while (traffic->received < messages)
			traffic_advance(traffic, NULL);
		peer_kill(child);

		const int64_t killed = adv_now();

		await_down_without_claiming(node);
		assert_in_range(adv_now() - killed, 0, ADV_SEC);
		traffic_step(traffic);
		assert_int_equal(traffic->pending, 0);
		assert_int_equal(traffic->down_status, -ECONNRESET);
		expect_no_event(node, ADV_EV_PEER_DOWN);
		nodes_close();
		buffers_free();
	}
}

static void sleep_for_ever(struct node *node, struct peer *parent, void *argument)
{
	(void)node;
	(void)argument;
	peer_await(parent);
}

MSG_TEST(the_death_of_an_idle_peer_ends_a_wait_and_spares_the_others)
{
	struct peer *child = remote_start(sleep_for_ever, NULL);
	struct node *node = connect_to(child, 1);
	const adv_op receive = receive_message(node, 1, SMALL).op;
	const adv_op send = send_message(node, 1, LARGE);
	struct node *bystander = node_join(node, NULL);

	peer_stop(child);
	settle();
	peer_kill(child);
	expect_refusal(adv_wait(node->ep, receive, NULL), -ECONNRESET, "127.0.0.1");
	expect_done(node, send, -ECONNRESET);
	assert_int_equal(await_event(node, ADV_EV_PEER_DOWN).status, -ECONNRESET);
	expect_connected(node, bystander);
}

enum { HUGE = 16 * MIB, STOP_ROUNDS = 6 };

/* Lets the child get some way into a transfer, then stops it. */
static void stop_part_way(struct peer *child, struct prng *prng)
{
	for (int64_t end = clock_after((int64_t)prng_below(prng, 2 * MILLISECOND));
	     clock_now() < end;)
		nodes_poll();
	peer_stop(child);
}

/* The child does its half of one transfer in each round, and says how it went. */
static void report(struct node *node, struct peer *parent, adv_op op)
{
	peer_signal(parent);

	const int status = await_done(node, op).status;

	peer_send(parent, &status, sizeof(status));
}

static int resume_and_hear(struct peer *child)
{
	int status;

	peer_continue(child);
	poll_until(peer_has_spoken(child));
	peer_receive(child, &status, sizeof(status));
	return status;
}

static void keep_sending(struct node *node, struct peer *parent, void *argument)
{
	const void *bytes = buffer_patterned(HUGE, 1);

	(void)argument;
	for (uint64_t tag = 0; tag < STOP_ROUNDS; tag++) {
		remote_await(parent);
		report(node, parent, adv_send(node->ep, node->peer, tag, bytes, HUGE, NULL, NULL));
	}
	remote_await(parent);
}

/* By cancel in even rounds and by its deadline in odd ones. */
static const struct adv_op_opts *options_for(uint64_t round)
{
	static struct adv_op_opts opts = { .size = sizeof(opts) };

	opts.deadline = round % 2 ? adv_now() + 5 * ADV_MS : 0;
	return &opts;
}

static struct adv_event abandon(struct node *node, adv_op op, uint64_t round)
{
	if (round % 2 == 0)
		adv_cancel(node->ep, op);

	const struct adv_event event = await_done(node, op);

	assert_true(event.status == 0 || event.status == (round % 2 ? -ETIMEDOUT : -ECANCELED));
	return event;
}

static void finish_with(struct peer *child, struct node *node)
{
	assert_false(node_has(node, EVENT(.type = ADV_EV_PEER_DOWN)));
	peer_signal(child);
	peer_join(child);
}

MSG_TEST(a_receive_ends_while_the_sender_is_stopped_and_its_buffer_never_changes)
{
	struct peer *child = remote_start(keep_sending, NULL);
	struct node *node = connect_to(child, 0);
	struct prng prng = prng_seeded();
	uint8_t *bytes = buffer_blank(HUGE);

	for (uint64_t round = 0; round < STOP_ROUNDS; round++) {
		peer_signal(child);
		remote_await(child);

		const adv_op op = adv_recv(node->ep, node->peer, round, bytes, HUGE, NULL,
					   options_for(round));

		stop_part_way(child, &prng);

		const struct adv_event event = abandon(node, op, round);
		const bool untouched = event.flags & ADV_NO_EFFECT;
		const adv_op again = untouched ? receive_message(node, round, 0).op : 0;

		if (event.status == 0)
			assert_pattern(bytes, HUGE, 1, 0);
		memset(bytes, BLANK, HUGE);
		assert_int_equal(resume_and_hear(child),
				 event.status == 0 || untouched ? 0 : -ENOMSG);
		await_done(node, again);
		assert_true(buffer_is_blank(bytes, HUGE));
	}
	finish_with(child, node);
}

static void keep_receiving(struct node *node, struct peer *parent, void *argument)
{
	void *bytes = buffer_blank(HUGE);

	(void)argument;
	for (uint64_t tag = 0; tag < STOP_ROUNDS; tag++) {
		const adv_op op = adv_recv(node->ep, node->peer, tag, bytes, HUGE, NULL, NULL);

		peer_signal(parent);

		const int status = await_done(node, op).status;

		if (status == 0)
			assert_pattern(bytes, HUGE, tag, 0);
		peer_send(parent, &status, sizeof(status));
	}
	remote_await(parent);
}

MSG_TEST(a_send_ends_while_the_receiver_is_stopped_and_its_buffer_is_never_read_again)
{
	struct peer *child = remote_start(keep_receiving, NULL);
	struct node *node = connect_to(child, 0);
	struct prng prng = prng_seeded();
	uint8_t *bytes = buffer_blank(HUGE);

	for (uint64_t round = 0; round < STOP_ROUNDS; round++) {
		pattern_fill(bytes, HUGE, round, 0);
		remote_await(child);

		const adv_op op = adv_send(node->ep, node->peer, round, bytes, HUGE, NULL,
					   options_for(round));

		stop_part_way(child, &prng);

		const struct adv_event event = abandon(node, op, round);

		assert_int_equal(event.flags, 0);
		memset(bytes, BLANK, HUGE);

		const int status = resume_and_hear(child);

		assert_true(status == 0 || (status == -ENOMSG && event.status < 0));
	}
	finish_with(child, node);
}

static void keep_putting(struct node *node, struct peer *parent, void *argument)
{
	const void *bytes = buffer_patterned(HUGE, 1);
	struct adv_key key;

	(void)argument;
	for (int round = 0; round < STOP_ROUNDS; round++) {
		int status;

		poll_until(peer_has_spoken(parent));
		peer_receive(parent, &key, sizeof(key));
		expect_done(node, put_bytes(node, &key, 0, bytes, HUGE), 0);
		peer_signal(parent);
		do
			status = await_done(node, put_bytes(node, &key, 0, bytes, HUGE)).status;
		while (status == 0);
		peer_send(parent, &status, sizeof(status));
	}
	remote_await(parent);
}

MSG_TEST(memory_is_released_while_its_writer_is_stopped_and_never_changes)
{
	struct peer *child = remote_start(keep_putting, NULL);
	struct node *node = connect_to(child, 0);
	struct prng prng = prng_seeded();

	for (int round = 0; round < STOP_ROUNDS; round++) {
		const enum memory_kind kind = round % 3 ? REGISTERED : ALLOCATED;
		const struct region region = region_make(node, kind, HUGE, READ_WRITE);

		peer_send(child, &region.key, sizeof(region.key));
		remote_await(child);
		stop_part_way(child, &prng);
		must(adv_mem_release(region.mem));

		/* Allocated memory is gone, so watch what takes its place. */
		const uint8_t *watched = kind == ALLOCATED
						 ? region_make(node, kind, HUGE, READ_WRITE).bytes
						 : memset(region.bytes, BLANK, HUGE);

		assert_int_equal(resume_and_hear(child), -EACCES);
		assert_true(buffer_is_blank(watched, HUGE));
	}
	finish_with(child, node);
}

static void offer_memory(struct node *node, struct peer *parent, void *argument)
{
	const struct region region = region_make(node, REGISTERED, HUGE, READ_WRITE);

	(void)argument;
	pattern_fill(region.bytes, HUGE, 1, 0);
	node_poll(node); /* shows TSan that the endpoint's thread reads after that */
	peer_send(parent, &region.key, sizeof(region.key));
	remote_await(parent);
}

MSG_TEST(a_get_ends_while_the_target_is_stopped_and_its_buffer_never_changes)
{
	struct peer *child = remote_start(offer_memory, NULL);
	struct node *node = connect_to(child, 0);
	uint8_t *bytes = buffer_blank(HUGE), *sample = buffer_blank(SMALL);
	struct adv_key key;

	peer_receive(child, &key, sizeof(key));
	for (uint64_t round = 0; round < STOP_ROUNDS; round++) {
		const adv_op op = adv_get(node->ep, node->peer, &key, 0, IOV(bytes, HUGE), 1, NULL,
					  options_for(round));

		peer_stop(child);
		abandon(node, op, round);
		memset(bytes, BLANK, HUGE);
		peer_continue(child);
		expect_done(node, get_bytes(node, &key, round, sample, SMALL), 0);
		assert_pattern(sample, SMALL, 1, round);
		assert_true(buffer_is_blank(bytes, HUGE));
	}
	finish_with(child, node);
}

/* Through a second mapping, since the device's thread may unmap the first at any time. */
__attribute__((no_sanitize("thread"))) static void scribble_on(void *start, size_t length,
							       struct prng *prng, uint64_t one_in)
{
	uint64_t *words = mremap(start, 0, length, MREMAP_MAYMOVE);

	if (words == MAP_FAILED)
		return;
	for (size_t i = 0; i < min_u64(length, (size_t)8 * MIB) / sizeof(*words); i++) {
		if (prng_one_in(prng, one_in))
			words[i] = prng_next(prng) >>
				   (prng_one_in(prng, 2) ? prng_below(prng, 64) : 0);
	}
	munmap(words, length);
}

static unsigned scribble_on_shared_memory(struct prng *prng, uint64_t one_in)
{
	struct iovec mappings[64];
	FILE *maps = fopen("/proc/self/maps", "re");
	unsigned count = 0;
	char line[512], *dash;

	while (fgets(line, sizeof(line), maps) && count < ARRAY_SIZE(mappings)) {
		const uint64_t start = strtoull(line, &dash, 16);

		if (strstr(line, " rw-s ") && strstr(line, "/memfd:"))
			mappings[count++] =
				*IOV(pointer_from(start), strtoull(dash + 1, NULL, 16) - start);
	}
	fclose(maps);
	for (unsigned i = 0; i < count; i++)
		scribble_on(mappings[i].iov_base, mappings[i].iov_len, prng, one_in);
	return count;
}

static const struct traffic_plan suspect = { TRAFFIC_ENDLESS, LARGE, .may_end = true,
					     .untrusted = true };

static void flood_then_scribble(struct node *node, struct peer *parent, void *argument)
{
	struct prng *prng = argument;
	struct traffic *traffic = traffic_start(node, suspect);
	const uint64_t one_in = UINT64_C(1) << prng_below(prng, 3) * 3;

	while (traffic->received < 50)
		traffic_advance(traffic, NULL);
	assert_true(scribble_on_shared_memory(prng, UINT64_MAX) > 0);
	peer_signal(parent);
	for (int pass = 0; pass < 3; pass++)
		scribble_on_shared_memory(prng, one_in);
	peer_signal(parent);
	peer_await(parent);
}

static void advance_all(struct traffic *with_child, struct traffic *ours, struct traffic *thirds)
{
	traffic_step(with_child);
	traffic_advance(ours, thirds);
}

MSG_TEST(garbage_in_a_peers_shared_memory_ends_that_connection_only)
{
	const struct traffic_plan honest = { TRAFFIC_ENDLESS, LARGE, .may_end = false };
	struct prng prng = prng_seeded();

	skip_unless(!on_tcp() && !on_udp(), "the two ends share no memory");
	/* A peer that may use process_vm_writev() can reach any of our memory anyway. */
	set_variable("ADVERB_COPY", getenv("ADVERB_COPY") ? "ring" : "mapped");
	for (int round = 0; round < 4; round++, prng_next(&prng)) {
		struct peer *child = remote_start(flood_then_scribble, &prng);
		struct node *node = connect_to(child, round);
		struct traffic *with_child = traffic_start(node, suspect);
		struct node *third = node_join(node, NULL);
		struct traffic *ours = traffic_start(node, honest);
		struct traffic *thirds = traffic_start(third, honest);

		while (!peer_has_spoken(child))
			advance_all(with_child, ours, thirds);
		peer_await(child);
		/* It speaks when it has done, or has fallen to its own garbage. */
		while (!peer_has_spoken(child))
			advance_all(with_child, ours, thirds);
		for (const uint64_t goal = ours->received + 100; ours->received < goal;)
			advance_all(with_child, ours, thirds);
		remote_discard(child);
		while (!traffic_finished(with_child))
			advance_all(with_child, ours, thirds);
		assert_false(node_has(third, EVENT(.type = ADV_EV_PEER_STALLED)));
		nodes_abandon();
		buffers_free();
	}
}
