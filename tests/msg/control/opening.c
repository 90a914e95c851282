/* Addresses, options and the rules of the ABI. */
#include "rig/rig.h"
#include "rig/tcp.h"

#include <netinet/in.h>
#include <sys/socket.h>

static int try_open(const char *listen, const struct adv_ep_opts *opts)
{
	struct adv_ep *ep = NULL;
	const int ret = adv_open(listen, opts, &ep);

	assert_true((ret == 0) == (ep != NULL));
	return ret == 0 ? adv_close(ep, 0) : ret;
}

MSG_TEST(the_version_and_the_clock_are_as_documented)
{
	const int64_t before = clock_now(), now = adv_now();

	assert_in_range(now, before, clock_now());
	assert_int_equal(adv_version(), ADVERB_VERSION_MAJOR << 16 | ADVERB_VERSION_MINOR << 8 |
						ADVERB_VERSION_PATCH);
}

MSG_TEST(the_structs_have_their_sizes_and_no_padding)
{
	if (sizeof(void *) != 8)
		skip();
	assert_int_equal(sizeof(struct adv_event), 64);
	assert_int_equal(sizeof(struct adv_key), 64);
	assert_int_equal(sizeof(struct adv_ep_opts), 4 * 4 + 4 * 8);
	assert_int_equal(sizeof(struct adv_peer_opts), 2 * 4 + 8);
	assert_int_equal(sizeof(struct adv_op_opts), 2 * 4 + 4 * 8);
	assert_int_equal(sizeof(struct adv_peer_info),
			 2 * 4 + 2 * 8 + ADV_ADDR_MAX + 64 + 16 + 320 + 80);
	assert_int_equal(sizeof(struct adv_range), 3 * 8);
	assert_int_equal(sizeof(struct adv_atomic_args), 2 * 2 + 4 + 3 * 8);
}

MSG_TEST(the_address_names_the_port_that_was_picked)
{
	struct node *node = node_open(NULL);
	char text[ADV_ADDR_MAX];
	const size_t length = (size_t)must(adv_address(node->ep, text, sizeof(text)));
	const size_t prefix = strlen("127.0.0.1:");

	assert_int_equal(length, strlen(text));
	assert_memory_equal(text, "127.0.0.1:", prefix);
	assert_in_range(strtoul(text + prefix, NULL, 10), 1, 65535);
	assert_int_equal(adv_address(node->ep, buffer_blank(length + 1), length + 1), length);
	expect_refusal(adv_address(node->ep, buffer_blank(length), length), -ENOSPC, "address");

	const size_t size = (size_t)must(adv_address_blob(node->ep, text, sizeof(text)));

	assert_int_equal(adv_address_blob(node->ep, buffer_blank(size), size), size);
	assert_int_equal(adv_address_blob(node->ep, buffer_blank(size - 1), size - 1), -ENOSPC);
}

MSG_TEST(an_endpoint_without_an_address_only_dials)
{
	struct node *server = node_open(NULL), *client = node_listen(NULL, NULL);
	char text[ADV_ADDR_MAX];

	expect_refusal(adv_address(client->ep, text, sizeof(text)), -EDESTADDRREQ, "listen");
	expect_refusal(adv_address_blob(client->ep, text, sizeof(text)), -EDESTADDRREQ, "listen");
	node_connect(client, server);
	expect_connected(client, server);
}

static bool has_ipv6_loopback(void)
{
	const struct sockaddr_in6 address = { .sin6_family = AF_INET6,
					      .sin6_addr = IN6ADDR_LOOPBACK_INIT };
	const int fd = socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0);
	const bool bound = fd >= 0 && bind(fd, &address, sizeof(address)) == 0;

	if (fd >= 0)
		close(fd);
	return bound;
}

MSG_TEST(ipv6_loopback_works)
{
	if (!has_ipv6_loopback()) {
		printf("skipped: this host has no ::1\n");
		skip();
	}

	struct node *server = node_listen("[::1]:0", NULL);

	assert_memory_equal(node_address(server), "[::1]:", strlen("[::1]:"));
	expect_connected(server, node_join(server, NULL));
}

MSG_TEST(a_host_name_works)
{
	struct node *server = node_listen("localhost:0", NULL), *client = node_open(NULL);
	char address[ADV_ADDR_MAX];

	snprintf(address, sizeof(address), "localhost%s", strrchr(node_address(server), ':'));
	node_dial(client, address, NULL);
	server->peer = await_event(server, ADV_EV_PEER_UP).peer;
	expect_connected(client, server);
}

MSG_TEST(a_malformed_address_is_refused_and_quoted)
{
	static const char *const addresses[] = {
		"",	  "127.0.0.1",	     "127.0.0.1:",   "127.0.0.1:65536", "127.0.0.1:-1",
		"[::1:7", "127.0.0.1:7junk", "127.0.0.1:7:", "[::1]",		"[::1]7",
	};
	struct node *node = node_open(NULL);
	char *endless = memset(buffer_blank(5000), '1', 5000);
	adv_peer peer;

	for_each(address, addresses) {
		expect_refusal(try_open(*address, NULL), -EINVAL, *address);
		expect_refusal(adv_connect(node->ep, *address, NULL, &peer), -EINVAL, *address);
	}
	memcpy(endless + 4997, ":7", 3);
	assert_true(try_open(endless, NULL) < 0);
	assert_true(adv_connect(node->ep, endless, NULL, &peer) < 0);
	expect_refusal(adv_connect(node->ep, NULL, NULL, &peer), -EINVAL, "address");
	expect_no_event(node, 0);
	assert_int_equal(node_counter(node, "peers"), 0);
}

