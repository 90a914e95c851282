/* Callers and servers on loopback that get the set-up wrong. */
#include "wire/by_hand.h"

#include <sys/resource.h>
#include <sys/socket.h>

/* The program hears nothing of a caller that never came up, and its one real peer works on. */
static void expect_unharmed(struct node *server, struct node *client)
{
	settle();
	poll_until(node_counter(server, "peers") == 1);
	expect_no_event(server, 0);
	expect_connected(server, client);
}

/* On tcp a hello is all that set-up needs, so a caller that hangs up after it has been a peer. */
static void expect_short_visit(struct node *server)
{
	if (!on_tcp())
		return;

	const adv_peer visitor = await_event(server, ADV_EV_PEER_UP).peer;

	await_event(server, ADV_EV_PEER_STALLED);
	must(adv_disconnect(server->ep, visitor, 0));
	assert_int_equal(await_event(server, ADV_EV_PEER_DOWN).peer, visitor);
}

MSG_TEST(a_silent_or_unfinished_caller_is_dropped_in_time)
{
	const struct record hello = genuine_hello(NULL);
	struct node *server = node_open(ADV_OPTS(ep, .peer_timeout = 30 * ADV_MS));
	const int silent = tcp_dial(server), unfinished = tcp_dial(server);

	tcp_write(unfinished, "advm", 4);
	if (!on_tcp())
		expect_goodbye(call_with(server, &hello), FAREWELL_TIMEOUT);
	expect_goodbye(silent, FAREWELL_TIMEOUT);
	expect_goodbye(unfinished, FAREWELL_TIMEOUT);
	expect_no_event(server, 0);
	assert_int_equal(node_counter(server, "refused_silent"), 2);
	poll_until(node_counter(server, "refused_setup") == !on_tcp());
}

MSG_TEST(a_caller_that_trickles_its_hello_gets_no_more_time)
{
	struct record hello = genuine_hello(NULL);
	struct node *server = node_open(ADV_OPTS(ep, .peer_timeout = 30 * ADV_MS));
	uint8_t bytes[RECORD_MAX];

	memset(hello.hello.cause, 'c', REASON_MAX - 1);

	const size_t size = record_encode(bytes, &hello);
	const int fd = tcp_dial(server);

	for (size_t i = 0; node_counter(server, "refused_silent") == 0; i++) {
		require(i + 1 < size, "each byte has given the caller more time");
		send(fd, bytes + i, 1, MSG_NOSIGNAL);
		nodes_wait(clock_after(5 * MILLISECOND));
	}
	expect_goodbye(fd, FAREWELL_TIMEOUT);
	expect_no_event(server, 0);
}

MSG_TEST(the_oldest_of_too_many_silent_callers_makes_room)
{
	enum { KEPT = 512, EXTRA = 20 };
	struct node *server = node_open(NULL);
	int fds[KEPT + EXTRA];
	struct rlimit limit;

	getrlimit(RLIMIT_NOFILE, &limit);
	limit.rlim_cur = limit.rlim_max;
	skip_unless(limit.rlim_max >= 3 * KEPT && setrlimit(RLIMIT_NOFILE, &limit) == 0,
		    "ulimit -n is too low");
	for_each(fd, fds) {
		*fd = tcp_dial(server);
		nodes_poll();
	}
	for (int i = 0; i < EXTRA; i++)
		expect_goodbye(fds[i], FAREWELL_FULL);
	assert_int_equal(node_counter(server, "refused_full"), EXTRA);
	expect_unharmed(server, node_join(server, NULL));
	for (int i = EXTRA; i < KEPT + EXTRA; i++)
		close(fds[i]);
}

MSG_TEST(silent_callers_take_no_place_from_a_real_one)
{
	struct node *server = node_open(ADV_OPTS(ep, .max_peers = 1));
	int fds[40];

	for_each(fd, fds)
		*fd = tcp_dial(server);
	settle();
	expect_unharmed(server, node_join(server, NULL));
	for_each(fd, fds)
		close(*fd);
}

PAIR_TEST(a_caller_may_hang_up_after_any_byte_of_its_hello)
{
	const struct record hello = genuine_hello(NULL);
	uint8_t bytes[RECORD_MAX];
	const size_t size = record_encode(bytes, &hello);

	for (size_t sent = 0; sent < size; sent++) {
		const int fd = tcp_dial(a);

		tcp_write(fd, bytes, sent);
		nodes_wait(clock_after(100 * MICROSECOND));
		close(fd);
	}
	poll_until(node_counter(a, "refused_hung_up") == size);
	expect_unharmed(a, b);
}

