/* Sends on UD QPs, for transmit.c. A datagram is complete once it is in the ring or dropped. */
#pragma once

#include "link/shm/slots.h"

/* Sends the send queue's next WQE to its destination, or to one more member of its group. */
enum outcome datagram_step(struct send_queue *sq, struct wqe *wqe);
