/* Registering the program's memory on a device, as struct rdma_ops asks. */
#pragma once

#include "msg/transport/transport.h"

int verbs_pin(struct transport *transport, void *base, size_t length, unsigned flags,
	      struct pin *pin);
void verbs_unpin(struct transport *transport, struct pin *pin, bool revoke);
bool verbs_pin_memfd(struct transport *transport, void *base, size_t length, int fd, unsigned flags,
		     struct pin *pin);
