/* Connections through a program that copies the stream, as `ssh -L` and proxies do. */
#include "deploy/app.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <signal.h>

#define RELAY "127.0.0.1:8000"

enum { RELAY_PORT = 8000, SERVER_PORT = 7471, UNCUT = 1024 };

struct relay_plan {
	int callers_host, servers_host;
	unsigned cut_bits; /* if not 0, it hangs up after random numbers of bytes below 2^this */
};

static struct peer relay;

static struct sockaddr_in loopback(uint16_t port)
{
	return (struct sockaddr_in){ AF_INET, htons(port), { htonl(INADDR_LOOPBACK) }, { 0 } };
}

/* Until either end hangs up, or `quota` bytes have passed. One direction never holds the other. */
static void copy_both_ways(const int ends[2], uint64_t quota)
{
	static uint8_t bytes[64 * KIB];
	bool is_full[2] = { false, false };

	while (quota > 0) {
		struct pollfd waits[2];

		for (int i = 0; i < 2; i++)
			waits[i] = (struct pollfd){ ends[i],
						    (short)((is_full[1 - i] ? 0 : POLLIN) |
							    (is_full[i] ? POLLOUT : 0)),
						    0 };
		poll(waits, 2, -1);
		for (int i = 0; i < 2 && quota > 0; i++) {
			const ssize_t got = recv(ends[i], bytes, min_u64(quota, sizeof(bytes)),
						 MSG_PEEK | MSG_DONTWAIT);
			const ssize_t sent = got > 0 ? send(ends[1 - i], bytes, (size_t)got,
							    MSG_DONTWAIT | MSG_NOSIGNAL)
						     : got;

			if (sent == 0 || (sent < 0 && errno != EAGAIN))
				return;
			is_full[1 - i] = sent < got;
			if (sent > 0)
				quota -= (uint64_t)recv(ends[i], bytes, (size_t)sent, 0);
		}
	}
}

/* It serves one caller at a time, and leaves the first one's set-up whole. */
static void run_relay(struct peer *parent, void *argument)
{
	const struct relay_plan *plan = argument;
	const struct sockaddr_in front = loopback(RELAY_PORT), back = loopback(SERVER_PORT);
	struct prng prng = prng_seeded();

	host_enter(plan->callers_host);

	const int listening = socket(AF_INET, SOCK_STREAM, 0);

	require(bind(listening, &front, sizeof(front)) == 0 && listen(listening, SOMAXCONN) == 0,
		"the relay cannot listen: %m");
	host_enter(plan->servers_host);
	peer_signal(parent);
	for (uint64_t least = UNCUT;; least = 1) {
		const int ends[2] = { accept(listening, NULL, NULL),
				      socket(AF_INET, SOCK_STREAM, 0) };

		for (int i = 0; i < 2; i++)
			setsockopt(ends[i], IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
		if (connect(ends[1], &back, sizeof(back)) == 0)
			copy_both_ways(
				ends,
				plan->cut_bits
					? least + (prng_next(&prng) >>
						   prng_between(&prng, 64 - plan->cut_bits, 56))
					: UINT64_MAX);
		close(ends[0]);
		close(ends[1]);
	}
}

static void stop_relay(void)
{
	peer_kill(&relay);
}

static void start_relay(struct relay_plan plan)
{
	prng_seeded();
	relay = peer_start(run_relay, &plan);
	at_test_end(stop_relay);
	peer_await(&relay);
}

DEPLOY_TEST(a_relay_on_localhost_to_the_same_host)
{
	start_relay((struct relay_plan){ 1, 1, 0 });
	expect_to_connect(APP(1), RELAY, APP(1, .listen = "127.0.0.1" PORT), "shm");
}

DEPLOY_TEST(a_relay_on_localhost_to_another_host)
{
	start_relay((struct relay_plan){ 2, 1, 0 });
	expect_to_connect(APP(2), RELAY, APP(1, .listen = "127.0.0.1" PORT), "tcp");
}

DEPLOY_TEST(a_relay_that_hangs_up_at_random_bytes)
{
	enum { REDIALS = 100 };

	start_relay((struct relay_plan){ 2, 1, 21 });

	struct app *server = APP(1, .listen = "127.0.0.1" PORT), *client = APP(2);

	expect_to_connect(client, RELAY, server, "tcp");
	while (app_counter(client, "redials") < REDIALS)
		expect_traffic(client, server);
	assert_true(app_counter(client, "packets_replayed") > 0);
}
