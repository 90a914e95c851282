/* What share of a network bulk transfers get, in virtual time. */
#include "roce/rig/network.h"

#include <stdio.h>

enum { SENDERS = 8, MESSAGES_IN_FLIGHT = 4, RATE = 2500 };

/* A socket's buffer under the kernel's default limit, and under a raised one. */
enum { STOCK_QUEUE = 416 * KIB, ROOMY_QUEUE = 8 * MIB };

struct trial {
	uint8_t opcode;
	uint32_t mtu, queue_size;
	bool cuts_bursts;
	uint32_t senders;
	unsigned loss;
	int64_t latency, jitter; /* beyond a short wire's; jitter reorders packets */
	uint32_t marking_queue;
};

/* As shares of what the receiver could take. */
struct goodput {
	double total, least;
	uint64_t retransmits;
};

static struct transfer {
	struct qp *requester;
	uint8_t opcode;
	uint32_t key;
	struct timer timer;
} transfers[SENDERS];

static void refill(struct timer *timer)
{
	const struct transfer *transfer = container_of(timer, struct transfer, timer);
	const struct wqe wqe = { .opcode = transfer->opcode,
				 .length = MIB,
				 .remote_address = HOST_IOVA,
				 .rkey = transfer->key };
	struct qp *qp = transfer->requester;

	network_enter(qp->host);
	while (qp->posted - qp->sq.done < MESSAGES_IN_FLIGHT)
		qp_post(qp, &wqe, HOST_IOVA, MIB);
	network_leave(qp->host);
}

static void completed(struct qp *qp, const struct wqe *wqe)
{
	struct transfer *transfer = qp->owner;

	(void)wqe;
	timer_start(&network.timers, &transfer->timer, network.now, refill);
}

/* The bytes go to host 0, which reads them or has them written. */
static void start(struct transfer *transfer, struct trial trial, uint32_t sender)
{
	static const struct qp_hooks hooks = { .completed = completed };
	const bool reads = trial.opcode == IBV_WR_RDMA_READ;
	struct qp *qps[2];

	network_connect(
		sender, 0,
		(struct qp_options){ .transport = IBV_QPT_RC, .mtu = trial.mtu, .read_depth = 16 },
		qps);
	*transfer = (struct transfer){ .requester = qps[reads],
				       .opcode = trial.opcode,
				       .key = qps[!reads]->host->key };
	qps[reads]->hooks = &hooks;
	qps[reads]->owner = transfer;
	timer_start(&network.timers, &transfer->timer, network.now + sender * MILLISECOND / 4,
		    refill);
}

static struct goodput measure(struct trial trial)
{
	const int64_t span = (trial.cuts_bursts && trial.senders == 1 ? 30 : 80) * MILLISECOND +
			     200 * trial.latency;
	struct goodput goodput = { .least = 1 };

	network.prng = (struct prng){ 1 }; /* the figures are held to fixed bounds */
	network_open(
		(struct network_options){ .weather = { .loss = trial.loss,
						       .latency = 10 * MICROSECOND + trial.latency,
						       .detours = trial.jitter ? 1000 : 0,
						       .longest_detour = trial.jitter,
						       .marking_queue = trial.marking_queue,
						       .cuts_bursts = trial.cuts_bursts,
						       .bytes_per_microsecond = RATE,
						       .queue_size = trial.queue_size },
					  .hosts = trial.senders + 1,
					  .window_limit = min_u32(trial.queue_size / 4 * 3, MIB),
					  .segments = true });
	for (uint32_t i = 0; i < trial.senders; i++)
		start(&transfers[i], trial, i + 1);
	for (const int64_t end = network.now + span; network.now < end;)
		assert_true(network_step());
	for (uint32_t i = 0; i < trial.senders; i++) {
		const struct qp *qp = transfers[i].requester;
		const double share = (double)qp->sq.roce->sending.oldest * trial.mtu / RATE /
				     ((double)span / MICROSECOND);

		assert_false(qp->failed);
		goodput.total += share;
		goodput.retransmits += core_retransmits(&qp->sq);
		goodput.least = share < goodput.least ? share : goodput.least;
	}
	network_close();
	return goodput;
}