MSG_TEST(a_port_in_use_is_refused_and_named)
{
	const struct tcp_port port = tcp_listen();

	expect_refusal(try_open(port.address, NULL), -EADDRINUSE, port.address);
	close(port.fd);
}

PAIR_TEST(a_port_is_free_again_as_soon_as_its_endpoint_closes)
{
	const char *address = node_address(a);

	expect_connected(a, b);
	node_close(a, 0);
	await_event(b, ADV_EV_PEER_DOWN);
	assert_int_equal(try_open(address, NULL), 0);
}

MSG_TEST(a_bad_tune_is_refused_and_its_key_named)
{
	static const char *const bad[][2] = { { "speed=11", "speed" },
					      { "eager", "eager" },
					      { "eager=", "eager" },
					      { "eager=1023", "eager" },
					      { "eager=65537", "eager" },
					      { "depth=0", "depth" },
					      { "depth=1025", "depth" },
					      { "depth=4294967297", "depth" },
					      { "depth=4,slots=0", "slots" },
					      { "slots=-1", "slots" },
					      { "fragments=0", "fragments" },
					      { "fragments=33", "fragments" },
					      { "window=lots", "window" },
					      { "split=1x", "split" },
					      { "checksum=maybe", "checksum" },
					      { "backoff=5", "backoff" },
					      { "keepalive=0s", "keepalive" },
					      { "peer_timeout=-1s", "peer_timeout" } };

	for_each(tune, bad)
		expect_refusal(try_open(LOOPBACK, TUNE((*tune)[0])), -EINVAL, (*tune)[1]);
	assert_int_equal(try_open(LOOPBACK, TUNE("")), 0);
	assert_int_equal(try_open(LOOPBACK, TUNE(" Eager = 4KiB , depth=8,")), 0);
}

static uint64_t small_max_under(const char *tune)
{
	struct node *server = node_open(TUNE(tune));

	return node_peer_info(node_join(server, TUNE(tune))).small_max;
}

MSG_TEST(the_tune_goes_on_top_of_the_environments)
{
	set_variable("ADVERB_TUNE", "eager=2k");
	assert_int_equal(small_max_under(NULL), 2 * KIB);
	assert_int_equal(small_max_under("depth=3"), 2 * KIB);
	assert_int_equal(small_max_under("eager=4k"), 4 * KIB);
	set_variable("ADVERB_TUNE", "depth=0");
	expect_refusal(try_open(NULL, NULL), -EINVAL, "ADVERB_TUNE");
}

MSG_TEST(an_unknown_device_or_device_setting_is_refused_and_named)
{
	static const char *const lists[] = { "absent0", "system:absent0", "adverb0,absent0" };
	const struct adv_ep_opts *built_in = ADV_OPTS(ep, .device = "adverb0");

	for_each(list, lists)
		expect_refusal(try_open(NULL, ADV_OPTS(ep, .device = *list)), -ENODEV, "absent0");
	set_variable("ADVERB_DEVICE", "absent0");
	expect_refusal(try_open(NULL, NULL), -ENODEV, "absent0");
	assert_int_equal(try_open(NULL, built_in), 0);
	set_variable("ADVERB_COPY", "pigeon");
	expect_refusal(try_open(NULL, built_in), -EINVAL, "ADVERB_COPY");
}

MSG_TEST(an_endpoint_with_two_devices_serves_each_kind_of_memory)
{
	struct node *server = node_open(ADV_OPTS(ep, .device = two_devices()));
	struct node *client = node_join(server, NULL);

	for_each(kind, memory_kinds) {
		const struct region region = region_make(server, *kind, LARGE, READ_WRITE);

		expect_done(client,
			    put_bytes(client, &region.key, 0, buffer_patterned(LARGE, 1), LARGE),
			    0);
		expect_connected(server, client);
		assert_pattern(region.bytes, LARGE, 1, 0);
	}
}

MSG_TEST(endpoint_options_may_be_older_or_newer)
{
	struct {
		struct adv_ep_opts known;
		uint64_t added;
	} newer = { .known.size = sizeof(newer) };
	const struct adv_ep_opts older = { .size = offsetof(struct adv_ep_opts, tune),
					   .tune = "never=read" };

	assert_int_equal(try_open(NULL, &older), 0);
	assert_int_equal(try_open(NULL, &newer.known), 0);
	newer.added = UINT64_C(1) << 63;
	expect_refusal(try_open(NULL, &newer.known), -E2BIG, "option");
	expect_refusal(try_open(NULL, ADV_OPTS(ep, .flags = 1U << 20)), -EINVAL, "flag");
	expect_refusal(try_open(NULL, &(struct adv_ep_opts){ .max_ops = 1 }), -EINVAL, "size");
}

