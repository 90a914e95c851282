/* Datagrams that have arrived, on their way to the device. */
#pragma once

#include "link/interface/upcalls.h"
#include "link/shm/shm.h"

void mail_init(struct shm_link *link);
/* `data` starts with the GRH area. request->address is the fate that its sender has drawn for it.
 */
void mail_take(struct shm_link *link, uint32_t qpn, uint32_t source_qpn,
	       const struct request *request, const uint8_t *data);
