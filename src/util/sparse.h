/* Allocates the device's large tables of zeroes, which are resident only where they are used. */
#pragma once

#include <stddef.h>
#include <sys/mman.h>

static inline void *sparse_alloc(size_t size)
{
	void *table = mmap(NULL, size, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (table == MAP_FAILED)
		return NULL;
	madvise(table, size, MADV_NOHUGEPAGE);
	return table;
}

/* Takes NULL too. */
static inline void sparse_free(void *table, size_t size)
{
	if (table)
		munmap(table, size);
}
