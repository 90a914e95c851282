/* The transport against a scripted peer, for what other implementations do and ours does not. */
#include "link/common/settings.h"
#include "link/roce/core/icrc.h"
#include "roce/rig/host.h"
#include "support/prng.h"
#include "util/bytes.h"

enum { MTU = 1024, LONG_READ = 4096 /* packets */, PEER_PORT = 49152 };

static struct shard host;
static struct qp *qp;
static uint8_t memory[LONG_READ * MTU];

/* What the peer has been sent. */
static struct {
	uint32_t packets, next_psn;
	struct packet last;
} seen;

static void look_at(const uint8_t *bytes, uint32_t size)
{
	struct packet *packet = &seen.last;

	assert_int_equal(packet_decode(bytes, size, packet), PACKET_GOOD);
	seen.packets++;
	if (packet->operation == OP_ACKNOWLEDGE)
		return;
	assert_int_equal(packet->psn, seen.next_psn++);
	assert_int_equal(get_be32(packet->payload), packet->psn);
}

static void take_batch(struct batch *batch)
{
	for (uint32_t i = 0; i < batch->count; i++)
		look_at(batch->bytes + batch->bursts[i].start, batch->bursts[i].size);
}

static int set_up(__attribute__((unused)) void **state)
{
	for (uint32_t i = 0; i < LONG_READ; i++)
		put_be32(memory + (size_t)i * MTU, i);
	seen.packets = seen.next_psn = 0;
	host_open(&host, (struct host_options){ .window_limit = MIB,
						.memory = memory,
						.memory_size = sizeof(memory),
						.send = take_batch });
	host.core.now = SECOND;
	qp = host_connect(&host, (struct qp_options){ .transport = IBV_QPT_RC,
						      .peer = host_address(1, false),
						      .peer_qpn = host_qpn(1, 0),
						      .mtu = MTU });
	return 0;
}

static int tear_down(__attribute__((unused)) void **state)
{
	host_close(&host);
	return 0;
}

static struct ip_info peer_ends(uint16_t id)
{
	return (struct ip_info){ host_address(1, false), host.address, .source_port = PEER_PORT,
				 .port = ROCE_UDP_PORT, .ipv4_id = id };
}

static void hear_bytes(uint8_t *bytes, uint32_t size)
{
	struct ip_info ip = peer_ends(0);

	icrc_seal(&ip, bytes, size);
	assert_null(core_receive(&host.core, &ip, bytes, size));
	core_send_all(&host.core);
}

static void hear(struct packet packet)
{
	uint8_t bytes[PACKET_MAX];

	packet.qpn = qp->sq.qpn;
	packet.key = host.key;
	memset(packet_encode(&packet, bytes), 0xee, packet.length);
	hear_bytes(bytes, packet_size(&packet));
}

static void hear_read_from(uint32_t psn)
{
	seen.next_psn = psn;
	hear((struct packet){ .operation = OP_READ_REQUEST,
			      .psn = psn,
			      .address = HOST_IOVA + (uint64_t)psn * MTU,
			      .total = (LONG_READ - psn) * MTU });
}

/* Goes to the next deadline, and returns how far off it was. */
static int64_t tick(void)
{
	const int64_t gap = timers_next(&host.core.timers) - host.core.now;
	const uint32_t before = seen.packets;

	assert_true(gap < SECOND);
	host.core.now += gap;
	timers_run(&host.core.timers, host.core.now);
	core_send_all(&host.core);
	assert_in_range(seen.packets - before, 1, 64);
	return gap;
}

TEST(long_read_is_answered_in_slices_and_later_requests_wait_for_it)
{
	hear_read_from(0);
	hear((struct packet){ .operation = OP_WRITE_ONLY,
			      .psn = LONG_READ,
			      .address = HOST_IOVA + sizeof(memory) - MTU,
			      .total = 8,
			      .length = 8 });
	assert_in_range(seen.packets, 0, 64);
	tick();
	while (seen.next_psn < LONG_READ)
		assert_true(tick() > 0);
	assert_int_equal(seen.last.operation, OP_ACKNOWLEDGE);
	assert_int_equal(seen.last.psn, LONG_READ);
	assert_int_equal(seen.last.syndrome, SYNDROME_ACK);
	assert_int_equal(memory[sizeof(memory) - MTU], 0xee);
}

