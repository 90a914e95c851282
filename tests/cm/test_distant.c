/* One exchange, and scripted hosts beyond a network: what it does that it need not on one host. */
#include "cm/core/exchange.h"
#include "support/harness.h"

#define USUAL cm_duration(CM_TIMEOUT_DEFAULT)
#define GUID UINT64_C(0x1122334455667788)

enum { OUR_QPN = 0x11, THEIR_QPN = 0x22, THEIR_ID = 0x33, HOSTS = 5 };

static struct scene {
	struct cm_exchange exchange;
	struct cm_peer hosts[HOSTS];
	int64_t now;
	enum cm_admission admission;
	struct cm_connection *admitted;
	unsigned admissions, sent[CM_TYPE_COUNT];
	struct cm_message last;
	enum cm_report report;
	uint16_t reason;
} scene;

static void record(__attribute__((unused)) struct cm_peer *peer, const uint8_t mad[CM_MAD_SIZE])
{
	assert_true(cm_decode(mad, CM_MAD_SIZE, &scene.last));
	scene.sent[scene.last.type]++;
}

static enum cm_admission admit(struct cm_connection *connection,
			       __attribute__((unused)) const struct cm_message *request)
{
	if (scene.admission == CM_REFUSE_MTU)
		connection->path.mtu = IBV_MTU_512;
	if (scene.admission == CM_ADMIT) {
		connection->owner = &scene;
		scene.admitted = connection;
		scene.admissions++;
	}
	return scene.admission;
}

static void report(__attribute__((unused)) void *owner, enum cm_report what,
		   const struct cm_message *cause)
{
	scene.report = what;
	scene.reason = cause->reason;
}

static void idle(struct cm_peer *peer)
{
	assert_int_equal(peer->half_open, 0);
}

static int begin(__attribute__((unused)) void **state)
{
	static const struct cm_hooks hooks = { record, admit, report, idle, NULL };

	scene = (struct scene){ .admission = CM_ADMIT };
	cm_exchange_init(&scene.exchange, &hooks, GUID, CM_TIMEOUT_DEFAULT, 0);
	for (int i = 0; i < HOSTS; i++)
		scene.hosts[i].distant = true;
	return 0;
}

static int end(__attribute__((unused)) void **state)
{
	cm_exchange_clear(&scene.exchange);
	return (int)(scene.exchange.half_open + scene.exchange.answered_count);
}

static void hear(int host, struct cm_message message)
{
	uint8_t mad[CM_MAD_SIZE];

	cm_encode(&message, mad);
	assert_true(cm_receive(&scene.exchange, &scene.hosts[host], mad, sizeof(mad), scene.now));
}

static void hear_request(int host, enum cm_type type, uint32_t id, uint32_t qpn)
{
	hear(host,
	     (struct cm_message){
		     .type = type, .sender_id = id, .terms.qpn = qpn, .path.mtu = IBV_MTU_4096 });
}

static struct cm_message to(const struct cm_connection *connection, enum cm_type type)
{
	return (struct cm_message){ .type = type,
				    .sender_id = THEIR_ID,
				    .receiver_id = connection->local_id,
				    .terms.qpn = type == CM_DREQ ? OUR_QPN : THEIR_QPN };
}

static void hear_reject(const struct cm_connection *connection, enum cm_reason reason,
			uint64_t detail)
{
	hear(0, (struct cm_message){ .type = CM_REJ,
				     .receiver_id = connection->local_id,
				     .reason = reason,
				     .detail = detail,
				     .detail_length = detail ? 1 : 0 });
}

static void act(struct cm_connection *connection, enum cm_input input)
{
	const struct cm_message content = { .terms.qpn = OUR_QPN,
					    .path.mtu = IBV_MTU_4096,
					    .private_data = { 77 } };

	assert_true(cm_act(connection, input, &content, scene.now));
}

static struct cm_connection *call(void)
{
	struct cm_connection *connection = cm_open(&scene.exchange, &scene.hosts[0], &scene);

	act(connection, CM_DO_CONNECT);
	return connection;
}

static struct cm_connection *established(void)
{
	struct cm_connection *connection = call();

	hear(0, to(connection, CM_REP));
	act(connection, CM_DO_CONFIRM);
	scene.report = CM_NO_REPORT;
	return connection;
}

static void pass_one_timeout(void)
{
	scene.now = cm_advance(&scene.exchange, scene.now);
	cm_advance(&scene.exchange, scene.now);
}

TEST(repeats_begin_early_and_end_at_the_usual_time)
{
	call();
	pass_one_timeout();
	assert_int_equal(scene.now, USUAL / 64);
	assert_int_equal(scene.sent[CM_REQ], 2);
	while (!scene.report)
		pass_one_timeout();
	assert_int_equal(scene.report, CM_REPORT_UNREACHABLE);
	assert_int_equal(scene.now, 16 * USUAL);
	assert_int_equal(scene.sent[CM_REQ], 6 + 16);
	assert_int_equal(scene.last.reason, CM_REJ_TIMEOUT);
	assert_int_equal(scene.last.detail, GUID);
	assert_int_equal(scene.last.detail_length, 8);
}

