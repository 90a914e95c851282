/* Endless traffic, for tests that interrupt it at a random moment. */
#pragma once

#include "traffic.h"

enum { FLOOD_WINDOW = 8 };

/* Keeps a window of requests, or of receives, in flight; all use the start of the region. */
struct flood {
	const struct node *node;
	bool receiving;
	enum ibv_wr_opcode opcode;
	size_t length;
	uint64_t posted, ended;
	enum ibv_wc_status first_error;
};

/* Tops up the window unless something has failed, and polls once. Work must end once and in
 * order, and after an error be flushed. */
void flood_step(struct flood *flood);
void flood_for(struct flood *flood, int64_t span);
/* Goes on until an error has ended all the work. */
void flood_until_failure(struct flood *flood);
