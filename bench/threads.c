/*
 * Threads that each exchange messages between two QPs of their own, on a CQ of their own. They
 * share one context of the built-in device, or have one each.
 */
#include <err.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pair.h"
#include "rc.h"
#include "util/clock.h"
#include "util/compiler.h"

#define MEASURING_TIME (300 * MILLISECOND)

enum { THREADS_MAX = 2, BATCH = 16 };

struct worker {
	_Alignas(2 * CACHE_LINE) struct side side;
	struct ibv_qp *from, *to;
	const char *cpu;
	pthread_t thread;
	double rate;
};

static void *work(void *argument)
{
	struct worker *worker = argument;
	const int64_t start = clock_now();
	uint64_t messages = 0;

	move_to_cpu(worker->cpu);
	for (; clock_now() - start < MEASURING_TIME; messages += BATCH) {
		for (unsigned i = 1; i <= BATCH; i++) {
			post_receive(&worker->side, worker->to);
			post_send(&worker->side, worker->from, i == BATCH);
		}
		await_completions(&worker->side, IBV_WC_SEND, 1);
	}
	worker->rate = (double)messages * SECOND / (double)(clock_now() - start);
	return NULL;
}

static void prepare(struct worker *worker, struct ibv_context *context)
{
	struct side *side = &worker->side;

	side_open(side, context, 2 * BATCH);
	worker->from = side_create_qp(side, BATCH, BATCH);
	worker->to = side_create_qp(side, BATCH, BATCH);
	side_connect_qp(side, worker->from, worker->to->qp_num);
	side_connect_qp(side, worker->to, worker->from->qp_num);
}

int main(int argc, char **argv)
{
	static struct worker workers[THREADS_MAX];
	struct ibv_context *context = NULL;
	double rate = 0;

	if (argc != 5)
		errx(EXIT_FAILURE, "usage: threads CPU CPU THREADS shared|separate");
	const unsigned count = number_argument(argv[3], THREADS_MAX);

	for (unsigned i = 0; i < count; i++) {
		if (!context || strcmp(argv[4], "shared") != 0)
			context = open_built_in_device();
		prepare(&workers[i], context);
		workers[i].cpu = argv[1 + i];
	}
	for (unsigned i = 0; i < count; i++)
		if (pthread_create(&workers[i].thread, NULL, work, &workers[i]))
			errx(EXIT_FAILURE, "cannot start a thread");
	for (unsigned i = 0; i < count; i++) {
		pthread_join(workers[i].thread, NULL);
		rate += workers[i].rate;
	}
	printf("{\"messages_per_second\": %f}\n", rate);
	return EXIT_SUCCESS;
}
