/* A packet spoiled on its way ends its own connection, with -EPROTO, and is never delivered. */
#include "faults/spy.h"
#include "msg/wire/packet.h"
#include "rig/rig.h"

static struct damage {
	enum packet_type victim;
	size_t offset;
	uint8_t flipped_bits;
} damage;

static void spoil_once(uint8_t *packet, size_t length)
{
	if (packet_peek(packet).type != damage.victim)
		return;
	assert_in_range(damage.offset, 0, length - 1);
	packet[damage.offset] ^= damage.flipped_bits;
	spy.faults.on_send = NULL;
}

static void spoil_next(struct damage next)
{
	spy_start();
	damage = next;
	spy.faults.on_send = spoil_once;
}

static adv_op send_in_pieces(struct node *node, uint64_t tag, size_t length)
{
	const struct pieces pieces = pieces_even(length, 2);

	pieces_fill(pieces, message_key(tag, length));
	return must(adv_sendv(node->ep, node->peer, tag, pieces.iov, pieces.count, NULL,
			      FLAGS(ADV_QUEUE)));
}

/* `server` takes the packet, if it is a message, from a new client. */
static void expect_violation(struct node *server, const char *tune, struct damage next)
{
	const size_t length = next.victim == PACKET_EAGER ? SMALL : LARGE;
	const adv_peer bystander = server->peer;
	struct node *client = node_join(server, TUNE(tune));
	const struct receive receive = receive_next(server, length);

	spoil_next(next);

	/* Off shared memory, a message of this size is granted only if it is in pieces. */
	const bool needs_grant = next.victim == PACKET_GRANT || next.victim == PACKET_WRITTEN;
	const adv_op send = on_udp() && needs_grant ? send_in_pieces(client, 1, length)
						    : send_message(client, 1, length);

	expect_down(server, -EPROTO);
	expect_down(client, -EPROTO);
	await_done(client, send);
	if (next.victim == PACKET_FINISHED)
		expect_message(receive, 1, length);
	else
		expect_done(server, receive.op, -ECONNRESET);
	if (next.victim <= PACKET_REQUEST)
		expect_pieces(receive.room, 0, 0);
	node_close(client, 0);
	server->peer = bystander;
}

PAIR_TEST(with_checksums_at_either_end_a_flipped_bit_is_caught_anywhere)
{
	struct prng prng = prng_seeded();

	for (size_t offset = 0; offset < PACKET_HEADER + SMALL; offset += offset < 32 ? 1 : 33) {
		const uint8_t bit = (uint8_t)(1 << prng_below(&prng, 8));

		expect_violation(a, "checksum=on", (struct damage){ PACKET_EAGER, offset, bit });
	}
	expect_violation(node_open(TUNE("checksum=on")), "checksum=off",
			 (struct damage){ PACKET_EAGER, PACKET_HEADER, 1 });
	expect_connected(a, b);
}

PAIR_TEST(without_checksums_each_field_that_matters_is_checked)
{
	enum {
		REQUEST_LENGTH = PACKET_HEADER + PACKET_ID + 8,
		GRANT_OFFSET = PACKET_HEADER + 8,
		GRANT_LENGTH = PACKET_HEADER + GRANT_START + 8,
	};
	static const struct damage damages[] = {
		{ PACKET_EAGER, 0, 1 },			      /* magic */
		{ PACKET_EAGER, 1, 2 },			      /* version */
		{ PACKET_EAGER, 2, 0x40 },		      /* no such type */
		{ PACKET_EAGER, 2, 2 },			      /* a request with the wrong body */
		{ PACKET_EAGER, 3, 0x80 },		      /* flags */
		{ PACKET_EAGER, 4, 1 },			      /* length */
		{ PACKET_EAGER, 8, 1 },			      /* the bystander's place */
		{ PACKET_EAGER, 11, 0x80 },		      /* another incarnation */
		{ PACKET_EAGER, 12, 1 },		      /* a checksum after all */
		{ PACKET_EAGER, 16, 1 },		      /* sequence */
		{ PACKET_EAGER, 20, 1 },		      /* acknowledgement */
		{ PACKET_EAGER, 22, 1 },		      /* credit */
		{ PACKET_REQUEST, REQUEST_LENGTH + 7, 0x80 }, /* longer than any send */
		{ PACKET_REQUEST, PACKET_HEADER + 28, 2 },    /* readable */
		{ PACKET_GRANT, 26, 1 },		      /* an unknown operation */
		{ PACKET_GRANT, GRANT_OFFSET + 3, 1 },	      /* starts beyond the message */
		{ PACKET_GRANT, GRANT_LENGTH + 3, 1 },	      /* ends beyond it */
		{ PACKET_WRITTEN, 26, 1 },
		{ PACKET_WRITTEN, 2, PACKET_WRITTEN ^ PACKET_FINISHED }, /* not for a receive */
		{ PACKET_FINISHED, 26, 1 },
	};

	for_each(each, damages)
		expect_violation(a, NULL, *each);
	expect_connected(a, b);
}
