/*
 * An MPI program that checks every byte that it gets.
 * Usage: mpi_check JOB..., where a job is collectives, one-sided or time-allreduce
 */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* In words: inline, eager and rendezvous messages. */
static const int sizes[] = { 1, 300, 70001 };
static int rank, ranks;

static void expect(int64_t got, int64_t wanted, const char *what, int count)
{
	if (got == wanted)
		return;
	fprintf(stderr, "rank %d: %s of %d words gave %lld, not %lld\n", rank, what, count,
		(long long)got, (long long)wanted);
	MPI_Abort(MPI_COMM_WORLD, 1);
}

/* Word `i` of what `from` has for `to`. */
static int64_t word(int from, int to, int i)
{
	return ((int64_t)(from + 1) << 48) + ((int64_t)(to + 1) << 32) + (int64_t)i * 7919;
}

static int64_t *part(int64_t *words, int number, int count)
{
	return words + (size_t)number * (size_t)count;
}

static void fill(int64_t *words, int count, int from, int to)
{
	for (int i = 0; i < count; i++)
		words[i] = word(from, to, i);
}

static void expect_words(const int64_t *words, int count, int from, int to, const char *what)
{
	for (int i = 0; i < count; i++)
		expect(words[i], word(from, to, i), what, count);
}

static void expect_sums(const int64_t *words, int count, int to, const char *what)
{
	for (int i = 0; i < count; i++) {
		int64_t sum = 0;

		for (int from = 0; from < ranks; from++)
			sum += word(from, to, i);
		expect(words[i], sum, what, count);
	}
}

/* Both buffers have `count` words for each rank. */
static void check_collectives(int64_t *out, int64_t *in, int count)
{
	for (int root = 0; root < ranks; root++) {
		fill(in, count, rank, 0);
		MPI_Bcast(in, count, MPI_INT64_T, root, MPI_COMM_WORLD);
		expect_words(in, count, root, 0, "a broadcast");
	}
	for (int to = 0; to < ranks; to++)
		fill(part(out, to, count), count, rank, to);
	MPI_Alltoall(out, count, MPI_INT64_T, in, count, MPI_INT64_T, MPI_COMM_WORLD);
	for (int from = 0; from < ranks; from++)
		expect_words(part(in, from, count), count, from, rank, "an alltoall");
	MPI_Allreduce(out, in, count, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
	expect_sums(in, count, 0, "an allreduce");
	MPI_Allgather(part(out, 1, count), count, MPI_INT64_T, in, count, MPI_INT64_T,
		      MPI_COMM_WORLD);
	for (int from = 0; from < ranks; from++)
		expect_words(part(in, from, count), count, from, 1, "an allgather");
	MPI_Reduce_scatter_block(out, in, count, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
	expect_sums(in, count, rank, "a reduce-scatter");
}

static void check_transfers(MPI_Win window, int64_t *exposed, int64_t *local, int count)
{
	const int next = (rank + 1) % ranks, previous = (rank + ranks - 1) % ranks;

	fill(local, count, rank, next);
	MPI_Win_fence(0, window);
	MPI_Put(local, count, MPI_INT64_T, next, 0, count, MPI_INT64_T, window);
	MPI_Win_fence(0, window);
	expect_words(exposed, count, previous, rank, "a put");
	MPI_Get(local, count, MPI_INT64_T, previous, 0, count, MPI_INT64_T, window);
	MPI_Win_fence(0, window);
	expect_words(local, count, (previous + ranks - 1) % ranks, previous, "a get");

	memset(exposed, 0, (size_t)count * sizeof(*exposed));
	fill(local, count, rank, 0);
	MPI_Win_fence(0, window);
	for (int to = 0; to < ranks; to++)
		MPI_Accumulate(local, count, MPI_INT64_T, to, 0, count, MPI_INT64_T, MPI_SUM,
			       window);
	MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
	expect_sums(exposed, count, 0, "an accumulate");
}

/* Every rank draws tickets from rank 0, and then all try to claim one word of rank 1. */
static void check_atomics(MPI_Win window, int64_t *exposed)
{
	enum { DRAWS = 10 };
	const int64_t one = 1, unclaimed = 0, claim = rank + 1, tickets = (int64_t)ranks * DRAWS;
	int64_t seen, mine[2] = { 0, 0 }, all[2];

	MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, window);
	exposed[0] = 0;
	MPI_Win_unlock(rank, window);
	MPI_Barrier(MPI_COMM_WORLD);
	MPI_Win_lock_all(0, window);
	for (int i = 0; i < DRAWS; i++) {
		MPI_Fetch_and_op(&one, &seen, MPI_INT64_T, 0, 0, MPI_SUM, window);
		MPI_Win_flush(0, window);
		mine[0] += seen;
	}
	MPI_Compare_and_swap(&claim, &unclaimed, &seen, MPI_INT64_T, 1, 0, window);
	MPI_Win_unlock_all(window);
	mine[1] = seen == unclaimed;
	MPI_Allreduce(mine, all, 2, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
	expect(all[0], tickets * (tickets - 1) / 2, "the sum of fetch-and-adds", 1);
	expect(all[1], 1, "the number of winning compare-and-swaps", 1);
}

static void check_one_sided(int64_t *local, int64_t *exposed, int count)
{
	MPI_Win window;

	MPI_Win_create(exposed, (MPI_Aint)count * (MPI_Aint)sizeof(*exposed), sizeof(*exposed),
		       MPI_INFO_NULL, MPI_COMM_WORLD, &window);
	check_transfers(window, exposed, local, count);
	check_atomics(window, exposed);
	MPI_Win_free(&window);
}

static void at_each_size(void (*check)(int64_t *, int64_t *, int), const char *name)
{
	for (size_t i = 0; i < sizeof(sizes) / sizeof(*sizes); i++) {
		int64_t *words = calloc(2 * (size_t)ranks * (size_t)sizes[i], sizeof(*words));

		if (!words)
			abort();
		check(words, part(words, ranks, sizes[i]), sizes[i]);
		free(words);
	}
	MPI_Barrier(MPI_COMM_WORLD);
	if (rank == 0)
		printf("%s: correct on %d ranks\n", name, ranks);
}

static double time_allreduces(int count)
{
	double start = MPI_Wtime();

	for (int i = 0; i < count; i++) {
		int64_t mine = word(rank, 0, 0), sum;

		MPI_Allreduce(&mine, &sum, 1, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
		expect_sums(&sum, 1, 0, "an allreduce");
	}
	return (MPI_Wtime() - start) / count;
}

static void print_allreduce_time(void)
{
	enum { WARM_UP = 50, TIMED = 1000 };

	time_allreduces(WARM_UP);

	double mean = time_allreduces(TIMED);

	if (rank == 0)
		printf("allreduce of 8 bytes on %d ranks: %.1f us\n", ranks, mean * 1e6);
}

int main(int argc, char **argv)
{
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	for (int i = 1; i < argc; i++) {
		if (ranks > 1 && strcmp(argv[i], "collectives") == 0) {
			at_each_size(check_collectives, argv[i]);
		} else if (ranks > 1 && strcmp(argv[i], "one-sided") == 0) {
			at_each_size(check_one_sided, argv[i]);
		} else if (strcmp(argv[i], "time-allreduce") == 0) {
			print_allreduce_time();
		} else {
			fprintf(stderr, "'%s' is no job for %d ranks\n", argv[i], ranks);
			MPI_Abort(MPI_COMM_WORLD, 2);
		}
	}
	return MPI_Finalize();
}
