/* What is counted for each peer, and the endpoint's sums. */
#include "rig/rig.h"
#include "rig/tcp.h"

static uint64_t counter_of(struct node *node, adv_peer peer, const char *wanted)
{
	const char *name;
	uint64_t value;

	for (unsigned i = 0;; i++) {
		must(adv_peer_counter(node->ep, peer, i, &name, &value));
		if (strcmp(name, wanted) == 0)
			return value;
	}
}

static uint64_t counter(struct node *node, const char *name)
{
	return counter_of(node, node->peer, name);
}

static uint64_t all_failures(struct node *node)
{
	const char *name;
	uint64_t value, sum = 0;

	for (unsigned i = 0; adv_counter(node->ep, i, &name, &value) == 0; i++)
		sum += strncmp(name, "failed_", strlen("failed_")) == 0 ? value : 0;
	return sum;
}

PAIR_TEST(every_kind_of_message_is_counted_once_at_each_end)
{
	static const size_t lengths[] = { 0, 1, ADV_SMALL, 9000, 70000, LARGE };
	static const uint32_t flags[] = { ADV_QUEUE, ADV_SYNC, ADV_QUEUE | ADV_IMM, ADV_DELIVERED };
	uint64_t messages = 0, bytes = 0;

	for_each(length, lengths) {
		for_each(flag, flags) {
			const adv_op send = send_with(a, 1, *length, FLAGS(*flag));

			expect_done(b, receive_next(b, LARGE).op, 0);
			expect_done(a, send, 0);
			messages++;
			bytes += *length;
			assert_int_equal(counter(a, "messages_sent"), messages);
			assert_int_equal(counter(b, "messages_received"), messages);
			assert_int_equal(counter(a, "bytes_sent"), bytes);
			assert_int_equal(counter(b, "bytes_received"), bytes);
		}
	}
	assert_int_equal(counter(a, "messages_received") + counter(a, "bytes_received"), 0);
	assert_int_equal(counter(b, "messages_sent") + counter(b, "bytes_sent"), 0);
	assert_int_equal(all_failures(a) + all_failures(b), 0);
}

PAIR_TEST(puts_and_gets_are_counted_where_they_are_posted)
{
	uint8_t *bytes = buffer_blank(LARGE);
	uint64_t total = 0;

	for_each(kind, memory_kinds) {
		const struct region region = region_make(b, *kind, LARGE, READ_WRITE);
		const struct adv_range ranges[] = { { 0, bytes, 5 }, { 50, bytes + 5, 6 } };

		for_each(length, small_and_large) {
			expect_done(a, put_bytes(a, &region.key, 0, bytes, *length), 0);
			expect_done(a, get_bytes(a, &region.key, 0, bytes, *length - 1), 0);
			total += *length;
		}
		expect_done(a, adv_put_batch(a->ep, a->peer, &region.key, ranges, 2, NULL, NULL),
			    0);
		expect_done(a, adv_get_batch(a->ep, a->peer, &region.key, ranges, 2, NULL, NULL),
			    0);
		total += 11;
	}
	assert_int_equal(counter(a, "bytes_put"), total);
	assert_int_equal(counter(a, "bytes_got"), total - 4);
	assert_int_equal(counter(a, "bytes_sent") + counter(a, "messages_sent"), 0);
}

PAIR_TEST(each_failure_is_counted_under_its_cause)
{
	const struct region region = region_make(b, REGISTERED, SMALL, READ_WRITE);
	const struct adv_op_opts *overdue = ADV_OPTS(op, .deadline = 1);

	expect_cancel(a, receive_from(a, a->peer, 1, SMALL, NULL).op);
	assert_int_equal(counter(a, "failed_cancelled"), 1);

	expect_done(a, receive_from(a, a->peer, 1, SMALL, overdue).op, -ETIMEDOUT);
	assert_int_equal(counter(a, "failed_deadline"), 1);

	/* One message finds its receive posted, and one waits for it. */
	const adv_op posted = receive_from(a, ADV_ANY_PEER, 2, SMALL - 1, NULL).op;

	expect_done(b, send_message(b, 2, SMALL), 0);
	expect_done(b, send_message(b, 2, SMALL), 0);
	expect_done(a, posted, -EMSGSIZE);
	pass_message(b, a, SMALL);
	expect_done(a, receive_from(a, ADV_ANY_PEER, 2, SMALL - 1, NULL).op, -EMSGSIZE);
	assert_int_equal(counter(a, "failed_truncated"), 2);

	must(adv_mem_release(region.mem));
	expect_done(a, put_bytes(a, &region.key, 0, "x", 1), -EACCES);
	assert_int_equal(counter(a, "failed_key"), 1);

	const adv_op stranded = receive_from(a, a->peer, 3, SMALL, NULL).op;

	assert_int_equal(node_close(b, ADV_SEC), 0);
	expect_done(a, stranded, -ECONNRESET);
	assert_int_equal(node_counter(a, "failed_connection"), 1);
	assert_int_equal(all_failures(a), 6);
}

