#include "rig/message.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#define PASSING_TAG UINT64_C(0x7061737300000000)

const size_t small_and_large[2] = { SMALL, LARGE };
const enum memory_kind memory_kinds[2] = { REGISTERED, ALLOCATED };

uint64_t message_key(uint64_t tag, size_t length)
{
	return prng_scramble(tag) + length;
}

adv_op send_with(struct node *node, uint64_t tag, size_t length, const struct adv_op_opts *opts)
{
	const void *bytes = buffer_patterned(length, message_key(tag, length));

	return adv_send(node->ep, node->peer, tag, bytes, length, NULL, opts);
}

adv_op send_message(struct node *node, uint64_t tag, size_t length)
{
	return must(send_with(node, tag, length, FLAGS(ADV_QUEUE)));
}

uint64_t send_until_refused(struct node *node, uint64_t first)
{
	for (uint64_t tag = first;; tag++) {
		adv_op op = send_with(node, tag, SMALL, NULL);

		if (op == -EAGAIN)
			return tag;
		require(must(op) == 0, "a plain small send returned an id");
		require(tag - first < 100000, "sends are never refused");
	}
}

struct receive receive_from(struct node *node, adv_peer from, uint64_t tag, size_t room,
			    const struct adv_op_opts *opts)
{
	struct receive receive = { .node = node, .room = pieces_even(room, 1) };

	receive.op = adv_recv(node->ep, from, tag, receive.room.iov->iov_base, room,
			      receive.room.iov, opts);
	return receive;
}

struct receive receive_message(struct node *node, uint64_t tag, size_t room)
{
	return receive_from(node, node->peer, tag, room, NULL);
}

struct receive receive_next(struct node *node, size_t room)
{
	return receive_from(node, node->peer, 0, room, ADV_OPTS(op, .ignore = ADV_ANY_TAG));
}

struct receive receive_served(struct node *node, adv_msg msg, size_t room)
{
	struct receive receive = { .node = node, .room = pieces_even(room, 3) };

	receive.op = adv_msg_recv(node->ep, msg, receive.room.iov, receive.room.count,
				  receive.room.iov, NULL);
	return receive;
}

struct adv_event expect_message_at(struct place at, struct receive receive, uint64_t tag,
				   size_t length)
{
	const size_t filled = min_u64(length, receive.room.length);
	const struct adv_event event =
		expect_done_at(at, receive.node, receive.op, filled < length ? -EMSGSIZE : 0);

	require_at(at, event.tag == tag && event.len == filled && event.full_len == length,
		   "got tag %" PRIu64 " and %" PRIu64 " of %" PRIu64 " bytes, not tag %" PRIu64
		   " and %zu of %zu",
		   event.tag, event.len, event.full_len, tag, filled, length);
	require_at(at, event.user == receive.room.iov && event.flags == 0, "wrong user or flags");
	expect_pieces_at(at, receive.room, filled, message_key(tag, length));
	return event;
}

void expect_sequence_at(struct place at, struct node *node, uint64_t first, uint64_t end)
{
	for (uint64_t tag = first; tag < end; tag++)
		expect_message_at(at, receive_next(node, SMALL), tag, SMALL);
}

void pass_message_at(struct place at, struct node *from, struct node *to, size_t length)
{
	const struct receive receive = receive_message(to, PASSING_TAG, length);

	expect_done_at(at, from, send_with(from, PASSING_TAG, length, FLAGS(ADV_QUEUE)), 0);
	expect_message_at(at, receive, PASSING_TAG, length);
}

void expect_connected_at(struct place at, struct node *a, struct node *b)
{
	for (size_t i = 0; i < ARRAY_SIZE(small_and_large); i++) {
		pass_message_at(at, a, b, small_and_large[i]);
		pass_message_at(at, b, a, small_and_large[i]);
	}
	require_at(at,
		   !node_has(a, EVENT(.type = ADV_EV_PEER_DOWN, .peer = a->peer)) &&
			   !node_has(b, EVENT(.type = ADV_EV_PEER_DOWN, .peer = b->peer)),
		   "the connection has ended");
}

struct region region_make(struct node *node, enum memory_kind kind, size_t length, uint32_t access)
{
	struct region region = { 0 };
	void *bytes = NULL;

	if (kind == ALLOCATED) {
		must(adv_mem_alloc(node->ep, length, access, &bytes, &region.mem));
		region.bytes = memset(bytes, BLANK, length);
	} else {
		region.bytes = buffer_blank(length);
		must(adv_mem_register(node->ep, region.bytes, length, access, &region.mem));
	}
	must(adv_mem_key(region.mem, &region.key));
	return region;
}

adv_op put_bytes(struct node *node, const struct adv_key *key, uint64_t offset, const void *bytes,
		 size_t length)
{
	return adv_put(node->ep, node->peer, key, offset, IOV(bytes, length), 1, NULL, NULL);
}

adv_op get_bytes(struct node *node, const struct adv_key *key, uint64_t offset, void *bytes,
		 size_t length)
{
	return adv_get(node->ep, node->peer, key, offset, IOV(bytes, length), 1, NULL, NULL);
}