TEST(repeated_read_replaces_the_answer_and_slows_it)
{
	hear_read_from(0);
	tick();

	const int64_t first_gap = tick();

	hear_read_from(10);
	tick();
	assert_true(tick() > first_gap * 3 / 2);
	while (seen.next_psn < LONG_READ)
		tick();
	assert_int_equal(seen.last.operation, OP_READ_RESPONSE_LAST);
	assert_true(timers_next(&host.core.timers) == NEVER);
}

TEST(long_read_with_a_bad_range_is_refused_whole)
{
	hear((struct packet){
		.operation = OP_READ_REQUEST, .address = HOST_IOVA + 1, .total = sizeof(memory) });
	assert_int_equal(seen.packets, 1);
	assert_int_equal(seen.last.syndrome, SYNDROME_NO_ACCESS);
}

TEST(read_whose_answer_cannot_pass_is_refused)
{
	core_narrowed(&host.core, &qp->sq.roce->ip.destination, MTU, host.core.now);
	hear_read_from(0);
	assert_int_equal(seen.packets, 1);
	assert_int_equal(seen.last.syndrome, SYNDROME_FAULT);
}

TEST(burst_of_congestion_notifications_is_counted_and_halves_the_window_once)
{
	uint8_t bytes[32] = { 0x81, 0, 0xff, 0xff };
	const uint32_t window = qp->sq.roce->path->window;

	put_be32(bytes + 4, 0x40U << 24 | qp->sq.qpn);
	for (int i = 0; i < 3; i++)
		hear_bytes(bytes, sizeof(bytes));
	assert_int_equal(host.core.counters.congestion_notifications, 3);
	assert_int_equal(qp->sq.roce->path->window, window / 2);
	assert_int_equal(seen.packets, 0);
}

static bool passes(uint16_t id, uint32_t damage)
{
	struct ip_info ip = peer_ends(id);
	uint8_t bytes[64] = { 0 };

	icrc_seal(&ip, bytes, sizeof(bytes));
	put_be32(bytes + 32, damage);
	ip.ipv4_id = 0;
	return icrc_accept(&host.core.senders, &ip, bytes, sizeof(bytes));
}

/* A check of 16 bits would pass 15 of these. */
TEST(damage_is_caught_where_a_sender_numbers_packets_as_we_do)
{
	struct prng prng = { 1 };

	for (int id = 0; id < BURST_PACKETS; id++)
		assert_true(passes((uint16_t)id, 0));
	for (int i = 0; i < 1000 * 1000; i++)
		assert_false(passes((uint16_t)(i % BURST_PACKETS),
				    (uint32_t)prng_between(&prng, 1, UINT32_MAX)));
}

TEST(sender_that_counts_its_packets_loses_at_most_one)
{
	static const uint32_t starts[] = { 0, 40, 64, 30000, 65500 };

	for (size_t i = 0; i < ARRAY_SIZE(starts); i++) {
		unsigned lost = 0;

		host.core.senders = (struct icrc_senders){ 0 };
		for (uint32_t id = starts[i]; id < starts[i] + 2 * UINT16_MAX; id++)
			lost += !passes((uint16_t)id, 0);
		assert_int_equal(lost, starts[i] < BURST_PACKETS);
	}
}

#define WITH_HOST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		WITH_HOST(long_read_is_answered_in_slices_and_later_requests_wait_for_it),
		WITH_HOST(repeated_read_replaces_the_answer_and_slows_it),
		WITH_HOST(long_read_with_a_bad_range_is_refused_whole),
		WITH_HOST(read_whose_answer_cannot_pass_is_refused),
		WITH_HOST(burst_of_congestion_notifications_is_counted_and_halves_the_window_once),
		WITH_HOST(damage_is_caught_where_a_sender_numbers_packets_as_we_do),
		WITH_HOST(sender_that_counts_its_packets_loses_at_most_one),
	};

	return run_test_program(argc, argv, tests);
}
