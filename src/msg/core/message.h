/* A message between its packet and its receive: arriving, or held until a receive matches. */
#pragma once

#include "msg/core/event.h"
#include "msg/wire/packet.h"

enum { WAITING_INDEXES = 3 };

/* A message as its packet gives it. */
struct arrival {
	uint64_t tag, length;
	const uint8_t *bytes;	      /* NULL for a large one */
	struct large_request request; /* of a small one, only the id and the word that it has */
	bool wants_answer;	      /* it is large or synchronous */
	bool is_readable, has_imm;
};

struct message {
	struct event event; /* its body also holds the handle, peer and tag */
	struct peer *peer;
	struct arrival arrival;
	bool is_offered; /* the program has it; until then it waits in the table */
	uint8_t size_class;
	int lost; /* why a large one can no longer be fetched, or 0 */
	struct list_node in_peer, in_waiting, in_index[WAITING_INDEXES], by_send;
	struct list_mark withheld;
	_Alignas(16) uint8_t bytes[];
};
