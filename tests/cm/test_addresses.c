/* Binding, resolving, and which listener a request reaches. The ports are our own fabric's. */
#include "cm/rig.h"
#include "support/peer.h"

#include <string.h>

enum { PORT = 7471 };

#define ELSEWHERE "203.0.113.77" /* reserved for documentation */

static void need_ipv6(void)
{
	struct rdma_cm_id *id = new_id(clients, RDMA_PS_TCP);

	if (bind_to(id, "::1", 0))
		skip();
}

static void assert_address(const struct sockaddr *actual, const char *host, uint16_t port)
{
	union address expected = address_of(host, port);

	assert_memory_equal(actual, &expected,
			    strchr(host, ':') ? sizeof(expected.v6) : sizeof(expected.v4));
}

static void check_addresses(const char *listening, const char *called, const char *source)
{
	struct rdma_cm_id *listener = listen_on(RDMA_PS_TCP, listening, 0);
	struct rdma_cm_id *client = call(called, port_of(listener));
	struct happening request = expect(servers, RDMA_CM_EVENT_CONNECT_REQUEST);

	assert_ptr_equal(request.listener, listener);
	assert_string_equal(ibv_get_device_name(request.id->verbs->device), "adverb0");
	assert_int_not_equal(port_of(client), 0);
	assert_address(rdma_get_local_addr(client), source, port_of(client));
	assert_address(rdma_get_peer_addr(request.id), source, port_of(client));
	assert_address(rdma_get_local_addr(request.id), called, port_of(listener));
	assert_memory_equal(&client->route.addr.addr.ibaddr.sgid,
			    &request.id->route.addr.addr.ibaddr.dgid, sizeof(union ibv_gid));
	assert_int_equal(request.id->route.num_paths, 1);
}

static void assert_unheard(enum rdma_port_space space, const char *host, uint16_t port)
{
	struct rdma_cm_id *client = aim_at(space, host, port);

	assert_works(rdma_connect(client, &(struct rdma_conn_param){ .qp_num = 2 }));
	assert_int_equal(expect(clients, RDMA_CM_EVENT_REJECTED).status, REJECT_NO_LISTENER);
}

TEST(both_ends_agree_on_ipv4_addresses)
{
	check_addresses("127.0.0.1", "127.0.0.1", "127.0.0.1");
	check_addresses("0.0.0.0", "127.0.0.9", "127.0.0.1");
}

TEST(both_ends_agree_on_ipv6_addresses)
{
	need_ipv6();
	check_addresses("::1", "::1", "::1");
	check_addresses("::", "::1", "::1");

	struct pair pair = connect_pair("::1", NULL, NULL);

	pass_message(pair.client->qp, pair.server->qp, NULL);
}

TEST(afonly_decides_whether_an_ipv6_wildcard_covers_ipv4)
{
	need_ipv6();
	for (int only = 0; only <= 1; only++) {
		struct rdma_cm_id *listener = new_id(servers, RDMA_PS_TCP);
		struct rdma_cm_id *rival = new_id(servers, RDMA_PS_TCP);

		assert_works(set_flag(listener, RDMA_OPTION_ID_AFONLY, only));
		assert_works(bind_to(listener, "::", 0));
		assert_works(rdma_listen(listener, 0));
		assert_fails(set_flag(listener, RDMA_OPTION_ID_AFONLY, only), EINVAL);
		if (only) {
			assert_unheard(RDMA_PS_TCP, "127.0.0.1", port_of(listener));
			assert_works(bind_to(rival, "0.0.0.0", port_of(listener)));
		} else {
			call("127.0.0.1", port_of(listener));
			assert_address(rdma_get_local_addr(answer()), "127.0.0.1",
				       port_of(listener));
			expect(clients, RDMA_CM_EVENT_CONNECT_RESPONSE);
			assert_fails(bind_to(rival, "0.0.0.0", port_of(listener)), EADDRNOTAVAIL);
		}
	}
}

TEST(a_request_reaches_only_its_own_address_port_and_space)
{
	listen_on(RDMA_PS_TCP, "127.0.0.1", PORT);
	assert_unheard(RDMA_PS_TCP, "127.0.0.2", PORT);
	assert_unheard(RDMA_PS_TCP, "127.0.0.1", PORT + 1);
	assert_unheard(RDMA_PS_IB, "127.0.0.1", PORT);
	assert_false(has_event(servers));
}

TEST(binds_clash_as_in_the_kernel)
{
	static const struct {
		const char *first, *second;
		int error;
	} cases[] = {
		{ "127.0.0.1", "127.0.0.1", EADDRINUSE },
		{ "127.0.0.1", "0.0.0.0", EADDRNOTAVAIL },
		{ "0.0.0.0", "127.0.0.1", EADDRNOTAVAIL },
		{ "0.0.0.0", "0.0.0.0", EADDRNOTAVAIL },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct rdma_cm_id *first = new_id(servers, RDMA_PS_TCP);
		struct rdma_cm_id *second = new_id(servers, RDMA_PS_TCP);
		struct rdma_cm_id *other_space = new_id(servers, RDMA_PS_UDP);

		assert_works(bind_to(first, cases[i].first, PORT));
		assert_fails(bind_to(first, cases[i].first, PORT + 1), EINVAL);
		assert_fails(bind_to(second, cases[i].second, PORT), cases[i].error);
		assert_works(bind_to(other_space, cases[i].second, PORT));
		destroy_id(first);
		assert_works(bind_to(second, cases[i].second, PORT));
		destroy_id(second);
		destroy_id(other_space);
	}
}

