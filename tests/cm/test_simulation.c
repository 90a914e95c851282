/* Two exchanges on a simulated clock, and a network that loses, repeats, delays and corrupts. */
#include "cm/core/exchange.h"
#include "support/harness.h"
#include "support/prng.h"
#include "util/number.h"

#include <string.h>

enum { CALLS = 8, OWNERS_MAX = 512, PACKETS_MAX = 8192, WORLDS = 400, TAG_AT = 50 };

#define RETRY_INTERVAL cm_duration(CM_TIMEOUT_DEFAULT)
#define SERVICE UINT64_C(0x8123456789abcdef)

struct weather {
	unsigned loss, repeats, corruption; /* per cent */
	int64_t longest_delay;
	bool fickle; /* owners do anything at any time */
	bool distant;
};

/* Whoever holds a connection. A call's number is its tag, which travels as private data. */
struct owner {
	struct cm_connection *connection;
	uint8_t tag;
	bool passive, datagram;
	unsigned reports; /* a bit for each */
	uint16_t reason;
	int64_t reported_at;
	struct timer turn;
};

struct node {
	struct cm_exchange exchange;
	struct cm_peer other;
	unsigned sent;
};

struct packet {
	struct timer arrival;
	struct node *to;
	uint8_t mad[CM_MAD_SIZE];
};

static struct world {
	struct weather weather;
	int64_t now;
	struct timers timers;
	struct node nodes[2];
	struct owner owners[OWNERS_MAX];
	unsigned owner_count, packet_count;
	void (*behave)(struct timer *turn);
} world;
static struct packet packets[PACKETS_MAX];
static struct prng prng;

static bool chance(unsigned per_cent)
{
	return prng_below(&prng, 100) < per_cent;
}

static int64_t soon(int64_t longest)
{
	return world.now + (int64_t)prng_below(&prng, (uint64_t)longest + 1);
}

static bool heard(const struct owner *owner, enum cm_report report)
{
	return owner->reports & 1U << report;
}

static void arrive(struct timer *timer)
{
	struct packet *packet = container_of(timer, struct packet, arrival);

	cm_receive(&packet->to->exchange, &packet->to->other, packet->mad, CM_MAD_SIZE, world.now);
}

static void transmit(struct cm_peer *peer, const uint8_t mad[CM_MAD_SIZE])
{
	struct node *from = container_of(peer, struct node, other);

	from->sent++;
	do {
		if (chance(world.weather.loss))
			continue;
		require(world.packet_count < PACKETS_MAX, "the nodes never stop talking");

		struct packet *packet = &packets[world.packet_count++];

		*packet = (struct packet){ .to = &world.nodes[from == world.nodes] };
		memcpy(packet->mad, mad, CM_MAD_SIZE);
		if (chance(world.weather.corruption))
			packet->mad[prng_between(&prng, 16, 80)] = (uint8_t)prng_next(&prng);
		timer_start(&world.timers, &packet->arrival, soon(world.weather.longest_delay),
			    arrive);
	} while (chance(world.weather.repeats));
}

static void take_turn(struct owner *owner)
{
	if (world.behave)
		timer_start(&world.timers, &owner->turn, soon(2 * RETRY_INTERVAL), world.behave);
}

static struct owner *new_owner(struct owner owner)
{
	require(world.owner_count < OWNERS_MAX, "there is no end of requests");
	world.owners[world.owner_count] = owner;
	take_turn(&world.owners[world.owner_count]);
	return &world.owners[world.owner_count++];
}

static struct cm_message content_of(const struct owner *owner)
{
	return (struct cm_message){ .service_id = SERVICE,
				    .terms.qpn = (owner->passive ? 0x200U : 0x100U) + owner->tag,
				    .path = { .mtu = IBV_MTU_1024, .ack_timeout = 17 },
				    .private_data[TAG_AT] = owner->tag };
}

static enum cm_admission admit(struct cm_connection *connection, const struct cm_message *request)
{
	if (request->service_id != SERVICE)
		return CM_REFUSE_NO_LISTENER;
	if (world.weather.fickle && chance(20))
		return chance(50) ? CM_ADMIT_LATER : CM_REFUSE;
	connection->owner = new_owner((struct owner){ .connection = connection,
						      .tag = request->private_data[TAG_AT],
						      .passive = true,
						      .datagram = request->type == CM_SIDR_REQ });
	return CM_ADMIT;
}

