/* Messages and regions whose bytes check themselves. All of it goes to or from node->peer. */
#pragma once

#include "rig/buffer.h"
#include "util/number.h"

enum {
	SMALL = 100,
	LARGE = 300 * KIB + 7, /* above every threshold, however tuned */
	READ_WRITE = ADV_REMOTE_READ | ADV_REMOTE_WRITE,
};

/* One length for each way that a message can travel. */
extern const size_t small_and_large[2];

/* The key of the pattern that a message carries. */
uint64_t message_key(uint64_t tag, size_t length);

adv_op send_with(struct node *node, uint64_t tag, size_t length, const struct adv_op_opts *opts);
/* Cannot be refused for want of credit. */
adv_op send_message(struct node *node, uint64_t tag, size_t length);
/* Sends SMALL messages tagged from `first` up until one gets -EAGAIN; returns that one's tag. */
uint64_t send_until_refused(struct node *node, uint64_t first);

struct receive {
	struct node *node;
	adv_op op;
	struct pieces room; /* its iov is also the operation's `user` */
};

struct receive receive_from(struct node *node, adv_peer from, uint64_t tag, size_t room,
			    const struct adv_op_opts *opts);
struct receive receive_message(struct node *node, uint64_t tag, size_t room);
/* Takes any tag. */
struct receive receive_next(struct node *node, size_t room);
struct receive receive_served(struct node *node, adv_msg msg, size_t room);

/* Checks the event and the buffer, also for a message too long for it. */
#define expect_message(receive, tag, length) expect_message_at(HERE, receive, tag, length)
struct adv_event expect_message_at(struct place at, struct receive receive, uint64_t tag,
				   size_t length);

/* The next messages are SMALL and tagged from `first` up to, but not including, `end`. */
#define expect_sequence(node, first, end) expect_sequence_at(HERE, node, first, end)
void expect_sequence_at(struct place at, struct node *node, uint64_t first, uint64_t end);

/* Sends a message and receives it; by then all sent before it have been matched or held. */
#define pass_message(from, to, length) pass_message_at(HERE, from, to, length)
void pass_message_at(struct place at, struct node *from, struct node *to, size_t length);

/* Small and large messages pass both ways, and neither end has reported DOWN. */
#define expect_connected(a, b) expect_connected_at(HERE, a, b)
void expect_connected_at(struct place at, struct node *a, struct node *b);

enum memory_kind { REGISTERED, ALLOCATED };
extern const enum memory_kind memory_kinds[2];

struct region {
	struct adv_mem *mem;
	struct adv_key key;
	uint8_t *bytes; /* blank at first */
};

struct region region_make(struct node *node, enum memory_kind kind, size_t length, uint32_t access);

adv_op put_bytes(struct node *node, const struct adv_key *key, uint64_t offset, const void *bytes,
		 size_t length);
adv_op get_bytes(struct node *node, const struct adv_key *key, uint64_t offset, void *bytes,
		 size_t length);
