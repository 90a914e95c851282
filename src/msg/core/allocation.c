#include "msg/core/allocation.h"

#include "util/error.h"
#include "util/fd.h"
#include "util/memfd.h"
#include "util/number.h"

#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <sys/mman.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static void *tree;

/* Two that overlap are equal. */
static int compare(const void *left, const void *right)
{
	const struct allocation *a = left, *b = right;

	return ((uintptr_t)a->base >= (uintptr_t)b->base + b->length) -
	       ((uintptr_t)b->base >= (uintptr_t)a->base + a->length);
}

static void lock(void)
{
	pthread_mutex_lock(&mutex);
}

static void unlock(void)
{
	pthread_mutex_unlock(&mutex);
}

static void make_private(void *argument)
{
	const struct allocation *allocation = argument;

	if (allocation->fd >= 0)
		memfd_make_private(allocation->fd, allocation->base, allocation->length);
}

static void detach_child(void)
{
	tdestroy(tree, make_private);
	tree = NULL;
	unlock();
}

/* A child runs its handlers in the order installed, and that of util/fd.c closes the memfds. */
__attribute__((constructor)) static void prepare_for_fork(void)
{
	pthread_atfork(lock, unlock, detach_child);
}

static void destroy(struct allocation *allocation)
{
	munmap(allocation->base, allocation->length);
	fd_close(&allocation->fd);
	free(allocation);
}

struct allocation *allocation_make(size_t length, bool peers_write)
{
	struct allocation *allocation = malloc(sizeof(*allocation));
	void *memory = MAP_FAILED;

	if (!allocation)
		return fail_null(ENOMEM, "no memory for a region");

	const int fd =
		memfd_make("adverb-memory", length,
			   MEMFD_USER_MEMORY | (peers_write ? MEMFD_PEERS_WRITE : 0), &memory);

	if (fd < 0) /* ordinary memory works too, only slower */
		memory = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
			      0);
	if (memory == MAP_FAILED) {
		free(allocation);
		return fail_null(ENOMEM, "no memory for a region of %zu bytes", length);
	}
	*allocation = (struct allocation){ memory, length, fd < 0 ? -1 : fd, peers_write, 1 };
	lock();

	const bool is_listed = tsearch(allocation, &tree, compare) != NULL;

	unlock();
	if (is_listed)
		return allocation;
	destroy(allocation);
	return fail_null(ENOMEM, "no memory for a region");
}

struct allocation *allocation_hold(const void *base, size_t length)
{
	lock();

	struct allocation *const *found =
		tfind(&(struct allocation){ .base = (uint8_t *)base, .length = 1 }, &tree, compare);
	struct allocation *allocation =
		found && range_fits((uintptr_t)base - (uintptr_t)(*found)->base, length,
				    (*found)->length)
			? *found
			: NULL;

	if (allocation)
		allocation->holds++;
	unlock();
	return allocation;
}

bool allocation_is_shared(const struct allocation *allocation)
{
	lock();

	const bool is_shared = allocation->holds > 1;

	unlock();
	return is_shared;
}

void allocation_release(struct allocation *allocation)
{
	lock();

	const bool was_last = --allocation->holds == 0;

	if (was_last)
		tdelete(allocation, &tree, compare);
	unlock();
	if (was_last)
		destroy(allocation);
}
