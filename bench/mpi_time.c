/* Times an MPI ping-pong, allreduce or alltoall. Rank 0 prints microseconds for each, as JSON. */
#include <err.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int rank, ranks, size;
static char *out, *in;

/* Two of these make a round trip. */
static void ping_or_pong(int turn)
{
	if (turn % 2 == rank)
		MPI_Send(out, size, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD);
	else
		MPI_Recv(in, size, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

/* Each side sends on what it has received, so no line of the message is in the wrong cache yet. */
static void echo(int turn)
{
	out = in;
	ping_or_pong(turn);
}

static void allreduce(__attribute__((unused)) int turn)
{
	MPI_Allreduce(out, in, size / 8, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
}

static void alltoall(__attribute__((unused)) int turn)
{
	MPI_Alltoall(out, size, MPI_BYTE, in, size, MPI_BYTE, MPI_COMM_WORLD);
}

static const struct {
	const char *name;
	void (*step)(int turn);
} tests[] = { { "pingpong", ping_or_pong },
	      { "echo", echo },
	      { "allreduce", allreduce },
	      { "alltoall", alltoall } };

static char *make_buffer(void)
{
	const size_t length = (size_t)size * (size_t)ranks;
	void *buffer;

	if (posix_memalign(&buffer, 4096, length))
		errx(EXIT_FAILURE, "no memory for %zu bytes", length);
	return memset(buffer, 1, length);
}

static double time_steps(void (*step)(int), int count)
{
	MPI_Barrier(MPI_COMM_WORLD);

	const double start = MPI_Wtime();

	for (int turn = 0; turn < count; turn++)
		step(turn);
	MPI_Barrier(MPI_COMM_WORLD);
	return (MPI_Wtime() - start) / count;
}

int main(int argc, char **argv)
{
	void (*step)(int) = NULL;

	for (size_t i = 0; argc == 4 && i < sizeof(tests) / sizeof(*tests); i++) {
		if (strcmp(argv[1], tests[i].name) == 0)
			step = tests[i].step;
	}
	if (!step)
		errx(EXIT_FAILURE, "usage: mpi_time pingpong|echo|allreduce|alltoall SIZE STEPS");

	const int steps = (int)strtol(argv[3], NULL, 10);

	size = (int)strtol(argv[2], NULL, 10);
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	out = make_buffer();
	in = make_buffer();
	time_steps(step, steps / 5 + 2);

	const double seconds = time_steps(step, steps);

	if (rank == 0)
		printf("{\"latency_us\": %f}\n", seconds * 1e6);
	return MPI_Finalize();
}