static void report(void *holder, enum cm_report what, const struct cm_message *cause)
{
	const unsigned last = 1U << CM_REPORT_REJECTED | 1U << CM_REPORT_UNREACHABLE |
			      1U << CM_REPORT_TIMEWAIT_EXIT | 1U << CM_REPORT_LOOKED_UP;
	const unsigned down =
		1U << CM_REPORT_DISCONNECTED | 1U << CM_REPORT_DISCONNECTED_UNANSWERED;
	struct owner *owner = holder;

	require(owner->connection, "report %d came after the release", what);
	require(!heard(owner, what) && !(owner->reports & last), "report %d came after %#x", what,
		owner->reports);
	assert_int_equal(what == CM_REPORT_TIMEWAIT_EXIT, (owner->reports & down) != 0);
	if (cause->type == CM_REP && !world.weather.corruption) {
		assert_int_equal(cause->private_data[TAG_AT], owner->tag);
		assert_int_equal(owner->connection->theirs.qpn, 0x200 + owner->tag);
	}
	owner->reports |= 1U << what;
	owner->reason = cause->reason;
	owner->reported_at = world.now;
}

static void idle(struct cm_peer *peer)
{
	assert_true(list_empty(&peer->connections));
}

static bool act(struct owner *owner, enum cm_input input)
{
	struct cm_message content = content_of(owner);

	return cm_act(owner->connection, input, &content, world.now);
}

static void release(struct owner *owner)
{
	if (owner->connection)
		cm_release(owner->connection, world.now);
	owner->connection = NULL;
}

static void connect_only(struct timer *turn)
{
	struct owner *owner = container_of(turn, struct owner, turn);

	if (!act(owner, owner->passive ? CM_DO_ACCEPT : CM_DO_CONFIRM) &&
	    owner->connection->state == CM_REQ_SENT)
		take_turn(owner);
}

static void disconnect(struct timer *turn)
{
	act(container_of(turn, struct owner, turn), CM_DO_DISCONNECT);
}

static void do_anything(struct timer *turn)
{
	static const enum cm_input inputs[] = { CM_DO_ACCEPT, CM_DO_CONFIRM, CM_DO_NOTIFY,
						CM_DO_DISCONNECT };
	struct owner *owner = container_of(turn, struct owner, turn);

	if (chance(3)) {
		release(owner);
		return;
	}
	act(owner, chance(2) ? CM_DO_REJECT : inputs[prng_below(&prng, ARRAY_SIZE(inputs))]);
	take_turn(owner);
}

static void begin(struct weather weather, void (*behave)(struct timer *turn))
{
	static const struct cm_hooks hooks = { transmit, admit, report, idle, NULL };

	world = (struct world){ .weather = weather, .behave = behave };
	/* Both start with the same numbers, and these wrap. */
	for (int i = 0; i < 2; i++) {
		cm_exchange_init(&world.nodes[i].exchange, &hooks, 1, CM_TIMEOUT_DEFAULT,
				 UINT32_MAX - 3);
		world.nodes[i].other.distant = weather.distant;
	}
}

static struct owner *call(struct node *from, uint8_t tag, bool datagram)
{
	struct owner *owner = new_owner((struct owner){ .tag = tag, .datagram = datagram });

	owner->connection = cm_open(&from->exchange, &from->other, owner);
	assert_true(act(owner, datagram ? CM_DO_LOOK_UP : CM_DO_CONNECT));
	return owner;
}

static void run_until(int64_t end)
{
	for (;;) {
		timers_run(&world.timers, world.now);

		int64_t next = min_i64(cm_advance(&world.nodes[0].exchange, world.now),
				       cm_advance(&world.nodes[1].exchange, world.now));

		next = min_i64(next, timers_next(&world.timers));
		if (next >= end)
			return;
		world.now = next;
	}
}

static void finish(void)
{
	world.behave = NULL;
	for (unsigned i = 0; i < world.owner_count; i++) {
		release(&world.owners[i]);
		run_until(NEVER);
	}
	for (int i = 0; i < 2; i++) {
		assert_true(list_empty(&world.nodes[i].exchange.connections));
		assert_null(world.nodes[i].exchange.by_local_id.root);
		assert_null(world.nodes[i].other.requests.root);
		assert_null(world.nodes[i].other.established.root);
		assert_int_equal(world.nodes[i].exchange.half_open, 0);
		assert_int_equal(world.nodes[i].exchange.answered_count, 0);
	}
}

TEST(every_call_connects_once_and_disconnects_through_bad_weather)
{
	for (int round = 0; round < WORLDS; round++) {
		begin((struct weather){ .loss = 10,
					.repeats = 30,
					.longest_delay = RETRY_INTERVAL,
					.distant = round % 2 },
		      connect_only);
		for (unsigned tag = 0; tag < CALLS; tag++)
			call(&world.nodes[tag % 2], (uint8_t)tag, false);
		run_until(NEVER);
		assert_int_equal(world.owner_count, 2 * CALLS);
		for (unsigned i = 0; i < world.owner_count; i++) {
			struct owner *owner = &world.owners[i];

			assert_int_equal(owner->connection->state, CM_ESTABLISHED);
			timer_start(&world.timers, &owner->turn, soon(RETRY_INTERVAL), disconnect);
		}
		run_until(NEVER);
		for (unsigned i = 0; i < world.owner_count; i++) {
			assert_true(heard(&world.owners[i], CM_REPORT_DISCONNECTED));
			assert_true(heard(&world.owners[i], CM_REPORT_TIMEWAIT_EXIT));
		}
		finish();
	}
}

