/* Callers that connect over tcp in the proper way, and then misuse the stream. */
#include "msg/wire/frame.h"
#include "wire/by_hand.h"

#include <sys/socket.h>

#define OVER_TCP ADV_OPTS(ep, .device = "tcp")

enum { TAG = 7 };

struct visitor {
	int fd;
	adv_peer peer; /* the server's handle */
	struct hello hello, welcome;
};

/* A server and its one honest client. */
#define STREAM_TEST(name) \
	static void name##_body(struct node *server); \
	MSG_TEST(name) \
	{ \
		struct node *server = node_open(OVER_TCP), *client = node_join(server, OVER_TCP); \
		name##_body(server); \
		expect_connected(server, client); \
	} \
	static void name##_body(struct node *server)

static struct visitor visit(struct node *server)
{
	const struct record hello = genuine_hello(OVER_TCP);
	const int fd = call_with(server, &hello);
	const struct record welcome = read_record(fd);

	assert_int_equal(welcome.type, RECORD_WELCOME);
	return (struct visitor){ fd, await_event(server, ADV_EV_PEER_UP).peer, hello.hello,
				 welcome.hello };
}

static struct adv_event await_about(struct node *server, const struct visitor *visitor,
				    enum adv_event_type type)
{
	return await_event_at(HERE, server, EVENT(.type = type, .peer = visitor->peer));
}

static void expect_cut_off(struct node *server, const struct visitor *visitor, const char *cause)
{
	const struct adv_event down = await_about(server, visitor, ADV_EV_PEER_DOWN);

	assert_int_equal(down.status, -EPROTO);
	expect_words(server, &down, cause);
	expect_goodbye(visitor->fd, FAREWELL_PROTOCOL);
}

/* A message that expect_message() accepts, as a frame of FRAME_HEADER + SMALL bytes. */
static uint8_t *message_frame(uint32_t sequence)
{
	uint8_t *bytes = buffer_blank(FRAME_HEADER + SMALL);

	frame_encode(bytes, &(struct frame){ { TAG + sequence, SMALL, PACKET_EAGER, 0 },
					     .sequence = sequence });
	pattern_fill(bytes + FRAME_HEADER, SMALL, message_key(TAG + sequence, SMALL), 0);
	return bytes;
}

static void expect_message_from(struct node *server, const struct visitor *visitor,
				uint32_t sequence)
{
	const uint64_t tag = TAG + sequence;

	expect_message(receive_from(server, visitor->peer, tag, SMALL, NULL), tag, SMALL);
}

static struct record resumption(const struct visitor *visitor, uint32_t attempt)
{
	struct record record = { RECORD_HELLO, .hello = visitor->hello };

	record.hello.flags |= HELLO_RESUME;
	record.hello.peer_incarnation = visitor->welcome.incarnation;
	record.hello.peer_token = visitor->welcome.token;
	record.hello.secret = visitor->welcome.secret;
	record.hello.attempt = attempt;
	return record;
}

/* Says that `received` frames have come, and returns the server's count. */
static uint32_t resume(struct node *server, struct visitor *visitor, uint32_t attempt,
		       uint32_t received)
{
	const struct record hello = resumption(visitor, attempt);
	uint8_t ours[FRAME_HEADER], theirs[FRAME_HEADER];

	visitor->fd = call_with(server, &hello);
	assert_int_equal(read_record(visitor->fd).type, RECORD_WELCOME);
	assert_int_equal(tcp_read(visitor->fd, theirs, FRAME_HEADER), FRAME_HEADER);
	assert_int_equal(frame_peek(theirs).packet.type, FRAME_ACK);
	frame_encode(ours, &(struct frame){ .packet.type = FRAME_ACK, .ack = received });
	tcp_write(visitor->fd, ours, FRAME_HEADER);
	return frame_peek(theirs).ack;
}

