/* A packet spoiled on its way ends its own connection, with -EPROTO, and is never delivered. */
#include "faults/spy.h"
#include "faults/tap.h"
#include "rig/rig.h"

/* `offset` is into a frame, whose header has the packet's type, flags and tag. */
static struct damage {
	enum packet_type victim;
	size_t offset;
	uint8_t flipped_bits;
} damage;
static uint8_t *spoiled_byte; /* in the copy of the frame that its sender keeps */

enum { TYPE = 2, FLAGS = 3, LENGTH = 4, TOKEN = 8, CHECKSUM = 12, SEQUENCE = 16, ACK = 20 };
enum { TAG = 24, BODY = FRAME_HEADER };

static void spoil_frame(uint8_t *frame, size_t length)
{
	if (frame_peek(frame).packet.type != damage.victim)
		return;
	assert_in_range(damage.offset, 0, length - 1);
	spoiled_byte = &frame[damage.offset];
	*spoiled_byte ^= damage.flipped_bits;
	damage.victim = 0;
}

static void spoil_packet(struct packet *packet, uint8_t *body)
{
	uint8_t header[FRAME_HEADER];

	if (packet->type != damage.victim)
		return;
	assert_in_range(damage.offset, 0, BODY + packet->length - 1);
	frame_encode(header, &(struct frame){ .packet = *packet });
	*(damage.offset < BODY ? &header[damage.offset] : &body[damage.offset - BODY]) ^=
		damage.flipped_bits;
	*packet = frame_peek(header).packet;
	damage.victim = 0;
}

/* On a stream, a length that has grown shows only once so many bytes have come. */
static void send_enough_to_fill_a_frame(struct node *node)
{
	for (size_t sent = 0; sent <= PACKET_BODY_MAX; sent += ADV_SMALL)
		send_with(node, 2, ADV_SMALL, NULL);
}

static void expect_both_down(struct node *server, struct node *client)
{
	expect_down(server, -EPROTO);
	expect_down(client, -EPROTO);
	assert_int_equal(damage.victim, 0);
}

/* `server` takes the message from a new client. */
static void expect_bad_frame(struct node *server, const char *tune, size_t offset, uint8_t bits)
{
	const adv_peer bystander = server->peer;
	struct node *client = node_join(server, TUNE(tune));
	const struct receive receive = receive_next(server, SMALL);

	damage = (struct damage){ PACKET_EAGER, offset, bits };
	tap_frames(spoil_frame);
	assert_int_equal(send_with(client, 1, SMALL, NULL), 0);
	if (on_tcp() && offset >= LENGTH && offset < TOKEN)
		send_enough_to_fill_a_frame(client);
	/* The sender trusts its copy, so that is mended before it polls again. */
	client->paused = true;
	poll_until(node_has(server, EVENT(.type = ADV_EV_PEER_DOWN, .peer = server->peer)));
	*spoiled_byte ^= bits;
	client->paused = false;
	expect_both_down(server, client);
	expect_done(server, receive.op, -ECONNRESET);
	expect_pieces(receive.room, 0, 0);
	node_close(client, 0);
	server->peer = bystander;
}

static bool is_unused(size_t offset)
{
	return on_tcp() && offset >= TOKEN && offset < CHECKSUM;
}

MSG_TEST(with_checksums_at_either_end_a_flipped_bit_is_caught_anywhere)
{
	skip_unless(!on_shm(), "shared memory has no frames");
	spy_start();

	struct node *a = node_open(NULL), *b = node_join(a, NULL);
	struct prng prng = prng_seeded();

	for (size_t offset = 0; offset < BODY + SMALL; offset += offset < BODY ? 1 : 33)
		if (!is_unused(offset))
			expect_bad_frame(a, "checksum=on", offset,
					 (uint8_t)(1 << prng_below(&prng, 8)));
	expect_bad_frame(node_open(TUNE("checksum=on")), "checksum=off", BODY, 1);
	expect_connected(a, b);
}

