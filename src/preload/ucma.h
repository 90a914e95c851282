/*
 * The emulated /dev/infiniband/rdma_cm, on which the stock librdmacm runs. libc/cm_device.c passes
 * the program's open(), write() and close() here.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* A real, pollable descriptor, or -1 with errno set. */
int ucma_open(int flags);
/* Lock-free and async-signal-safe: it is on every write() and close(). */
bool ucma_owns(int fd);
/* As write(2). */
ssize_t ucma_write(int fd, const void *command, size_t length);
/* Call just before the program's close(fd). */
void ucma_forget(int fd);