STREAM_TEST(each_forged_header_costs_the_caller_its_connection)
{
	static const struct {
		struct frame frame;
		const char *cause;
	} forgeries[] = {
		{ { .packet = { 0, UINT32_MAX, PACKET_EAGER, 0 } }, "longer than any" },
		{ { .packet = { 0, PACKET_BODY_MAX + 1, PACKET_DATA, 0 } }, "longer than any" },
		{ { .packet = { 0, 1, FRAME_ACK, 0 } }, "longer than any" },
		{ { .packet.type = PACKET_EAGER, .sequence = 1 }, "out of sequence" },
		{ { .packet.type = FRAME_ACK, .ack = 1 }, "never sent" },
		{ { .packet.type = PACKET_EAGER, .checksum = 1 }, "wrong checksum" },
		{ { .packet.type = PACKET_TYPES }, "unknown type" },
		{ { .packet.type = PACKET_REQUEST }, "wrong size" },
	};

	for_each(forgery, forgeries) {
		const struct visitor visitor = visit(server);
		uint8_t header[FRAME_HEADER];

		frame_encode(header, &forgery->frame);
		tcp_write(visitor.fd, header, sizeof(header));
		expect_cut_off(server, &visitor, forgery->cause);
	}
	assert_int_equal(node_counter(server, "refused_protocol"), ARRAY_SIZE(forgeries));
}

STREAM_TEST(junk_ends_the_connection_and_spares_the_messages_before_it)
{
	enum { ROUNDS = 12 };
	static const uint8_t first_bytes[] = { 0, FRAME_MAGIC, RECORD_FIRST_BYTE };
	struct prng prng = prng_seeded();

	for (size_t round = 0; round < ROUNDS; round++) {
		const struct visitor visitor = visit(server);
		const struct receive receive = receive_from(server, visitor.peer, TAG, SMALL, NULL);
		uint8_t junk[2 * RECORD_MAX];

		prng_fill(&prng, junk, sizeof(junk));
		junk[0] = first_bytes[round % ARRAY_SIZE(first_bytes)];
		tcp_write(visitor.fd, message_frame(0), FRAME_HEADER + SMALL);
		tcp_write(visitor.fd, junk, sizeof(junk));
		expect_message(receive, TAG, SMALL);
		expect_cut_off(server, &visitor, "broke the protocol");
	}
	assert_int_equal(node_counter(server, "refused_protocol"), ROUNDS);
}

STREAM_TEST(a_second_hello_is_out_of_place)
{
	const struct visitor visitor = visit(server);

	write_record(visitor.fd, &(struct record){ RECORD_HELLO, .hello = visitor.hello });
	expect_cut_off(server, &visitor, "out of place");
}

STREAM_TEST(a_frame_may_come_a_byte_at_a_time)
{
	const struct visitor visitor = visit(server);
	const uint8_t *frame = message_frame(0);

	for (size_t i = 0; i < FRAME_HEADER + SMALL; i++) {
		tcp_write(visitor.fd, frame + i, 1);
		nodes_poll();
	}
	expect_message_from(server, &visitor, 0);
	close(visitor.fd);
}

STREAM_TEST(a_truncated_frame_is_never_a_message_or_an_orderly_end)
{
	const struct visitor visitor = visit(server);

	tcp_write(visitor.fd, message_frame(0), FRAME_HEADER + SMALL - 1);
	close(visitor.fd);

	const struct adv_event down = await_about(server, &visitor, ADV_EV_PEER_DOWN);

	assert_int_equal(down.status, -ECONNRESET);
	assert_int_equal(down.len, 0);
	assert_int_equal(node_counter(server, "frames_truncated"), 1);
}

