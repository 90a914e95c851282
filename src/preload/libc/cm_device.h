/*
 * The hooks on descriptors of the emulated /dev/infiniband/rdma_cm. The tree opens them through
 * this.
 */
#pragma once

#include <stdbool.h>

int cm_device_open(int flags);
/* Async-signal-safe. */
bool cm_device_owns(int fd);
