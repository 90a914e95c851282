/* Counts this thread's allocations by standing in for the C library's allocator. */
#include "rig/rig.h"

#include <stdlib.h>

#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__) /* they stand in for it too */

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *ptr, size_t size);
void *__libc_memalign(size_t alignment, size_t size);

static _Thread_local volatile uint64_t allocations;

EXPORT void *malloc(size_t size)
{
	allocations++;
	return __libc_malloc(size);
}

EXPORT void *calloc(size_t nmemb, size_t size)
{
	allocations++;
	return __libc_calloc(nmemb, size);
}

EXPORT void *realloc(void *ptr, size_t size)
{
	allocations++;
	return __libc_realloc(ptr, size);
}

EXPORT void *aligned_alloc(size_t alignment, size_t size)
{
	allocations++;
	return __libc_memalign(alignment, size);
}

/* In odd rounds the message has to wait for its receive. */
static uint64_t allocations_of_many_messages(struct node *from, struct node *to)
{
	static uint8_t bytes[ADV_SMALL];
	const uint64_t before = allocations;

	for (size_t round = 0; round < 2000; round++) {
		const adv_op send = adv_send(from->ep, from->peer, 1, bytes, round % sizeof(bytes),
					     NULL, round % 3 ? NULL : FLAGS(ADV_MORE));

		if (send == -EAGAIN) {
			await_event(from, ADV_EV_READY);
			continue;
		}
		if (round % 2)
			poll_until(node_counter(to, "held_bytes") > 0);
		expect_done(to, adv_recv(to->ep, to->peer, 1, bytes, sizeof(bytes), NULL, NULL), 0);
	}
	return allocations - before;
}

PAIR_TEST(small_messages_allocate_nothing_once_the_pools_have_grown)
{
	assert_true(allocations_of_many_messages(a, b) > 0);
	for (int warming = 0; warming < 2; warming++)
		allocations_of_many_messages(a, b);
	/* A late acknowledgement adds to the load, so a pool may still grow by a few chunks. */
	for (int run = 0; run < 3; run++)
		assert_in_range(allocations_of_many_messages(a, b), 0, on_shm() ? 2 : 20);
}

#endif