STREAM_TEST(a_frame_that_is_cut_in_its_header_or_body_is_asked_for_again)
{
	enum { CUTS = FRAME_HEADER + 8 };
	struct visitor visitor = visit(server);

	for (uint32_t cut = 1; cut <= CUTS; cut++) {
		const uint8_t *frame = message_frame(cut - 1);

		tcp_write(visitor.fd, frame, cut);
		shutdown(visitor.fd, SHUT_WR);
		await_about(server, &visitor, ADV_EV_PEER_STALLED);
		close(visitor.fd);
		assert_int_equal(resume(server, &visitor, cut, 0), cut - 1);
		await_about(server, &visitor, ADV_EV_PEER_UP);
		tcp_write(visitor.fd, frame, FRAME_HEADER + SMALL);
		expect_message_from(server, &visitor, cut - 1);
	}
	assert_int_equal(node_counter(server, "frames_truncated"), CUTS);
	close(visitor.fd);
}

STREAM_TEST(a_goodbye_that_counts_more_messages_than_came_is_not_orderly)
{
	const struct visitor visitor = visit(server);

	tcp_write(visitor.fd, message_frame(0), FRAME_HEADER + SMALL);
	write_record(visitor.fd, &(struct record){ RECORD_GOODBYE, .goodbye.sent = 3 });

	const struct adv_event down = await_about(server, &visitor, ADV_EV_PEER_DOWN);

	assert_int_equal(down.status, -ECONNABORTED);
	expect_words(server, &down, "its last 2 messages");
	close(visitor.fd);
}

STREAM_TEST(only_the_dialler_can_resume_a_connection)
{
	const struct visitor visitor = visit(server);
	const struct record right = resumption(&visitor, 1);
	struct record wrong[] = { right, right, right, right, right };

	wrong[0].hello.secret ^= 1;
	wrong[1].hello.token ^= 1;
	wrong[2].hello.incarnation ^= 1;
	wrong[3].hello.peer_token ^= 1U << TOKEN_INDEX_BITS;
	wrong[4].hello.peer_token |= TOKEN_INDEX_MASK;
	for_each(hello, wrong)
		expect_goodbye(call_with(server, hello), FAREWELL_FORGOTTEN);
	assert_int_equal(node_counter(server, "refused_resume"), ARRAY_SIZE(wrong));
	tcp_write(visitor.fd, message_frame(0), FRAME_HEADER + SMALL);
	expect_message_from(server, &visitor, 0);
	expect_no_event(server, 0);
	close(visitor.fd);
}

STREAM_TEST(an_overtaken_attempt_to_resume_changes_nothing)
{
	struct visitor visitor = visit(server);
	const int first = visitor.fd;
	const struct record overtaken = resumption(&visitor, 1);

	resume(server, &visitor, 2, 0);

	const int late = call_with(server, &overtaken);

	tcp_await_hang_up(first);
	tcp_await_hang_up(late);
	tcp_write(visitor.fd, message_frame(0), FRAME_HEADER + SMALL);
	expect_message_from(server, &visitor, 0);
	close(first);
	close(late);
	close(visitor.fd);
}

STREAM_TEST(resuming_beyond_what_was_sent_ends_the_connection)
{
	struct visitor visitor = visit(server);
	const int first = visitor.fd;

	resume(server, &visitor, 1, 5);
	expect_cut_off(server, &visitor, "never sent");
	close(first);
}

MSG_TEST(a_caller_that_ignores_its_credit_is_cut_off_within_a_bound)
{
	enum { MAX_HELD = 64 * KIB, MESSAGES_MAX = 4000 };
	struct node *server = node_open(ADV_OPTS(ep, .device = "tcp", .max_held = MAX_HELD));
	const struct visitor visitor = visit(server);

	for (uint32_t i = 0; node_counter(server, "refused_protocol") == 0; i++) {
		require(i < MESSAGES_MAX, "%u messages were taken with no credit", i);
		send(visitor.fd, message_frame(i), FRAME_HEADER + SMALL, MSG_NOSIGNAL);
		nodes_poll();
		assert_in_range(node_counter(server, "held_bytes"), 0, 4 * MAX_HELD);
	}
	expect_cut_off(server, &visitor, "credit");
}