MSG_TEST(a_receive_from_anyone_that_fails_counts_for_the_endpoint_alone)
{
	struct node *a = node_open(NULL);

	node_join(a, NULL);
	expect_cancel(a, receive_from(a, ADV_ANY_PEER, 1, SMALL, NULL).op);
	assert_int_equal(counter(a, "failed_cancelled"), 0);
	assert_int_equal(node_counter(a, "failed_cancelled"), 1);
}

PAIR_TEST(time_without_credit_runs_only_while_a_send_waits)
{
	pass_message(a, b, SMALL);
	assert_int_equal(counter(a, "no_credit_ns"), 0);
	node_pause(b);

	const int64_t began = adv_now();
	const uint64_t count = send_until_refused(a, 0), first = counter(a, "no_credit_ns");

	poll_until(counter(a, "no_credit_ns") > first);
	node_resume(b);
	expect_sequence(b, 0, count);
	await_event(a, ADV_EV_READY);

	const uint64_t total = counter(a, "no_credit_ns");

	assert_in_range(total, first, (uint64_t)(adv_now() - began));
	pass_message(a, b, SMALL);
	assert_int_equal(counter(a, "no_credit_ns"), total);
	assert_int_equal(counter(b, "no_credit_ns"), 0);
}

PAIR_TEST(time_stalled_runs_only_while_the_link_is_broken)
{
	skip_unless(!on_shm(), "shared memory has no link to break");
	expect_connected(a, b);
	node_pause(b);

	const int64_t began = adv_now();

	assert_int_equal(tcp_cut(a, CUT_AT_CLIENT, CUT_BY_RESET), 1);
	await_event(a, ADV_EV_PEER_STALLED);

	const uint64_t first = counter(a, "stalled_ns");

	poll_until(counter(a, "stalled_ns") > first);
	node_resume(b);
	expect_up(a);

	const uint64_t total = counter(a, "stalled_ns");

	assert_in_range(total, first, (uint64_t)(adv_now() - began));
	expect_connected(a, b);
	assert_int_equal(counter(a, "stalled_ns"), total);
	assert_int_equal(counter(a, "stalls"), 1);
}

PAIR_TEST(an_endpoint_sums_its_peers_and_keeps_those_that_have_gone)
{
	const adv_peer first = a->peer;

	pass_message(b, a, LARGE);

	struct node *c = node_join(a, NULL);

	pass_message(c, a, SMALL);
	assert_int_equal(counter_of(a, first, "bytes_received"), LARGE);
	assert_int_equal(counter(a, "bytes_received"), SMALL);
	assert_int_equal(node_counter(a, "bytes_received"), LARGE + SMALL);

	assert_int_equal(node_close(c, ADV_SEC), 0);
	expect_down(a, 0);
	node_join(a, NULL);
	assert_int_equal(counter(a, "bytes_received"), 0);
	assert_int_equal(node_counter(a, "bytes_received"), LARGE + SMALL);
	assert_int_equal(node_counter(a, "messages_received"), 2);
}

PAIR_TEST(counters_end_and_have_different_names)
{
	const char *names[256], *name;
	unsigned count = 0;
	uint64_t value;

	for (; adv_counter(a->ep, count, &names[count], &value) == 0; count++) {
		assert_true(count + 1 < ARRAY_SIZE(names));
		for (unsigned i = 0; i < count; i++)
			assert_string_not_equal(names[i], names[count]);
	}
	expect_refusal(adv_counter(a->ep, UINT32_MAX, &name, &value), -ENOENT, "no more");
	expect_refusal(adv_peer_counter(b->ep, b->peer, count, &name, &value), -ENOENT, "no more");
	expect_refusal(adv_peer_counter(b->ep, b->peer, 0, NULL, &value), -EINVAL, "name");
	expect_refusal(adv_peer_counter(b->ep, ADV_ANY_PEER, 0, &name, &value), -EINVAL, "peer");
}