TEST(an_mra_cannot_make_us_wait_for_ever_or_stop_our_repeats)
{
	struct cm_message mra = to(call(), CM_MRA);

	mra.timeout = 31;
	while (!scene.report) {
		int64_t before = scene.now;

		hear(0, mra);
		pass_one_timeout();
		assert_in_range(scene.now - before, 1, USUAL);
	}
	assert_int_equal(scene.now, 256 * USUAL);
	assert_int_equal(scene.last.receiver_id, THEIR_ID);
}

TEST(a_reject_that_overtook_the_mra_is_sent_again_with_its_receiver)
{
	struct cm_connection *connection = call();

	act(connection, CM_DO_REJECT);
	assert_int_equal(scene.last.receiver_id, 0);
	hear(0, to(connection, CM_MRA));
	hear(0, to(connection, CM_MRA));
	assert_int_equal(scene.sent[CM_REJ], 2);
	assert_int_equal(scene.last.receiver_id, THEIR_ID);
	assert_int_equal(scene.last.private_data[0], 77);
}

TEST(a_repeated_reply_draws_the_same_rtu)
{
	hear(0, to(established(), CM_REP));
	assert_int_equal(scene.sent[CM_RTU], 2);
	assert_int_equal(scene.last.private_data[0], 77);
}

TEST(a_drep_carries_the_transaction_of_its_dreq)
{
	struct cm_connection *connection = established();
	struct cm_message dreq = to(connection, CM_DREQ);

	dreq.transaction = 0xabcdef;
	hear(0, dreq);
	act(connection, CM_DO_DISCONNECT);
	assert_int_equal(scene.last.type, CM_DREP);
	assert_int_equal(scene.last.transaction, 0xabcdef);
}

TEST(a_connection_hears_only_its_own_host)
{
	struct cm_connection *connection = established();

	for (enum cm_type type = CM_MRA; type <= CM_DREP; type++)
		hear(1, to(connection, type));
	hear_request(1, CM_REQ, THEIR_ID, THEIR_QPN);
	assert_int_equal(connection->state, CM_ESTABLISHED);
	assert_int_equal(scene.report, CM_NO_REPORT);
	hear(0, to(connection, CM_DREQ));
	assert_int_equal(scene.report, CM_REPORT_DISCONNECTED);
}

TEST(a_request_with_a_connected_qp_ends_the_stale_connection)
{
	established();
	hear_request(0, CM_REQ, THEIR_ID + 1, THEIR_QPN);
	assert_int_equal(scene.report, CM_REPORT_DISCONNECTED);
	assert_int_equal(scene.sent[CM_DREQ], 1);
	assert_int_equal(scene.last.reason, CM_REJ_STALE);
	assert_int_equal(scene.admissions, 0);
	hear_request(0, CM_REQ, THEIR_ID + 1, THEIR_QPN);
	assert_int_equal(scene.admissions, 1);
}

TEST(so_does_a_reply)
{
	struct cm_connection *old = established();

	hear(0, to(call(), CM_REP));
	assert_int_equal(old->state, CM_PEER_LEFT);
	assert_int_equal(scene.last.reason, CM_REJ_STALE);
	assert_int_equal(scene.last.subject, CM_ABOUT_REP);
	assert_int_equal(scene.report, CM_REPORT_REJECTED);
	assert_int_equal(scene.reason, CM_REJ_STALE);
}

TEST(a_request_replayed_in_time_wait_is_stale)
{
	hear_request(0, CM_REQ, THEIR_ID, THEIR_QPN);
	act(scene.admitted, CM_DO_ACCEPT);
	hear(0, to(scene.admitted, CM_RTU));
	hear_request(0, CM_REQ, THEIR_ID, THEIR_QPN);
	assert_int_equal(scene.admitted->state, CM_ESTABLISHED);
	hear(0, to(scene.admitted, CM_DREQ));
	act(scene.admitted, CM_DO_DISCONNECT);
	hear_request(0, CM_REQ, THEIR_ID, THEIR_QPN);
	assert_int_equal(scene.last.reason, CM_REJ_STALE);
	assert_int_equal(scene.admissions, 1);
}

TEST(a_missing_listener_is_asked_again_until_the_grace_is_over)
{
	struct cm_connection *connection = call();

	connection->grace = USUAL / 16;
	for (int round = 0;; round++) {
		if (round % 3 == 2)
			cm_peer_bounced(&scene.exchange, &scene.hosts[0], CM_PEER_GONE, scene.now);
		else
			hear_reject(connection, round % 3 ? CM_REJ_STALE : CM_REJ_NO_LISTENER, 0);
		if (scene.report)
			break;
		pass_one_timeout();
	}
	assert_int_equal(scene.report, CM_REPORT_REJECTED);
	assert_in_range(scene.now, USUAL / 16, USUAL / 12);
}

