/*
 * An MPI program that checks every byte of its point-to-point messages.
 * Usage: mpi_messages JOB..., where a job is messages, threads, or until=FILE: exchange with all
 * ranks until FILE exists.
 */
#include <mpi.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define expect(condition) ((condition) ? (void)0 : give_up(#condition, __LINE__))

enum { THREADS = 3, SIZES = 7, LARGE = 1100003 };

/* On both sides of the limits of an inject and of a small send. */
static const int sizes[SIZES] = { 0, 8, 1024, 1025, 4000, 70001, LARGE };
static int rank, ranks, next, previous;

static _Noreturn void give_up(const char *condition, int line)
{
	fprintf(stderr, "rank %d, line %d: not so: %s\n", rank, line, condition);
	MPI_Abort(WORLD, 1);
	abort();
}

static uint8_t byte_of(int from, int tag, int i)
{
	return (uint8_t)(((uint32_t)(i + 7919 * from + 104729 * tag) * 2654435761U) >> 24);
}

static uint8_t *room_for(int size)
{
	uint8_t *bytes = calloc((size_t)size + 1, 1);

	expect(bytes);
	return bytes;
}

static uint8_t *message(int tag, int size)
{
	uint8_t *bytes = room_for(size);

	for (int i = 0; i < size; i++)
		bytes[i] = byte_of(rank, tag, i);
	return bytes;
}

static void expect_envelope(MPI_Status *status, int from, int tag, int size)
{
	int count;

	MPI_Get_count(status, MPI_BYTE, &count);
	expect(status->MPI_SOURCE == from && status->MPI_TAG == tag && count == size);
}

/* Frees the bytes. */
static void expect_message(uint8_t *bytes, MPI_Status *status, int from, int tag, int size)
{
	expect_envelope(status, from, tag, size);
	for (int i = 0; i < size; i++)
		expect(bytes[i] == byte_of(from, tag, i));
	expect(bytes[size] == 0);
	free(bytes);
}

static void receive(int from, int tag, int size)
{
	uint8_t *in = room_for(size);
	MPI_Status status;

	MPI_Recv(in, size, MPI_BYTE, from, tag, WORLD, &status);
	expect_message(in, &status, from, tag, size);
}

static void exchange(int distance, int tag, int size)
{
	const int to = (rank + distance) % ranks, from = (rank + ranks - distance) % ranks;
	uint8_t *out = message(tag, size), *in = room_for(size);
	MPI_Status status;

	MPI_Sendrecv(out, size, MPI_BYTE, to, tag, in, size, MPI_BYTE, from, tag, WORLD, &status);
	expect_message(in, &status, from, tag, size);
	free(out);
}

/* MPI does not promise it, but programs count on it, even for their first message. */
static void check_short_sends_are_buffered(void)
{
	uint8_t *out = message(1, 4000);

	MPI_Send(out, 4000, MPI_BYTE, next, 1, WORLD);
	receive(previous, 1, 4000);
	free(out);
}

/* Sends one message of each size to the next rank, with its number as the tag. */
static void while_sending_each_size(void (*take)(int tag))
{
	MPI_Request requests[SIZES];
	uint8_t *out[SIZES];

	for (int tag = 0; tag < SIZES; tag++) {
		out[tag] = message(tag, sizes[tag]);
		MPI_Isend(out[tag], sizes[tag], MPI_BYTE, next, tag, WORLD, &requests[tag]);
	}
	for (int tag = 0; tag < SIZES; tag++)
		take(tag);
	for (int tag = 0; tag < SIZES; tag++) {
		MPI_Wait(&requests[tag], MPI_STATUS_IGNORE);
		free(out[tag]);
	}
	MPI_Barrier(WORLD);
}

static void take_in_reverse(int tag)
{
	receive(previous, SIZES - 1 - tag, sizes[SIZES - 1 - tag]);
}