TEST(every_look_up_is_answered_through_bad_weather)
{
	for (int round = 0; round < WORLDS; round++) {
		begin((struct weather){ .loss = 10,
					.repeats = 30,
					.longest_delay = SECOND,
					.distant = round % 2 },
		      connect_only);

		struct owner *owner = call(&world.nodes[0], 1, true);

		run_until(NEVER);
		assert_int_equal(owner->reports, 1U << CM_REPORT_LOOKED_UP);
		assert_int_equal(owner->reason, CM_SIDR_FOUND);
		finish();
	}
}

/* The hooks check the order of reports, and finish() that nothing is left. */
TEST(fickle_owners_and_damaged_messages_leave_nothing_behind)
{
	unsigned seen = 0;

	for (int round = 0; round < 4 * WORLDS; round++) {
		begin((struct weather){ .loss = (unsigned)prng_below(&prng, 95),
					.repeats = 20,
					.corruption = round % 2 ? 20 : 0,
					.longest_delay = 3 * RETRY_INTERVAL,
					.fickle = true,
					.distant = chance(50) },
		      do_anything);
		for (unsigned tag = 0; tag < CALLS; tag++)
			call(&world.nodes[tag % 2], (uint8_t)tag, chance(20));
		run_until(soon(20 * RETRY_INTERVAL));
		if (chance(30))
			cm_peer_gone(&world.nodes[0].exchange, &world.nodes[0].other, world.now);
		else if (chance(30))
			cm_peer_bounced(&world.nodes[0].exchange, &world.nodes[0].other,
					chance(50) ? CM_PEER_GONE : CM_NO_ROUTE, world.now);
		run_until(NEVER);
		finish();
		for (unsigned i = 0; i < world.owner_count; i++)
			seen |= world.owners[i].reports;
	}
	assert_int_equal(seen, (2U << CM_REPORT_LOOKED_UP) - 2); /* every kind */
}

TEST(silence_ends_a_request_after_its_retries)
{
	begin((struct weather){ .loss = 100 }, NULL);

	struct owner *owner = call(&world.nodes[0], 1, false);

	run_until(NEVER);
	assert_int_equal(owner->reports, 1U << CM_REPORT_UNREACHABLE);
	assert_int_equal(owner->reported_at, (1 + CM_RETRIES) * RETRY_INTERVAL);
	assert_int_equal(world.nodes[0].sent, 1 + CM_RETRIES + 1); /* and a REJ */
	finish();
}

TEST(an_mra_lengthens_the_wait_for_a_slow_listener)
{
	begin((struct weather){ 0 }, NULL);

	struct owner *owner = call(&world.nodes[0], 1, false);

	run_until(NEVER);
	assert_int_equal(owner->reports, 1U << CM_REPORT_UNREACHABLE);
	assert_int_equal(owner->reported_at, (1 + CM_RETRIES) * 16 * RETRY_INTERVAL);
	assert_int_equal(world.owner_count, 2);
	assert_int_equal(world.owners[1].reason, CM_REJ_TIMEOUT);
	finish();
}

TEST(a_request_that_no_qp_could_serve_is_rejected_with_its_reason)
{
	static const struct {
		struct cm_message request;
		enum cm_reason reason;
	} cases[] = {
		{ { .service_id = SERVICE ^ UINT64_C(1) << 63, .path.mtu = 1 },
		  CM_REJ_NO_LISTENER },
		{ { .service_id = SERVICE, .path.mtu = 6 }, CM_REJ_BAD_MTU },
		{ { .service_id = SERVICE, .path.mtu = 1, .transport = CM_TRANSPORT_RD },
		  CM_REJ_BAD_TRANSPORT },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		begin((struct weather){ 0 }, NULL);

		struct owner *owner = new_owner((struct owner){ 0 });

		owner->connection = cm_open(&world.nodes[0].exchange, &world.nodes[0].other, owner);
		assert_true(cm_act(owner->connection, CM_DO_CONNECT, &cases[i].request, 0));
		run_until(NEVER);
		assert_int_equal(owner->reports, 1U << CM_REPORT_REJECTED);
		assert_int_equal(owner->reason, cases[i].reason);
		finish();
	}
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_call_connects_once_and_disconnects_through_bad_weather),
		cmocka_unit_test(every_look_up_is_answered_through_bad_weather),
		cmocka_unit_test(fickle_owners_and_damaged_messages_leave_nothing_behind),
		cmocka_unit_test(silence_ends_a_request_after_its_retries),
		cmocka_unit_test(an_mra_lengthens_the_wait_for_a_slow_listener),
		cmocka_unit_test(a_request_that_no_qp_could_serve_is_rejected_with_its_reason),
	};

	prng = prng_seeded();
	return run_test_program(argc, argv, tests);
}
