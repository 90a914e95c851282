/* When the TCP transport writes what it has been given. */
#include "rig/rig.h"
#include "rig/tcp.h"

#define OVER_TCP(text) ADV_OPTS(ep, .device = "tcp", .tune = (text))

static bool holds_a_packet(struct node *node)
{
	char dump[2048];

	must(adv_peer_dump(node->ep, node->peer, dump, sizeof(dump)));
	return strstr(dump, " 1 unposted");
}

/* The endpoint's thread rightly ends a bundle if this one loses its processor, hence the tries. */
MSG_TEST(a_stream_stays_bundled_across_a_wait_for_credit)
{
	struct node *receiver = node_open(OVER_TCP("depth=64"));
	struct node *sender = node_join(receiver, OVER_TCP("bundle=1G"));
	bool was_bundled = false;

	for (int tries = 0; !was_bundled; tries++) {
		require(tries < 100, "the first send after READY always leaves alone");

		const uint64_t end = send_until_refused(sender, 0);

		node_poll(sender);
		await_event(sender, ADV_EV_READY);
		must(send_with(sender, end, SMALL, NULL));
		was_bundled = holds_a_packet(sender);
		expect_sequence(receiver, 0, end + 1);
	}
}

MSG_TEST(credit_leaves_though_the_receiver_never_calls_again)
{
	static const char *const tunes[] = { "depth=8,progress=on", "depth=8,progress=off" };

	for_each(tune, tunes) {
		struct node *receiver = node_open(OVER_TCP(*tune));
		struct node *sender = node_join(receiver, OVER_TCP(NULL));

		node_compute(receiver);

		const uint64_t end = send_until_refused(sender, 0);

		poll_until(
			(node_poll(receiver), node_counter(receiver, "messages_received") == end));
		await_event(sender, ADV_EV_READY);
		node_resume(receiver);
		expect_sequence(receiver, 0, end);
	}
}

/* Such a message is written from the program's buffer, and only then copied. */
MSG_TEST(a_long_small_message_is_sent_again_as_it_was)
{
	enum { LENGTH = 40 * KIB, TAG = 1 };
	static const char *const tunes[] = { "progress=off", "progress=off,checksum=on" };

	for_each(tune, tunes) {
		struct node *receiver = node_open(OVER_TCP(*tune));
		struct node *sender = node_join(receiver, OVER_TCP(*tune));
		void *bytes = buffer_patterned(LENGTH, message_key(TAG, LENGTH));

		assert_int_equal(adv_send(sender->ep, sender->peer, TAG, bytes, LENGTH, NULL, NULL),
				 0);
		memset(bytes, 0, LENGTH);
		assert_int_equal(tcp_cut(receiver, CUT_AT_SERVER, CUT_BY_RESET), 1);
		expect_message(receive_message(receiver, TAG, LENGTH), TAG, LENGTH);
		assert_true(node_counter(sender, "packets_replayed") > 0);
	}
}

MSG_TEST(a_small_message_overtakes_a_large_one_that_is_under_way)
{
	enum { LENGTH = 32 * MIB };
	struct node *receiver = node_open(OVER_TCP("progress=off"));
	struct node *sender = node_join(receiver, OVER_TCP("progress=off"));
	uint8_t *from = buffer_blank(LENGTH), *to = memset(buffer_blank(LENGTH), 0, LENGTH);
	const adv_op receive =
		must(adv_recv(receiver->ep, receiver->peer, 1, to, LENGTH, NULL, NULL));
	const adv_op small = must(adv_recv(receiver->ep, receiver->peer, 2, NULL, 0, NULL, NULL));
	const adv_op send = must(adv_send(sender->ep, sender->peer, 1, from, LENGTH, NULL, NULL));

	for (const int64_t deadline = clock_after(TEST_PATIENCE); to[0] != BLANK; nodes_poll())
		require(clock_now() < deadline, "the large message does not start");
	assert_int_equal(adv_send(sender->ep, sender->peer, 2, NULL, 0, NULL, NULL), 0);
	expect_done(receiver, small, 0);
	assert_int_equal(to[LENGTH / 2], 0);
	expect_done(receiver, receive, 0);
	expect_done(sender, send, 0);
}

/* The pieces that wait for room in the socket point into the program's buffer until then. */
MSG_TEST(a_cancelled_send_takes_its_buffer_back_from_the_waiting_pieces)
{
	enum { LENGTH = 32 * MIB, OLD = 1, NEW = 2 };
	struct node *receiver = node_open(OVER_TCP("progress=off"));
	struct node *sender = node_join(receiver, OVER_TCP("progress=off"));
	uint8_t *from = memset(buffer_blank(LENGTH), OLD, LENGTH), *to = buffer_blank(LENGTH);
	const adv_op receive =
		must(adv_recv(receiver->ep, receiver->peer, 1, to, LENGTH, NULL, NULL));
	const adv_op send = must(adv_send(sender->ep, sender->peer, 1, from, LENGTH, NULL, NULL));

	for (const int64_t deadline = clock_after(TEST_PATIENCE); to[0] != OLD; nodes_poll())
		require(clock_now() < deadline, "the large message does not start");
	node_compute(receiver); /* it has no thread, so the socket fills */
	settle();
	must(adv_cancel(sender->ep, send));
	expect_done(sender, send, -ECANCELED);
	memset(from, NEW, LENGTH);
	node_resume(receiver);
	expect_done(receiver, receive, -ENOMSG);
	assert_null(memchr(to, NEW, LENGTH));
}