static void take_with_wildcards(int tag)
{
	uint8_t *in = room_for(LARGE);
	MPI_Status status;

	MPI_Recv(in, LARGE, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
	expect_message(in, &status, previous, tag, sizes[tag]);
}

static void take_after_probe(int tag)
{
	MPI_Status status;
	int found;

	MPI_Iprobe(MPI_ANY_SOURCE, SIZES, WORLD, &found, &status);
	expect(!found);
	MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
	expect_envelope(&status, previous, tag, sizes[tag]);
	receive(previous, tag, sizes[tag]);
}

static void take_after_matched_probe(int tag)
{
	uint8_t *in = room_for(sizes[tag]);
	MPI_Message matched;
	MPI_Status status;
	int found;

	MPI_Mprobe(previous, MPI_ANY_TAG, WORLD, &matched, &status);
	expect_envelope(&status, previous, tag, sizes[tag]);
	MPI_Iprobe(previous, tag, WORLD, &found, &status);
	expect(!found);
	MPI_Mrecv(in, sizes[tag], MPI_BYTE, &matched, &status);
	expect_message(in, &status, previous, tag, sizes[tag]);
}

static void take_truncated(int tag)
{
	const int room = sizes[tag] / 2;
	uint8_t *in = room_for(room);
	int kind;

	MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
	MPI_Error_class(MPI_Recv(in, room, MPI_BYTE, previous, tag, WORLD, MPI_STATUS_IGNORE),
			&kind);
	MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
	expect(kind == (sizes[tag] > 0 ? MPI_ERR_TRUNCATE : MPI_SUCCESS) && in[room] == 0);
	free(in);
}

static void check_synchronous_send(int size)
{
	uint8_t *out = message(2, size);
	MPI_Request request;
	int done;

	MPI_Issend(out, size, MPI_BYTE, next, 2, WORLD, &request);
	MPI_Probe(previous, 2, WORLD, MPI_STATUS_IGNORE);
	MPI_Barrier(WORLD);
	MPI_Test(&request, &done, MPI_STATUS_IGNORE);
	MPI_Barrier(WORLD);
	receive(previous, 2, size);
	MPI_Wait(&request, MPI_STATUS_IGNORE);
	expect(!done);
	free(out);
}

static void check_cancel(void)
{
	uint8_t *in = room_for(8);
	MPI_Request request;
	MPI_Status status;
	int cancelled;

	MPI_Irecv(in, 8, MPI_BYTE, previous, 3, WORLD, &request);
	MPI_Cancel(&request);
	MPI_Wait(&request, &status);
	MPI_Test_cancelled(&status, &cancelled);
	expect(cancelled);
	MPI_Barrier(WORLD);
	exchange(1, 3, 8);
	free(in);
}

static void exchange_with_all(int round)
{
	for (int distance = 0; distance < ranks; distance++)
		exchange(distance, round % 30000, sizes[round % SIZES]);
}

static void check_messages(void)
{
	check_short_sends_are_buffered();
	for (int round = 0; round < SIZES; round++)
		exchange_with_all(round);
	MPI_Barrier(WORLD);
	while_sending_each_size(take_in_reverse);
	while_sending_each_size(take_with_wildcards);
	while_sending_each_size(take_after_probe);
	while_sending_each_size(take_after_matched_probe);
	while_sending_each_size(take_truncated);
	check_synchronous_send(8);
	check_synchronous_send(70001);
	check_cancel();
}

static void *exchange_in_thread(void *tag)
{
	for (int round = 0; round < 3 * SIZES; round++)
		exchange(1, *(int *)tag, sizes[round % SIZES]);
	return NULL;
}

static void check_threads(void)
{
	pthread_t threads[THREADS];
	int tags[THREADS];

	for (int i = 0; i < THREADS; i++) {
		tags[i] = 100 + i;
		expect(pthread_create(&threads[i], NULL, exchange_in_thread, &tags[i]) == 0);
	}
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
}

static void exchange_until(const char *path)
{
	for (int ends = 0, cycle = 0; !ends; cycle++) {
		for (int i = 0; i < SIZES; i++)
			exchange_with_all(cycle * SIZES + i);
		if (rank == 0 && printf("cycle %d\n", cycle) > 0)
			fflush(stdout);
		ends = access(path, F_OK) == 0;
		MPI_Bcast(&ends, 1, MPI_INT, 0, WORLD);
	}
}

int main(int argc, char **argv)
{
	int level = MPI_THREAD_SINGLE, given;

	for (int i = 1; i < argc; i++) {
		if (strcmp(argv[i], "threads") == 0)
			level = MPI_THREAD_MULTIPLE;
	}
	MPI_Init_thread(&argc, &argv, level, &given);
	MPI_Comm_rank(WORLD, &rank);
	MPI_Comm_size(WORLD, &ranks);
	expect(given >= level);
	next = (rank + 1) % ranks;
	previous = (rank + ranks - 1) % ranks;
	for (int i = 1; i < argc; i++) {
		if (strcmp(argv[i], "messages") == 0)
			check_messages();
		else if (strcmp(argv[i], "threads") == 0)
			check_threads();
		else if (strncmp(argv[i], "until=", strlen("until=")) == 0)
			exchange_until(argv[i] + strlen("until="));
		else
			give_up("the job is known", __LINE__);
		MPI_Barrier(WORLD);
		if (rank == 0)
			printf("%s: correct on %d ranks\n", argv[i], ranks);
	}
	return MPI_Finalize();
}
