/* Hands arrived datagrams from consume.c to the device, after any injected delay. */
#pragma once

#include "link/interface/upcalls.h"
#include "link/shm/shm.h"

void mail_init(struct shm_link *link);
/* `data` starts with the GRH area. request->address says what injected faults are to do to it. */
void mail_take(struct shm_link *link, uint32_t qpn, uint32_t source_qpn,
	       const struct request *request, const uint8_t *data);
