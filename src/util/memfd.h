/*
 * Shared memory with no name, for rings, tables and segments. It is sealed, so no peer can shrink
 * it into a SIGBUS.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum memfd_flag {
	MEMFD_PEERS_WRITE = 1 << 0,
	MEMFD_USER_MEMORY = 1 << 1, /* reserved at once, and still mapped in a forked child */
};

/* Creates and maps it. Returns the descriptor or a negative errno. */
int memfd_make(const char *name, size_t length, unsigned flags, void **memory);
/* Maps a peer's, after checking its size and seals. NULL if it will not do. */
void *memfd_map(int fd, size_t length, bool writable);
/* The same, from a page-aligned `offset`. */
void *memfd_map_part(int fd, uint64_t offset, size_t length, bool writable);
/* Takes NULL too. */
void memfd_unmap(const void *memory, size_t length);
/* For a forked child: its stores to this mapping of `fd` no longer reach the parent. */
void memfd_make_private(int fd, void *memory, size_t length);
