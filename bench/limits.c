/* What the machine allows between two processes: the floor for latency, the ceiling for copies. */
#include "pair.h"
#include "util/clock.h"
#include "util/compiler.h"
#include "util/fd.h"
#include "util/number.h"

#include <err.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/uio.h>

#define COPY_TIME (300 * MILLISECOND)

enum { BATCHES = 51, PING_PONGS = 200, WAKE_UPS = 20000, WARM_UP_COPIES = 100, PAGE = 4 * KIB };

/* Apart by two lines, since processors fetch them in pairs. */
struct line {
	_Alignas(2 * CACHE_LINE) atomic_uint value;
};

static _Alignas(PAGE) char source[MIB], target[MIB];

static void await_value(struct line *line, unsigned value)
{
	while (atomic_load_explicit(&line->value, memory_order_acquire) != value)
		;
}

static int compare_times(const void *left, const void *right)
{
	int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;

	return (a > b) - (a < b);
}

static void measure_cache_line(char *const cpus[2])
{
	struct line *lines = mmap(NULL, 2 * sizeof(*lines), PROT_READ | PROT_WRITE,
				  MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (lines == MAP_FAILED)
		err(EXIT_FAILURE, "mmap");

	struct pair pair = pair_start(cpus);
	struct line *ours = &lines[pair.leads], *theirs = &lines[!pair.leads];
	int64_t times[BATCHES];
	unsigned value = 0;

	for (unsigned batch = 0; batch < BATCHES; batch++) {
		int64_t start = clock_now();

		for (unsigned i = 0; i < PING_PONGS; i++) {
			value++;
			if (!pair.leads)
				await_value(theirs, value);
			atomic_store_explicit(&ours->value, value, memory_order_release);
			if (pair.leads)
				await_value(theirs, value);
		}
		times[batch] = clock_now() - start;
	}
	pair_finish(&pair);

	/* The median batch, so that losing the CPU for a moment does not look like distance. */
	qsort(times, BATCHES, sizeof(*times), compare_times);

	int64_t median = times[BATCHES / 2];

	printf("{\"latency_us\": %f}\n", (double)median / MICROSECOND / PING_PONGS / 2);
}

/* Each sleeps in poll() until the other has written to its eventfd. */
static void measure_wake_up(char *const cpus[2])
{
	const int fds[2] = { eventfd(0, 0), eventfd(0, 0) };

	if (fds[0] < 0 || fds[1] < 0)
		err(EXIT_FAILURE, "eventfd");

	const struct pair pair = pair_start(cpus);
	struct pollfd ours = { .fd = fds[pair.leads], .events = POLLIN };
	const int64_t start = clock_now();

	for (unsigned i = 0; i < WAKE_UPS; i++) {
		if (pair.leads)
			eventfd_signal(fds[0]);
		poll(&ours, 1, -1);
		eventfd_clear(ours.fd);
		if (!pair.leads)
			eventfd_signal(fds[1]);
	}

	const int64_t took = clock_now() - start;

	pair_finish(&pair);
	printf("{\"latency_us\": %f}\n", (double)took / MICROSECOND / WAKE_UPS / 2);
}

static void copy_here(pid_t child)
{
	(void)child;
	memcpy(target, source, MIB);
	__asm__ volatile("" : : "r"(target) : "memory");
}

static void copy_to_child(pid_t child)
{
	const struct iovec from = { source, MIB }, to = { target, MIB };

	if (process_vm_writev(child, &from, 1, &to, 1, 0) != MIB)
		err(EXIT_FAILURE, "process_vm_writev");
}

static void measure_copy(char *const cpus[2], void (*copy)(pid_t child))
{
	struct pair pair = pair_start(cpus);

	memset(source, 1, MIB);
	memset(target, 2, MIB);
	pair_meet(&pair);
	if (pair.leads) {
		for (unsigned i = 0; i < WARM_UP_COPIES; i++)
			copy(pair.child);

		int64_t start = clock_now(), took = 0;
		uint64_t bytes = 0;

		for (; took < COPY_TIME; took = clock_now() - start) {
			copy(pair.child);
			bytes += MIB;
		}
		printf("{\"bytes_per_second\": %f}\n", (double)bytes * SECOND / (double)took);
	}
	pair_finish(&pair);
}

int main(int argc, char **argv)
{
	const char *what = argc == 4 ? argv[3] : "";

	if (strcmp(what, "cache-line") == 0)
		measure_cache_line(argv + 1);
	else if (strcmp(what, "wake-up") == 0)
		measure_wake_up(argv + 1);
	else if (strcmp(what, "memcpy") == 0)
		measure_copy(argv + 1, copy_here);
	else if (strcmp(what, "process_vm_writev") == 0)
		measure_copy(argv + 1, copy_to_child);
	else
		errx(EXIT_FAILURE,
		     "usage: limits CPU CPU cache-line|wake-up|memcpy|process_vm_writev");
	return EXIT_SUCCESS;
}
