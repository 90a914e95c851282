/* By default a transfer uses the pages that a buffer has now, however it got them. */
#include "adapter.h"

#include <sys/mman.h>
#include <sys/shm.h>

enum { SIZE = 256 * KIB, GUARD_INSTALL = 102, GUARD_REMOVE = 103 };

static void *map_at(void *address)
{
	void *bytes = mmap(address, SIZE, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | (address ? MAP_FIXED : 0), -1, 0);

	require(bytes != MAP_FAILED, "mmap: %m");
	return bytes;
}

static void map_over(void *bytes)
{
	map_at(bytes);
}

static void move_over(void *bytes)
{
	assert_ptr_equal(mremap(map_at(NULL), SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, bytes),
			 bytes);
}

static void discard(void *bytes)
{
	assert_int_equal(madvise(bytes, SIZE, MADV_DONTNEED), 0);
}

/* Older kernels have no guard regions. */
static void guard_and_unguard(void *bytes)
{
	if (madvise(bytes, SIZE, GUARD_INSTALL) == 0)
		assert_int_equal(madvise(bytes, SIZE, GUARD_REMOVE), 0);
	else
		assert_int_equal(errno, EINVAL);
}

static void attach_over(void *bytes)
{
	const int segment = shmget(IPC_PRIVATE, SIZE, 0600);

	assert_ptr_equal(shmat(segment, bytes, SHM_REMAP), bytes);
	assert_int_equal(shmctl(segment, IPC_RMID, NULL), 0);
}

MSG_TEST(a_buffer_whose_pages_were_replaced_is_sent_and_filled_as_it_is_now)
{
	static void (*const ways[])(void *bytes) = { map_over, move_over, discard,
						     guard_and_unguard, attach_over };

	adapter_begin();

	struct node *a = node_open(ON_ADAPTER("")), *b = node_join(a, ON_ADAPTER(""));
	void *source = map_at(NULL), *target = map_at(NULL);
	const uint64_t idle = pinned_bytes();

	pass_between(a, source, b, target, SIZE);
	for_each(replace, ways)
	{
		(*replace)(source);
		(*replace)(target);
		pass_between(a, source, b, target, SIZE);
		assert_in_range(pinned_bytes(), 0, idle + SIZE / 2);
	}
	assert_int_equal(
		node_counter(a, "transfers_bounced") + node_counter(b, "transfers_bounced"), 0);
	munmap(source, SIZE);
	munmap(target, SIZE);
}