TEST(a_bounce_ends_only_what_waits_for_an_answer)
{
	struct cm_connection *old = established(), *waiting = call();

	scene.hosts[0].error = 113;
	cm_peer_bounced(&scene.exchange, &scene.hosts[0], CM_NO_ROUTE, scene.now);
	assert_int_equal(scene.report, CM_REPORT_UNREACHABLE);
	assert_int_equal(waiting->network_error, 113);
	cm_peer_bounced(&scene.exchange, &scene.hosts[0], CM_PEER_GONE, scene.now);
	assert_int_equal(old->state, CM_ESTABLISHED);
}

TEST(a_reject_can_offer_a_smaller_mtu)
{
	scene.admission = CM_REFUSE_MTU;
	hear_request(0, CM_REQ, THEIR_ID, THEIR_QPN);
	assert_int_equal(scene.last.reason, CM_REJ_BAD_MTU);

	const uint64_t offer = scene.last.detail;
	struct cm_connection *connection = call();

	assert_int_equal(offer >> 60, IBV_MTU_512);
	hear_reject(connection, CM_REJ_BAD_MTU, offer);
	hear_reject(connection, CM_REJ_BAD_MTU, offer);
	assert_int_equal(scene.sent[CM_REQ], 2);
	assert_int_equal(scene.last.path.mtu, IBV_MTU_512);
	assert_int_equal(scene.report, CM_NO_REPORT);
	hear_reject(connection, CM_REJ_BAD_MTU, 0);
	assert_int_equal(scene.report, CM_REPORT_REJECTED);
}

TEST(half_open_connections_are_bounded_for_each_host_and_in_all)
{
	for (uint32_t id = 1; id <= CM_HALF_OPEN_PER_PEER + 10; id++)
		hear_request(0, CM_REQ, id, id);
	assert_int_equal(scene.admissions, CM_HALF_OPEN_PER_PEER);
	for (int host = 1; host < HOSTS; host++)
		for (uint32_t id = 1; id <= CM_HALF_OPEN_PER_PEER; id++)
			hear_request(host, id % 2 ? CM_SIDR_REQ : CM_REQ, id, id);
	assert_int_equal(scene.admissions, CM_HALF_OPEN_MAX);
	assert_int_equal(scene.sent[CM_REJ] + scene.sent[CM_SIDR_REP], 0);

	act(scene.admitted, CM_DO_ACCEPT);
	hear_request(HOSTS - 1, CM_REQ, 1, 1);
	assert_int_equal(scene.admissions, CM_HALF_OPEN_MAX);
	while (!scene.report)
		pass_one_timeout();
	hear_request(HOSTS - 1, CM_REQ, 1, 1);
	assert_int_equal(scene.admissions, CM_HALF_OPEN_MAX + 1);
}

TEST(only_the_latest_answers_are_kept)
{
	const uint32_t count = CM_ANSWERED_MAX + 100;

	for (uint32_t id = 1; id <= count; id++) {
		hear_request(0, CM_SIDR_REQ, id, 0);
		cm_release(scene.admitted, scene.now);
	}
	assert_int_equal(scene.admissions, count);
	assert_int_equal(scene.exchange.answered_count, CM_ANSWERED_MAX);
	hear_request(0, CM_SIDR_REQ, count, 0);
	assert_int_equal(scene.admissions, count);
	assert_int_equal(scene.sent[CM_SIDR_REP], count + 1);
}

TEST(numbers_stay_in_their_share_and_can_run_out)
{
	scene.exchange.id_prefix = 0xabc00000;
	scene.exchange.id_free_bits = 3;
	for (int i = 0; i < 4; i++)
		assert_int_equal(call()->local_id & ~3U, 0xabc00000);
	assert_null(cm_open(&scene.exchange, &scene.hosts[0], &scene));
}

#define scene_test(name) cmocka_unit_test_setup_teardown(name, begin, end)

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		scene_test(repeats_begin_early_and_end_at_the_usual_time),
		scene_test(an_mra_cannot_make_us_wait_for_ever_or_stop_our_repeats),
		scene_test(a_reject_that_overtook_the_mra_is_sent_again_with_its_receiver),
		scene_test(a_repeated_reply_draws_the_same_rtu),
		scene_test(a_drep_carries_the_transaction_of_its_dreq),
		scene_test(a_connection_hears_only_its_own_host),
		scene_test(a_request_with_a_connected_qp_ends_the_stale_connection),
		scene_test(so_does_a_reply),
		scene_test(a_request_replayed_in_time_wait_is_stale),
		scene_test(a_missing_listener_is_asked_again_until_the_grace_is_over),
		scene_test(a_bounce_ends_only_what_waits_for_an_answer),
		scene_test(a_reject_can_offer_a_smaller_mtu),
		scene_test(half_open_connections_are_bounded_for_each_host_and_in_all),
		scene_test(only_the_latest_answers_are_kept),
		scene_test(numbers_stay_in_their_share_and_can_run_out),
	};

	return run_test_program(argc, argv, tests);
}