TEST(reuseaddr_shares_a_port_until_somebody_listens)
{
	struct rdma_cm_id *sharers[3], *loner = new_id(servers, RDMA_PS_TCP);

	for (size_t i = 0; i < ARRAY_SIZE(sharers); i++) {
		sharers[i] = new_id(servers, RDMA_PS_TCP);
		assert_works(set_flag(sharers[i], RDMA_OPTION_ID_REUSEADDR, 1));
	}
	assert_works(bind_to(sharers[0], "127.0.0.1", PORT));
	assert_works(bind_to(sharers[1], "127.0.0.1", PORT));
	assert_fails(bind_to(loner, "127.0.0.1", PORT), EADDRINUSE);
	assert_fails(rdma_listen(sharers[0], 0), EADDRINUSE);
	destroy_id(sharers[1]);
	assert_fails(bind_to(loner, "127.0.0.1", PORT), EADDRINUSE);
	assert_works(rdma_listen(sharers[0], 0));
	assert_fails(bind_to(sharers[2], "127.0.0.1", PORT), EADDRINUSE);
}

static void race_for_ports(struct peer *other, const char *host, bool *won, uint16_t count)
{
	for (uint16_t i = 0; i < count; i++) {
		struct rdma_cm_id *id = new_id(servers, RDMA_PS_TCP);

		peer_meet(other);
		won[i] = bind_to(id, host, (uint16_t)(PORT + i)) == 0;
	}
}

enum { RACES = 100 };

static void bind_wildcards(struct peer *parent, __attribute__((unused)) void *argument)
{
	bool won[RACES];

	rig_open(NULL);
	race_for_ports(parent, "0.0.0.0", won, RACES);
	peer_send(parent, won, sizeof(won));
	peer_await(parent);
	rig_close(NULL);
}

TEST(two_processes_never_both_win_a_port)
{
	struct peer rival = peer_start(bind_wildcards, NULL);
	bool mine[RACES], theirs[RACES];

	race_for_ports(&rival, "127.0.0.1", mine, RACES);
	peer_receive(&rival, theirs, sizeof(theirs));
	peer_signal(&rival);
	peer_join(&rival);
	for (int i = 0; i < RACES; i++)
		assert_false(mine[i] && theirs[i]);
}

TEST(only_a_specific_address_ties_an_id_to_the_device)
{
	assert_null(listen_on(RDMA_PS_TCP, "0.0.0.0", PORT)->verbs);
	assert_non_null(listen_on(RDMA_PS_TCP, "127.0.0.1", PORT + 1)->verbs);

	struct rdma_cm_id *unbound = new_id(servers, RDMA_PS_TCP);

	assert_works(rdma_listen(unbound, 0));
	assert_int_not_equal(port_of(unbound), 0);
}

TEST(another_hosts_address_is_an_error_on_the_shm_link_and_the_id_stays_usable)
{
	struct rdma_cm_id *id = new_id(clients, RDMA_PS_TCP);
	union address elsewhere = address_of(ELSEWHERE, PORT);

	assert_fails(bind_to(id, ELSEWHERE, 0), EADDRNOTAVAIL);
	assert_fails(bind_to(id, "fe80::1", 0), EINVAL);
	assert_works(rdma_resolve_addr(id, NULL, &elsewhere.any, 2000));
	assert_int_equal(expect(clients, RDMA_CM_EVENT_ADDR_ERROR).status, -EHOSTUNREACH);
	resolve(id, "127.0.0.1", PORT);
}

TEST(steps_out_of_order_are_refused)
{
	struct rdma_cm_id *id = new_id(clients, RDMA_PS_TCP);
	union address ipv4 = address_of("127.0.0.1", PORT), ipv6 = address_of("::1", PORT);
	struct rdma_conn_param params = { .qp_num = 2 };

	assert_works(bind_to(id, "127.0.0.1", PORT));
	assert_fails(rdma_resolve_route(id, 2000), EINVAL);
	assert_fails(rdma_resolve_addr(id, NULL, &ipv6.any, 2000), EINVAL);
	assert_works(rdma_resolve_addr(id, NULL, &ipv4.any, 2000));
	expect(clients, RDMA_CM_EVENT_ADDR_RESOLVED);
	assert_int_equal(port_of(id), PORT);
	assert_fails(rdma_resolve_addr(id, NULL, &ipv4.any, 2000), EINVAL);
	assert_fails(rdma_listen(id, 0), EINVAL);
	assert_fails(rdma_connect(id, &params), EINVAL);
	assert_fails(rdma_accept(id, &params), EINVAL);
	assert_fails(rdma_reject(id, NULL, 0), EINVAL);
	assert_fails(rdma_disconnect(id), EINVAL);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		rig_test(both_ends_agree_on_ipv4_addresses),
		rig_test(both_ends_agree_on_ipv6_addresses),
		rig_test(afonly_decides_whether_an_ipv6_wildcard_covers_ipv4),
		rig_test(a_request_reaches_only_its_own_address_port_and_space),
		rig_test(binds_clash_as_in_the_kernel),
		rig_test(reuseaddr_shares_a_port_until_somebody_listens),
		rig_test(two_processes_never_both_win_a_port),
		rig_test(only_a_specific_address_ties_an_id_to_the_device),
		rig_test(another_hosts_address_is_an_error_on_the_shm_link_and_the_id_stays_usable),
		rig_test(steps_out_of_order_are_refused),
	};

	return run_test_program(argc, argv, tests);
}
