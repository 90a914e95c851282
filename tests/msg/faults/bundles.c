/* Dense streams of tiny sends share packets, and keep every promise of a plain send. */
#include "rig/rig.h"
#include "rig/tcp.h"

/* However slow the machine, these streams count as dense. */
#define ALWAYS "bundle=1G"

enum { BURST = 200, LONGEST = 300 };

static size_t length_of(uint64_t tag)
{
	return tag % 16 ? tag % 41 : tag * 7 % LONGEST;
}

static void send_burst(struct node *node, uint64_t first, uint64_t end)
{
	for (uint64_t tag = first; tag < end; tag++)
		assert_int_equal(send_with(node, tag, length_of(tag), NULL), 0);
}

static void expect_burst(struct node *node, uint64_t first, uint64_t end)
{
	for (uint64_t tag = first; tag < end; tag++)
		expect_message(receive_next(node, LONGEST), tag, length_of(tag));
}

/* Shared memory gains nothing from bundles, and makes none. */
static void expect_bundles(struct node *sender, bool expected)
{
	assert_int_equal(node_counter(sender, "bundles_sent") > 0, expected && !on_shm());
}

MSG_TEST(the_end_of_a_burst_leaves_though_the_sender_never_calls_again)
{
	struct node *receiver = node_open(NULL), *sender = node_join(receiver, TUNE(ALWAYS));

	for (uint64_t first = 0; first < UINT64_C(3) * BURST; first += BURST) {
		node_compute(sender);
		send_burst(sender, first, first + BURST);
		expect_burst(receiver, first, first + BURST);
		node_resume(sender);
		expect_done(sender, adv_flush(sender->ep, sender->peer, NULL, NULL), 0);
	}
	expect_bundles(sender, true);
	assert_int_equal(node_counter(sender, "messages_sent"), 3 * BURST);
}

MSG_TEST(bundled_messages_fill_posted_receives_in_order)
{
	struct node *receiver = node_open(NULL), *sender = node_join(receiver, TUNE(ALWAYS));
	uint8_t(*rooms)[LONGEST] = buffer_blank((size_t)BURST * LONGEST);
	adv_op ops[BURST];

	/* Pools grow on first use, and only then do receives take the shortest way. */
	for (int round = 0; round < 2; round++) {
		for (uint64_t tag = 0; tag < BURST; tag++)
			ops[tag] = must(adv_recv(receiver->ep, receiver->peer, tag, rooms[tag],
						 LONGEST - 1, rooms[tag], NULL));
		send_burst(sender, 0, BURST);
		for (uint64_t tag = 0; tag < BURST; tag++) {
			const struct adv_event event = await_event(receiver, ADV_EV_DONE);
			const size_t length = length_of(tag);

			assert_true(event.op == ops[tag] && event.user == rooms[tag] &&
				    event.tag == tag);
			assert_true(event.status == 0 && event.len == length &&
				    event.full_len == length);
			assert_memory_equal(rooms[tag],
					    buffer_patterned(length, message_key(tag, length)),
					    length);
		}
		expect_done(sender, adv_flush(sender->ep, sender->peer, NULL, NULL), 0);
	}
	expect_bundles(sender, true);
}

MSG_TEST(a_bundle_is_never_longer_than_the_receiver_takes)
{
	enum { COUNT = 40 };
	const struct {
		const char *tune;
		size_t length;
		bool is_bundled;
	} cases[] = { { "eager=1k", 100, true },
		      { "eager=1k", 1024, false },
		      { "eager=5000", 600, true },
		      { "eager=5000", 5000, false },
		      { "eager=64k", 2048, true } };

	skip_unless(on_verbs(), "only verbs receives into slots of a fixed size");
	for_each(each, cases) {
		struct node *receiver = node_open(TUNE(each->tune)),
			    *sender = node_join(receiver, TUNE(ALWAYS ",eager=64k,window=1M"));

		for (uint64_t first = 0; first < UINT64_C(12) * COUNT; first += COUNT) {
			for (uint64_t tag = first; tag < first + COUNT; tag++)
				assert_int_equal(send_with(sender, tag, each->length, NULL), 0);
			for (uint64_t tag = first; tag < first + COUNT; tag++)
				expect_message(receive_next(receiver, each->length), tag,
					       each->length);
			expect_done(sender, adv_flush(sender->ep, sender->peer, NULL, NULL), 0);
		}
		expect_bundles(sender, each->is_bundled);
	}
}

MSG_TEST(a_large_send_and_a_close_come_after_the_open_bundle)
{
	struct node *receiver = node_open(NULL), *sender = node_join(receiver, TUNE(ALWAYS));

	send_burst(sender, 0, BURST / 2);

	const adv_op large = send_message(sender, BURST, LARGE);

	expect_burst(receiver, 0, BURST / 2);
	expect_message(receive_next(receiver, LARGE), BURST, LARGE);
	expect_done(sender, large, 0);
	send_burst(sender, 0, BURST);
	assert_int_equal(node_close(sender, ADV_FOREVER), 0);
	assert_int_equal(expect_down(receiver, 0).len, BURST);
	expect_burst(receiver, 0, BURST);
}

MSG_TEST(bundles_are_sent_again_after_a_broken_link)
{
	struct prng prng = prng_seeded();
	struct node *receiver = node_open(NULL), *sender = node_join(receiver, TUNE(ALWAYS));

	for (int round = 0; round < 8; round++) {
		const uint64_t before_break = prng_below(&prng, BURST);

		send_burst(sender, 0, before_break);
		tcp_cut(receiver, (enum cut_end)prng_below(&prng, 2), CUT_BY_RESET);
		send_burst(sender, before_break, BURST);
		expect_burst(receiver, 0, BURST);
		expect_done(sender, adv_flush(sender->ep, sender->peer, NULL, NULL), 0);
	}
	assert_int_equal(node_counter(receiver, "messages_received"), 8 * BURST);
}

MSG_TEST(nothing_is_bundled_when_that_is_off_or_in_a_ping_pong)
{
	struct node *server = node_open(TUNE(ALWAYS)),
		    *client = node_join(server, TUNE("bundle=0"));

	send_burst(client, 0, BURST);
	expect_burst(server, 0, BURST);
	for (uint64_t tag = 0; tag < BURST; tag++) {
		send_burst(server, tag, tag + 1);
		expect_burst(client, tag, tag + 1);
	}
	expect_bundles(client, false);
	expect_bundles(server, false);
}