/* Compares every kind of transfer with one sender's on a network that loses nothing. */
static void compare(uint32_t senders, unsigned loss, double (*least_ratio)(struct trial trial))
{
	bool good = true;

	for (unsigned kind = 0; kind < 16; kind++) {
		struct trial trial = { .opcode = kind & 8 ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE,
				       .cuts_bursts = kind & 4,
				       .mtu = kind & 2 ? 1024 : 4096,
				       .queue_size = kind & 1 ? ROOMY_QUEUE : STOCK_QUEUE,
				       .senders = 1 };
		const double alone = measure(trial).total;

		trial.senders = senders;
		trial.loss = loss;

		const struct goodput goodput = measure(trial);
		const double ratio = goodput.total / alone;
		const double fairness = goodput.least * senders / goodput.total;

		printf("%-5s in %-7s of MTU %u, queue %4u KiB: %.2f of %.2f; least share %.2f\n",
		       kind & 8 ? "read" : "write", trial.cuts_bursts ? "packets" : "bursts",
		       trial.mtu, trial.queue_size / KIB, ratio, alone, fairness);
		good &= alone > 0.75 && ratio >= least_ratio(trial) && fairness > 0.4;
	}
	assert_true(good);
}

/* At the smaller MTU, a packet is lost about once in each window. */
static double least_with_loss(struct trial trial)
{
	return trial.cuts_bursts && trial.mtu < 4096 ? 0.35 : 0.55;
}

/* Eight senders' bursts do not fit the stock queue together. */
static double least_with_rivals(struct trial trial)
{
	return trial.queue_size == STOCK_QUEUE ? 0.5 : 0.9;
}

TEST(one_percent_of_loss_each_way_leaves_much_of_the_goodput)
{
	compare(1, 10, least_with_loss);
}

TEST(eight_senders_share_one_queue_and_keep_it_useful)
{
	compare(SENDERS, 0, least_with_rivals);
}

TEST(reordering_leaves_most_of_the_goodput)
{
	static const int64_t ways[][2] = { { 0, 100 * MICROSECOND },
					   { 5 * MILLISECOND, 100 * MICROSECOND },
					   { 5 * MILLISECOND, 2 * MILLISECOND } };
	bool good = true;

	for (size_t i = 0; i < 2 * ARRAY_SIZE(ways); i++) {
		struct trial trial = { .opcode = i % 2 ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE,
				       .cuts_bursts = true,
				       .mtu = 1024,
				       .queue_size = ROOMY_QUEUE,
				       .senders = 1,
				       .latency = ways[i / 2][0] + ways[i / 2][1] };
		const double in_order = measure(trial).total;

		trial.latency = ways[i / 2][0];
		trial.jitter = ways[i / 2][1];

		const double ratio = measure(trial).total / in_order;

		printf("%-5s with %4d us and up to %4d more: %.2f\n", i % 2 ? "read" : "write",
		       (int)(trial.latency / MICROSECOND), (int)(trial.jitter / MICROSECOND),
		       ratio);
		good &= ratio > 0.4;
	}
	assert_true(good);
}

TEST(senders_that_are_told_of_congestion_slow_down_before_the_queue_is_full)
{
	struct trial trial = {
		.opcode = IBV_WR_RDMA_WRITE, .mtu = 4096, .queue_size = 2 * MIB, .senders = SENDERS
	};

	assert_true(measure(trial).retransmits > 0);
	trial.marking_queue = 512 * KIB;

	const struct goodput goodput = measure(trial);

	printf("%.2f, with %d packets sent again\n", goodput.total, (int)goodput.retransmits);
	assert_true(goodput.total > 0.75);
	assert_int_equal(goodput.retransmits, 0);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(one_percent_of_loss_each_way_leaves_much_of_the_goodput),
		cmocka_unit_test(eight_senders_share_one_queue_and_keep_it_useful),
		cmocka_unit_test(reordering_leaves_most_of_the_goodput),
		cmocka_unit_test(
			senders_that_are_told_of_congestion_slow_down_before_the_queue_is_full),
	};

	return run_test_program(argc, argv, tests);
}
