/* The descriptors of the emulated /dev/infiniband/rdma_cm. */
#pragma once

#include <stdbool.h>

int cm_device_open(int flags);
/* Async-signal-safe. */
bool cm_device_owns(int fd);