PAIR_TEST(a_hello_may_come_a_byte_at_a_time)
{
	const struct record hello = genuine_hello(NULL);
	uint8_t bytes[RECORD_MAX];
	const size_t size = record_encode(bytes, &hello);
	const int fd = tcp_dial(a);

	for (size_t i = 0; i < size; i++) {
		tcp_write(fd, bytes + i, 1);
		nodes_wait(clock_after(100 * MICROSECOND));
	}

	const struct record welcome = read_record(fd);

	assert_int_equal(welcome.type, RECORD_WELCOME);
	assert_int_equal(welcome.hello.peer_incarnation, hello.hello.incarnation);
	assert_int_equal(welcome.hello.incarnation, node_peer_info(b).incarnation);
	close(fd);
	expect_short_visit(a);
	expect_unharmed(a, b);
}

PAIR_TEST(a_caller_that_sends_garbage_or_another_version_is_told_so)
{
	struct prng prng = prng_seeded();
	const char request[] = "GET / HTTP/1.0\r\n\r\n";
	uint8_t bytes[2 * RECORD_MAX];
	int fd = tcp_dial(a);

	tcp_write(fd, request, strlen(request));
	expect_goodbye(fd, FAREWELL_PROTOCOL);
	for (int round = 0; round < 20; round++) {
		prng_fill(&prng, bytes, sizeof(bytes));
		memcpy(bytes, (uint8_t[]){ 'a', 'd', 'v', 'm', WIRE_VERSION, 0 },
		       round % 2 ? 6 : 1);
		put_le16(bytes + 6, (uint16_t)prng_below(&prng, sizeof(bytes)));
		tcp_write(fd = tcp_dial(a), bytes, sizeof(bytes));
		expect_goodbye(fd, FAREWELL_PROTOCOL);
	}

	const struct record hello = genuine_hello(NULL);
	const size_t size = record_encode(bytes, &hello);

	bytes[4] = WIRE_VERSION + 1;
	tcp_write(fd = tcp_dial(a), bytes, size);
	expect_goodbye(fd, FAREWELL_VERSION);
	assert_int_equal(node_counter(a, "refused_protocol"), 21);
	assert_int_equal(node_counter(a, "refused_version"), 1);
	expect_unharmed(a, b);
}

PAIR_TEST(each_mismatch_in_a_hello_has_its_refusal)
{
	const struct record genuine = genuine_hello(NULL);
	struct {
		struct record record;
		enum farewell reason;
	} cases[] = { { genuine, FAREWELL_STALE },	 { genuine, FAREWELL_OTHER_FABRIC },
		      { genuine, FAREWELL_UNREACHABLE }, { genuine, FAREWELL_PROTOCOL },
		      { genuine, FAREWELL_PROTOCOL },	 { genuine, FAREWELL_PROTOCOL },
		      { genuine, FAREWELL_PROTOCOL } };

	cases[0].record.hello.peer_incarnation = 1;
	cases[1].record.hello.fabric++;
	cases[2].record.hello.reach_count = 0;
	cases[3].record.hello.depth = 0;
	cases[4].record.hello.reaches[0].eager = ADV_SMALL - 1;
	cases[5].record.hello.incarnation = 0;
	cases[6].record.type = RECORD_WELCOME;
	for_each(each, cases)
		expect_goodbye(call_with(a, &each->record), each->reason);
	assert_int_equal(node_counter(a, "refused_stale"), 1);
	assert_int_equal(node_counter(a, "refused_fabric"), 1);
	assert_int_equal(node_counter(a, "refused_transport"), 1);
	assert_int_equal(node_counter(a, "refused_protocol"), 4);
	expect_unharmed(a, b);
}

PAIR_TEST(a_wrong_record_after_the_hello_ends_that_set_up_only)
{
	enum { HELLO_AGAIN, OLD_EPOCH, RESUME_BEYOND_THE_END, UNKNOWN_LANE, MISTAKES };

	skip_unless(on_verbs(), "only verbs has such records");

	const struct record hello = genuine_hello(NULL);

	for (int mistake = 0; mistake < MISTAKES; mistake++) {
		const int fd = call_with(a, &hello);
		struct record record;

		do
			record = read_record(fd);
		while (record.type != RECORD_OFFER || record.offer.lane != LANE_CONTROL);
		if (mistake == HELLO_AGAIN)
			record = hello;
		else if (mistake == OLD_EPOCH)
			record.offer.epoch = 0;
		else if (mistake == RESUME_BEYOND_THE_END)
			record.offer.received = 1;
		else
			record.offer.lane = LANE_KINDS;
		write_record(fd, &record);
		expect_goodbye(fd, FAREWELL_PROTOCOL);
	}
	expect_unharmed(a, b);
}

/* On verbs the reset takes the last record of set-up with it. */
MSG_TEST(a_connection_survives_a_reset_just_as_the_dialler_comes_up)
{
	struct node *server = node_open(TUNE("progress=off"));
	struct node *client = node_open(TUNE("progress=off"));
	const int64_t deadline = clock_after(TEST_PATIENCE);

	node_dial(client, node_address(server), NULL);
	while (!node_claim(client, EVENT(.type = ADV_EV_PEER_UP), NULL)) {
		require(clock_now() < deadline, "it does not connect");
		poll_by_turns(server, client, 2);
	}
	assert_int_equal(tcp_cut(server, CUT_AT_SERVER, CUT_BY_RESET), 1);
	poll_until(node_counter(client, "redials") == 1);
	server->peer = await_event(server, ADV_EV_PEER_UP).peer;
	expect_connected(server, client);
}

