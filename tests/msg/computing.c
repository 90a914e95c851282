/* Programs that go a whole minute without a poll, which is twice the default peer_timeout. */
#include "rig/rig.h"

enum { SECONDS = 60, MESSAGES = 2000 };

struct pair {
	struct node *busy, *other;
	struct region region;
	struct receive receives[SECONDS];
	adv_op sends[MESSAGES];
};

/* The busy program makes all its calls before its connection is up. */
static void begin(struct pair *pair, const char *device)
{
	struct node *busy = pair->busy = node_open(ADV_OPTS(ep, .device = device));
	struct node *other = pair->other = node_open(ADV_OPTS(ep, .device = device));

	pair->region = region_make(busy, REGISTERED, LARGE, READ_WRITE);
	node_compute(busy);
	node_dial(busy, node_address(other), NULL);
	for (size_t tag = 0; tag < SECONDS; tag++)
		pair->receives[tag] = receive_message(busy, tag, LARGE);
	for (size_t tag = 0; tag < MESSAGES; tag++)
		pair->sends[tag] = send_message(busy, tag, SMALL);
	other->peer = await_event(other, ADV_EV_PEER_UP).peer;
	expect_sequence(other, 0, MESSAGES);
}

static void use_busy_peer(const struct pair *pair, uint64_t round)
{
	struct node *other = pair->other;
	const struct adv_key *key = &pair->region.key;
	void *copy = buffer_blank(LARGE);

	expect_done(other,
		    send_with(other, SECONDS, LARGE, ADV_OPTS(op, .deadline = adv_now() + ADV_MS)),
		    -ETIMEDOUT);
	expect_done(other, put_bytes(other, key, 0, buffer_patterned(LARGE, round), LARGE), 0);
	expect_done(other, get_bytes(other, key, 0, copy, LARGE), 0);
	assert_pattern(copy, LARGE, round, 0);
	expect_done(other, send_message(other, round, LARGE), 0);
}

static void end(const struct pair *pair)
{
	node_resume(pair->busy);
	for (size_t tag = 0; tag < SECONDS; tag++)
		expect_message(pair->receives[tag], tag, LARGE);
	for_each(send, pair->sends)
		expect_done(pair->busy, *send, 0);
	expect_connected(pair->busy, pair->other);
	assert_int_equal(node_counter(pair->other, "stalls"), 0);
}

MSG_TEST(a_program_that_computes_for_a_minute_loses_nothing_and_holds_up_nobody)
{
	static const char *const devices[] = { "shm", "tcp", "adverb0" };
	static struct pair pairs[ARRAY_SIZE(devices)];

	for (size_t i = 0; i < ARRAY_SIZE(devices); i++)
		begin(&pairs[i], devices[i]);
	for (uint64_t round = 0; round < SECONDS; round++) {
		pause_for(SECOND);
		for_each(pair, pairs)
			use_busy_peer(pair, round);
	}
	for_each(pair, pairs)
		end(pair);
}