MSG_TEST(without_checksums_each_field_of_a_frame_is_checked)
{
	static const struct {
		size_t offset;
		uint8_t bits;
	} damages[] = {
		{ 0, 1 },	     /* magic */
		{ 1, 1 },	     /* version */
		{ LENGTH + 2, 2 },   /* longer than any */
		{ TOKEN, 1 },	     /* the bystander's place */
		{ TOKEN + 3, 0x80 }, /* another incarnation */
		{ CHECKSUM, 1 },
		{ SEQUENCE, 1 },
		{ ACK + 1, 1 },
	};

	skip_unless(!on_shm(), "shared memory has no frames");
	spy_start();

	struct node *a = node_open(NULL), *b = node_join(a, NULL);

	for_each(each, damages)
		if (!is_unused(each->offset))
			expect_bad_frame(a, NULL, each->offset, each->bits);
	if (on_verbs())
		expect_bad_frame(a, NULL, LENGTH, 1); /* it overruns its send */
	expect_connected(a, b);
}

/* A message in two pieces cannot be read, so its receiver accepts it, even by RDMA. */
static adv_op send_in_pieces(struct node *node, uint64_t tag, size_t length)
{
	const struct pieces pieces = pieces_even(length, 2);

	pieces_fill(pieces, message_key(tag, length));
	return must(adv_sendv(node->ep, node->peer, tag, pieces.iov, pieces.count, NULL,
			      FLAGS(ADV_QUEUE)));
}

static void expect_bad_packet(struct node *server, const char *tune, struct damage next)
{
	const size_t length = next.victim == PACKET_EAGER ? SMALL : LARGE;
	const bool is_reply = next.victim == PACKET_ACCEPT || next.victim == PACKET_FINISHED;
	const adv_peer bystander = server->peer;
	struct node *client = node_join(server, TUNE(tune));
	const struct receive receive = receive_next(server, length);

	damage = next;
	tap_packets(is_reply ? server : client, spoil_packet);

	const adv_op send = send_in_pieces(client, 1, length);

	expect_both_down(server, client);
	await_done(client, send);
	if (next.victim == PACKET_FINISHED)
		expect_message(receive, 1, length);
	else
		expect_done(server, receive.op, -ECONNRESET);
	if (next.victim <= PACKET_ACCEPT)
		expect_pieces(receive.room, 0, 0);
	node_close(client, 0);
	server->peer = bystander;
}

MSG_TEST(each_field_of_a_packet_that_matters_is_checked)
{
	static const struct damage damages[] = {
		{ PACKET_EAGER, TYPE, 0x20 }, /* no such type */
		{ PACKET_EAGER, TYPE, PACKET_EAGER ^ PACKET_REQUEST },
		{ PACKET_EAGER, FLAGS, 4 },
		{ PACKET_REQUEST, BODY + 23, 0x80 }, /* longer than any send */
		{ PACKET_ACCEPT, TAG + 2, 1 },	     /* an unknown operation */
		{ PACKET_ACCEPT, BODY + 8 + 3, 1 },  /* starts beyond the message */
		{ PACKET_ACCEPT, BODY + 16 + 3, 1 }, /* ends beyond it */
		{ PACKET_DATA, TAG + 2, 1 },
		{ PACKET_FINISHED, TAG + 2, 1 },
	};

	spy_start();

	struct node *a = node_open(NULL), *b = node_join(a, NULL);

	for_each(each, damages)
		expect_bad_packet(a, "registration=bounce", *each);
	expect_connected(a, b);
}

MSG_TEST(the_notice_of_an_rdma_write_is_checked)
{
	skip_unless(on_verbs(), "only verbs writes by RDMA");
	spy_start();

	struct node *server = node_open(TUNE("registration=each"));

	expect_bad_packet(server, "registration=each",
			  (struct damage){ PACKET_WRITTEN, TAG + 2, 1 });
	expect_bad_packet(
		server, "registration=each",
		(struct damage){ PACKET_WRITTEN, TYPE, PACKET_WRITTEN ^ PACKET_FINISHED });
}
