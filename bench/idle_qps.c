/*
 * Latency of 8-byte RC sends on the built-in device, with other QPs on the same CQ. Each of those
 * is connected, has carried a message both ways and has a receive posted.
 */
#include "pair.h"
#include "rc.h"
#include "util/clock.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>

enum {
	IDLE_MAX = 10000,
	SIGNAL_EVERY = 16,
	SEND_DEPTH = 2 * SIGNAL_EVERY,
	RECEIVE_DEPTH = 2,
	WARM_UP_ROUNDS = 100000,
	ROUNDS = 500000,
};

static struct pair pair;

static struct ibv_qp *connect_qp(const struct side *side)
{
	struct ibv_qp *qp = side_create_qp(side, SEND_DEPTH, RECEIVE_DEPTH);
	uint32_t remote_number;

	pair_exchange(&pair, &qp->qp_num, &remote_number, sizeof(remote_number));
	side_connect_qp(side, qp, remote_number);
	for (unsigned i = 0; i < RECEIVE_DEPTH; i++)
		post_receive(side, qp);
	pair_meet(&pair);
	return qp;
}

static void ping_pong(const struct side *side, struct ibv_qp *qp, unsigned rounds)
{
	for (unsigned i = 1; i <= rounds; i++) {
		if (pair.leads)
			post_send(side, qp, i % SIGNAL_EVERY == 0);
		await_completions(side, IBV_WC_RECV, 1);
		if (!pair.leads)
			post_send(side, qp, i % SIGNAL_EVERY == 0);
		post_receive(side, qp);
	}
}

int main(int argc, char **argv)
{
	static struct side side;

	if (argc != 4)
		errx(EXIT_FAILURE, "usage: idle_qps CPU CPU IDLE_QPS");

	unsigned idle_count = number_argument(argv[3], IDLE_MAX);

	pair = pair_start(argv + 1);
	side_open(&side, open_built_in_device(), (idle_count + 1) * RECEIVE_DEPTH + SEND_DEPTH);
	for (unsigned i = 0; i < idle_count; i++)
		ping_pong(&side, connect_qp(&side), 1);

	struct ibv_qp *busy = connect_qp(&side);

	ping_pong(&side, busy, WARM_UP_ROUNDS);

	int64_t start = clock_now();

	ping_pong(&side, busy, ROUNDS);

	double microseconds = (double)(clock_now() - start) / MICROSECOND;

	pair_finish(&pair);
	printf("{\"latency_us\": %f}\n", microseconds / ROUNDS / 2);
	return EXIT_SUCCESS;
}