MSG_TEST(peer_options_may_be_newer)
{
	struct node *server = node_open(NULL), *client = node_open(NULL);
	struct {
		struct adv_peer_opts known;
		uint64_t added;
	} newer = { .known.size = sizeof(newer), .added = 1 };
	const char *address = node_address(server);
	adv_peer peer;

	expect_refusal(adv_connect(client->ep, address, &newer.known, &peer), -E2BIG, "option");
	expect_refusal(adv_connect(client->ep, address, ADV_OPTS(peer, .flags = 1U << 20), &peer),
		       -EINVAL, "flag");
	expect_no_event(server, 0);
	newer.added = 0;
	node_dial(client, address, &newer.known);
	expect_up(client);
}

static void expect_every_post_refused(struct node *node, const struct adv_key *key,
				      const struct adv_op_opts *opts, int status, const char *word)
{
	struct adv_ep *ep = node->ep;
	const struct iovec *iov = IOV(buffer_blank(8), 8);

	expect_refusal(send_with(node, 1, SMALL, opts), status, word);
	expect_refusal(send_with(node, 1, LARGE, opts), status, word);
	expect_refusal(adv_sendv(ep, node->peer, 1, iov, 1, NULL, opts), status, word);
	expect_refusal(receive_from(node, node->peer, 1, SMALL, opts).op, status, word);
	expect_refusal(adv_recvv(ep, node->peer, 1, iov, 1, NULL, opts), status, word);
	expect_refusal(adv_serve(ep, node->peer, 1, NULL, opts), status, word);
	expect_refusal(adv_put(ep, node->peer, key, 0, iov, 1, NULL, opts), status, word);
	expect_refusal(adv_get(ep, node->peer, key, 0, iov, 1, NULL, opts), status, word);
	expect_refusal(adv_flush(ep, node->peer, NULL, opts), status, word);
}

PAIR_TEST(operation_options_may_be_older_or_newer)
{
	const struct region region = region_make(b, REGISTERED, SMALL, READ_WRITE);
	struct {
		struct adv_op_opts known;
		uint64_t added;
	} newer = { .known.size = sizeof(newer), .added = 1 };
	const struct adv_op_opts older = { .size = offsetof(struct adv_op_opts, deadline),
					   .deadline = 1 };
	const struct receive receive = receive_from(b, b->peer, 1, SMALL, &older);

	expect_every_post_refused(a, &region.key, &newer.known, -E2BIG, "option");
	expect_every_post_refused(a, &region.key, FLAGS(1U << 20), -EINVAL, "flag");
	expect_pending(b, receive.op);
	newer.added = 0;
	assert_int_equal(send_with(a, 1, SMALL, &newer.known), 0);
	expect_message(receive, 1, SMALL);
}

PAIR_TEST(a_handle_that_names_no_connection_is_refused)
{
	const struct region region = region_make(b, REGISTERED, SMALL, READ_WRITE);
	const adv_peer real = a->peer;
	const adv_peer wrong[] = { real + 1, real + (UINT64_C(1) << 32), UINT64_MAX };

	for_each(peer, wrong) {
		a->peer = *peer;
		expect_every_post_refused(a, &region.key, NULL, -EINVAL, "peer");
		assert_true(adv_peer_query(a->ep, *peer,
					   &(struct adv_peer_info){
						   .size = sizeof(struct adv_peer_info) }) < 0);
	}
	a->peer = ADV_ANY_PEER;
	assert_true(send_with(a, 1, SMALL, NULL) < 0);
	assert_true(put_bytes(a, &region.key, 0, "x", 1) < 0);
	a->peer = real;
	expect_connected(a, b);
}

PAIR_TEST(a_query_writes_no_more_than_the_callers_size)
{
	const size_t older = offsetof(struct adv_peer_info, small_max);
	struct adv_peer_info *info = buffer_blank(sizeof(*info));

	info->size = (uint32_t)older;
	must(adv_peer_query(a->ep, a->peer, info));
	assert_int_equal(info->size, older);
	assert_int_equal(info->state, ADV_EV_PEER_UP);
	assert_true(buffer_is_blank(&info->small_max, sizeof(*info) - older));
	info->size = 0;
	expect_refusal(adv_peer_query(b->ep, b->peer, info), -EINVAL, "size");
}

MSG_TEST(counters_have_distinct_names_and_start_at_zero)
{
	struct node *node = node_open(NULL);
	const char *names[128];
	uint64_t value;
	unsigned count = 0;

	for (; adv_counter(node->ep, count, &names[count], &value) == 0; count++) {
		assert_in_range(count, 0, ARRAY_SIZE(names) - 2);
		assert_int_equal(value, 0);
		for (unsigned i = 0; i < count; i++)
			assert_string_not_equal(names[i], names[count]);
	}
	assert_true(count > 0);
	assert_int_equal(adv_counter(node->ep, count, &names[count], &value), -ENOENT);
	assert_int_equal(adv_counter(node->ep, UINT32_MAX, &names[count], &value), -ENOENT);
}