static void expect_failure_to_connect(struct node *client, int fd, int status, const char *word)
{
	const struct adv_event down = await_event(client, 0);

	assert_int_equal(down.type, ADV_EV_PEER_DOWN);
	assert_int_equal(down.status, status);
	expect_words(client, &down, word);
	if (fd >= 0) {
		tcp_await_hang_up(fd);
		close(fd);
	}
}

MSG_TEST(a_server_that_is_silent_short_or_something_else_is_explained)
{
	static const uint8_t other_version[] = { 'a', 'd', 'v', 'm', WIRE_VERSION + 1, 2, 0, 0 };
	struct node *client = node_open(NULL);
	const struct tcp_port silent = tcp_listen();
	struct record hello;
	int fd;

	node_dial(client, silent.address, ADV_OPTS(peer, .timeout = 20 * ADV_MS));
	expect_failure_to_connect(client, -1, -ETIMEDOUT, "did not answer");
	close(silent.fd);

	tcp_write(fd = take_call(client, NULL, &hello), "advm", 4);
	close(fd);
	expect_failure_to_connect(client, -1, -ECONNABORTED, "hung up");

	tcp_write(fd = take_call(client, NULL, &hello), "220 ready\r\n", 11);
	expect_failure_to_connect(client, fd, -EPROTO, "not an adverb endpoint");

	tcp_write(fd = take_call(client, NULL, &hello), other_version, sizeof(other_version));
	expect_failure_to_connect(client, fd, -EPROTO, "version");
}

MSG_TEST(a_welcome_for_another_run_or_an_unknown_device_is_refused)
{
	struct node *client = node_open(NULL);
	struct record welcome;
	int fd = take_call(client, NULL, &welcome);

	welcome.type = RECORD_WELCOME;
	welcome.hello.peer_incarnation = welcome.hello.incarnation + 1;
	write_record(fd, &welcome);
	expect_failure_to_connect(client, fd, -ESTALE, "run");

	fd = take_call(client, NULL, &welcome);
	welcome.type = RECORD_WELCOME;
	welcome.hello.peer_incarnation = welcome.hello.incarnation;
	welcome.hello.dialler_choice = REACHES_MAX - 1;
	write_record(fd, &welcome);
	expect_failure_to_connect(client, fd, -EPROTO, "not offered");
}

MSG_TEST(a_newer_dialler_is_answered_in_our_version_and_a_newer_answer_is_refused)
{
	struct node *server = node_open(NULL), *client = node_open(NULL);
	struct record record = genuine_hello(NULL);

	record.hello.version = WIRE_VERSION + 6;

	int fd = call_with(server, &record);

	record = read_record(fd);
	assert_int_equal(record.type, RECORD_WELCOME);
	assert_int_equal(record.hello.version, WIRE_VERSION);
	close(fd);

	fd = take_call(client, NULL, &record);
	record.type = RECORD_WELCOME;
	record.hello.peer_incarnation = record.hello.incarnation;
	record.hello.version++;
	write_record(fd, &record);
	expect_failure_to_connect(client, fd, -EPROTO, "version");
}

MSG_TEST(each_refusal_reaches_the_dialler_as_its_own_error)
{
	static const struct {
		enum farewell reason;
		int status;
		const char *word;
	} refusals[] = { { FAREWELL_FULL, -ECONNREFUSED, "limit" },
			 { FAREWELL_STALE, -ESTALE, "run" },
			 { FAREWELL_VERSION, -EPROTO, "version" },
			 { FAREWELL_OTHER_USER, -EACCES, "user" },
			 { FAREWELL_KINDS + 100, -ECONNABORTED, "fail" } };
	struct node *client = node_open(NULL);

	for_each(refusal, refusals) {
		struct record hello;
		const int fd = take_call(client, NULL, &hello);

		write_record(fd, &(struct record){ RECORD_GOODBYE,
						   .goodbye = { .reason = refusal->reason } });
		expect_failure_to_connect(client, fd, refusal->status, refusal->word);
	}
}

MSG_TEST(a_server_on_another_fabric_is_unreachable)
{
	struct node *client = node_open(NULL);
	char fabric[64];

	snprintf(fabric, sizeof(fabric), "%s-b", getenv("ADVERB_FABRIC"));
	set_variable("ADVERB_FABRIC", fabric);
	node_dial(client, node_address(node_open(NULL)), NULL);
	expect_failure_to_connect(client, -1, -EHOSTUNREACH, "ADVERB_FABRIC");
}
