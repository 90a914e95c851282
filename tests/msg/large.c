/* One message longer than 32 bits can count. */
#include "rig/rig.h"

#include <sys/mman.h>

#define LENGTH (UINT64_C(5) * GIB)

enum { MESON_SKIP = 77 };

static uint64_t number_in(const char *path, const char *label)
{
	FILE *file = fopen(path, "re");
	uint64_t number = UINT64_MAX;
	char line[256], *end;

	while (file && fgets(line, sizeof(line), file)) {
		if (strncmp(line, label, strlen(label)) != 0)
			continue;

		const uint64_t found = strtoull(line + strlen(label), &end, 10);

		if (end > line + strlen(label))
			number = strstr(end, "kB") ? found * KIB : found;
	}
	if (file)
		fclose(file);
	return number;
}

static uint64_t memory_available(void)
{
	return min_u64(number_in("/proc/meminfo", "MemAvailable:"),
		       min_u64(number_in("/sys/fs/cgroup/memory.max", ""),
			       number_in("/sys/fs/cgroup/memory/memory.limit_in_bytes", "")));
}

static uint8_t *map_huge(void)
{
	void *bytes =
		mmap(NULL, LENGTH, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	require(bytes != MAP_FAILED, "mmap: %m");
	madvise(bytes, LENGTH, MADV_HUGEPAGE);
	return bytes;
}

PAIR_TEST(five_gibibytes_arrive_intact)
{
	const uint64_t needed = 2 * LENGTH + GIB;

	if (THREAD_SANITIZER || SIZE_MAX < LENGTH || memory_available() < needed) {
		printf("skipped: needs %" PRIu64 " GiB of free memory and no ThreadSanitizer\n",
		       needed / GIB);
		nodes_abandon();
		exit(MESON_SKIP);
	}

	uint8_t *source = map_huge(), *sink = map_huge();

	pattern_fill(source, LENGTH, 1, 0);

	const adv_op send = adv_send(a->ep, a->peer, 1, source, LENGTH, NULL, NULL);
	const adv_op receive = must(adv_recv(b->ep, b->peer, 1, sink, LENGTH, NULL, NULL));

	/* Touching this much fresh memory can take longer than the usual patience. */
	while (!node_has(b, EVENT(.op = receive)))
		nodes_wait(NEVER);
	assert_int_equal(expect_done(b, receive, 0).len, LENGTH);
	assert_int_equal(expect_done(a, send, 0).len, LENGTH);
	assert_pattern(sink, LENGTH, 1, 0);
	munmap(source, LENGTH);
	munmap(sink, LENGTH);
}
