/* Connections between two hosts, through the stock librdmacm. */
#include "cm/hosts.h"

#include <net/if.h>
#include <rdma/rdma_verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { PORT = 7471, UDP_PORT = 4791, SKIPPED = 77, CROWD = 100 };

static void assert_peer(struct rdma_cm_id *id, const char *host, uint16_t port)
{
	union address expected = address_of(host, port);

	assert_memory_equal(rdma_get_peer_addr(id), &expected,
			    strchr(host, ':') ? sizeof(expected.v6) : sizeof(expected.v4));
}

/* Moves a greeting over a connected QP, whose receive must be posted before the peer is ready. */
struct mailbox {
	char sent[2000], received[2000];
	struct ibv_mr *mr;
};

static void prepare(struct rdma_cm_id *id, struct mailbox *box, char fill)
{
	add_qp(id);
	memset(box->sent, fill, sizeof(box->sent));
	box->mr = rdma_reg_msgs(id, box, sizeof(*box));
	assert_non_null(box->mr);
	assert_works(rdma_post_recv(id, NULL, box->received, sizeof(box->received), box->mr));
}

static void greet(struct rdma_cm_id *id, struct mailbox *box, char expected)
{
	struct ibv_wc sent, received;

	assert_works(
		rdma_post_send(id, NULL, box->sent, sizeof(box->sent), box->mr, IBV_SEND_SIGNALED));
	assert_int_equal(rdma_get_send_comp(id, &sent), 1);
	assert_int_equal(sent.status, IBV_WC_SUCCESS);
	assert_int_equal(rdma_get_recv_comp(id, &received), 1);
	assert_int_equal(received.byte_len, sizeof(box->received));
	assert_int_equal(box->received[sizeof(box->received) - 1], expected);
	assert_works(rdma_dereg_mr(box->mr));
}

static const struct way {
	const char *host;
	enum ibv_mtu mtu;
} ways[] = { { FAR, IBV_MTU_1024 },
	     { FAR6, IBV_MTU_1024 },
	     { FAR_LINK_LOCAL, IBV_MTU_1024 },
	     { FAR_NARROW, IBV_MTU_512 } };

static void serve_every_way(struct peer *parent)
{
	listen_on(RDMA_PS_TCP, "::", PORT);
	peer_signal(parent);
	for (size_t i = 0; i < ARRAY_SIZE(ways); i++) {
		struct happening request = expect(servers, RDMA_CM_EVENT_CONNECT_REQUEST);
		struct mailbox box;
		uint16_t port;

		assert_string_equal(request.data, "ping");
		peer_receive(parent, &port, sizeof(port));
		if (i < 2)
			assert_peer(request.id, i ? NEAR6 : NEAR, port);
		prepare(request.id, &box, 's');
		assert_works(rdma_accept(request.id,
					 &(struct rdma_conn_param){ .private_data = "pong",
								    .private_data_len = 5 }));
		expect(servers, RDMA_CM_EVENT_ESTABLISHED);
		assert_int_equal(attributes_of(request.id->qp).path_mtu, ways[i].mtu);
		greet(request.id, &box, 'c');
		peer_meet(parent);
		expect(servers, RDMA_CM_EVENT_DISCONNECTED);
		assert_works(rdma_disconnect(request.id));
	}
}

TEST(hosts_connect_talk_and_disconnect_with_the_mtu_of_the_path)
{
	struct peer server = start_far(serve_every_way);

	peer_await(&server);
	for (size_t i = 0; i < ARRAY_SIZE(ways); i++) {
		struct rdma_cm_id *id = new_id(clients, RDMA_PS_TCP);
		union address address = address_of(ways[i].host, PORT);
		struct mailbox box;

		if (strcmp(ways[i].host, FAR_LINK_LOCAL) == 0)
			address.v6.sin6_scope_id = if_nametoindex(NEAR_INTERFACE);
		assert_works(rdma_resolve_addr(id, NULL, &address.any, 2000));
		expect(clients, RDMA_CM_EVENT_ADDR_RESOLVED);
		assert_works(rdma_resolve_route(id, 2000));
		expect(clients, RDMA_CM_EVENT_ROUTE_RESOLVED);
		assert_int_equal(id->route.path_rec->mtu, IBV_MTU_1024);
		prepare(id, &box, 'c');
		assert_works(rdma_connect(id, &(struct rdma_conn_param){ .private_data = "ping",
									 .private_data_len = 5,
									 .retry_count = 7 }));
		peer_send(&server, &(uint16_t){ port_of(id) }, sizeof(uint16_t));
		assert_string_equal(expect(clients, RDMA_CM_EVENT_ESTABLISHED).data, "pong");
		assert_int_equal(attributes_of(id->qp).path_mtu, ways[i].mtu);
		greet(id, &box, 's');
		peer_meet(&server);
		assert_works(rdma_disconnect(id));
		assert_int_equal(expect(clients, RDMA_CM_EVENT_DISCONNECTED).status, 0);
		if (i == 0)
			expect(clients, RDMA_CM_EVENT_TIMEWAIT_EXIT);
	}
	peer_join(&server);
}

static void answer_and_refuse(struct peer *parent)
{
	listen_on(RDMA_PS_UDP, FAR, PORT);
	listen_on(RDMA_PS_TCP, FAR, PORT);
	peer_signal(parent);
	assert_works(rdma_accept(expect(servers, RDMA_CM_EVENT_CONNECT_REQUEST).id,
				 &(struct rdma_conn_param){ .qp_num = 0x1234 }));
	assert_works(rdma_reject(expect(servers, RDMA_CM_EVENT_CONNECT_REQUEST).id, "no", 3));
	peer_await(parent);
}

TEST(look_ups_and_refusals_cross_the_wire)
{
	struct peer server = start_far(answer_and_refuse);
	const union address far = address_of(FAR, 0);

	peer_await(&server);
	assert_works(rdma_connect(aim_at(RDMA_PS_UDP, FAR, PORT), NULL));

	struct happening found = expect(clients, RDMA_CM_EVENT_ESTABLISHED);

	assert_int_equal(found.ud.qp_num, 0x1234);
	assert_int_equal(found.ud.qkey, RDMA_UDP_QKEY);
	assert_memory_equal(found.ud.ah_attr.grh.dgid.raw + 12, &far.v4.sin_addr, 4);

	call(FAR, PORT);
	assert_string_equal(expect(clients, RDMA_CM_EVENT_REJECTED).data, "no");
	log_capture();
	call(FAR_NARROW, PORT);
	assert_int_equal(expect(clients, RDMA_CM_EVENT_REJECTED).status, REJECT_NO_LISTENER);
	assert_works(rdma_connect(aim_at(RDMA_PS_UDP, FAR, PORT + 1), NULL));
	assert_int_equal(expect(clients, RDMA_CM_EVENT_UNREACHABLE).status, 1);
	assert_int_equal(log_count("nobody listens"), 2);
	peer_signal(&server);
	peer_join(&server);
}

static void assert_call_ends(const char *host, enum rdma_cm_event_type type, int status,
			     const char *cause)
{
	log_capture();
	call(host, PORT);

	const int actual = expect(clients, type).status;

	assert_int_equal(log_count(cause), 1);
	assert_int_equal(actual, status);
}

TEST(a_closed_port_or_a_missing_host_is_named)
{
	struct rdma_cm_id *id = new_id(clients, RDMA_PS_TCP);
	union address nowhere = address_of(NO_ROUTE, PORT);

	log_capture();
	assert_works(rdma_resolve_addr(id, NULL, &nowhere.any, 2000));
	assert_int_equal(expect(clients, RDMA_CM_EVENT_ADDR_ERROR).status, -ENETUNREACH);
	assert_int_equal(log_count("no route"), 1);
	assert_call_ends(FAR, RDMA_CM_EVENT_REJECTED, REJECT_NO_LISTENER,
			 "UDP port 4791 is closed");
	assert_call_ends(NOBODY_THERE, RDMA_CM_EVENT_UNREACHABLE, -EHOSTUNREACH,
			 "the host is down");
}

TEST(silence_is_put_down_to_a_firewall)
{
	assert_call_ends(BLACK_HOLE, RDMA_CM_EVENT_UNREACHABLE, -ETIMEDOUT,
			 "a firewall drops UDP port 4791");
}

static uint16_t own_port(struct peer *parent)
{
	uint16_t port;

	peer_receive(parent, &port, sizeof(port));
	return port;
}

static void serve_crowd(struct peer *parent)
{
	unsigned established = 0;

	listen_on(RDMA_PS_TCP, "0.0.0.0", own_port(parent));
	peer_signal(parent);
	while (established < CROWD) {
		struct rdma_cm_event *event;

		await_event(servers);
		assert_works(rdma_get_cm_event(servers, &event));
		if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST)
			assert_works(rdma_accept(
				adopt(event->id),
				&(struct rdma_conn_param){ .qp_num = event->param.conn.qp_num +
								     ANSWER_QPN_OFFSET }));
		else
			assert_int_equal(event->event, RDMA_CM_EVENT_ESTABLISHED);
		established += event->event == RDMA_CM_EVENT_ESTABLISHED;
		rdma_ack_cm_event(event);
	}
	peer_meet(parent);
}

static void call_in_a_crowd(struct peer *parent)
{
	const uint16_t port = own_port(parent);
	struct rdma_cm_id *ids[CROWD];

	for (int i = 0; i < CROWD; i++)
		ids[i] = aim_at(RDMA_PS_TCP, FAR, port);
	for (int i = 0; i < CROWD; i++)
		assert_works(rdma_connect(ids[i],
					  &(struct rdma_conn_param){ .qp_num = port_of(ids[i]) }));
	for (int i = 0; i < CROWD; i++)
		confirm();
	for (int i = 0; i < CROWD; i++)
		expect(clients, RDMA_CM_EVENT_DISCONNECTED);
}

static void stand_by(struct peer *parent)
{
	listen_on(RDMA_PS_TCP, "0.0.0.0", own_port(parent));
	peer_signal(parent);
	peer_await(parent);
}

static struct peer given_port(struct peer peer, int port)
{
	peer_send(&peer, &(uint16_t){ (uint16_t)port }, sizeof(uint16_t));
	return peer;
}

static struct peer listening(struct peer peer, int port)
{
	given_port(peer, port);
	peer_await(&peer);
	return peer;
}

TEST(processes_share_the_port_while_others_are_stopped_and_killed)
{
	enum { PAIRS = 3 };
	struct peer founders[] = { listening(start_far(stand_by), PORT - 1),
				   listening(start_near(stand_by), PORT - 1) };
	struct peer stopped = listening(start_far(stand_by), PORT - 2), listeners[PAIRS],
		    callers[PAIRS];
	struct rdma_cm_id *ids[CROWD];

	for (int i = 0; i < PAIRS; i++) {
		listeners[i] = listening(start_far(serve_crowd), PORT + i);
		callers[i] = start_near(call_in_a_crowd);
	}
	peer_stop(&stopped);
	for (int i = 0; i < CROWD; i++)
		ids[i] = call(FAR, PORT - 2);
	for (int i = 0; i < PAIRS; i++)
		given_port(callers[i], PORT + i);
	peer_kill(&founders[0]);
	peer_kill(&founders[1]);
	for (int i = 0; i < PAIRS; i++)
		peer_await(&listeners[i]);
	assert_false(has_event(clients));
	for (int i = 0; i < CROWD; i++)
		destroy_id(ids[i]);
	for (int i = 0; i < PAIRS; i++) {
		peer_signal(&listeners[i]);
		peer_join(&callers[i]);
		peer_join(&listeners[i]);
	}
	peer_kill(&stopped);
}

static void call_with_a_fixed_qp(struct peer *parent)
{
	struct rdma_cm_id *id = aim_at(RDMA_PS_TCP, NEAR, PORT);

	peer_await(parent);
	assert_works(rdma_connect(id, &(struct rdma_conn_param){ .qp_num = 0x4242 }));
	assert_works(rdma_establish(expect(clients, RDMA_CM_EVENT_CONNECT_RESPONSE).id));
	peer_await(parent);
	exit(0); /* with its id */
}

TEST(a_process_that_exits_disconnects_and_a_killed_one_is_found_stale)
{
	struct peer first = start_far(call_with_a_fixed_qp),
		    second = start_far(call_with_a_fixed_qp);

	listen_on(RDMA_PS_TCP, NEAR, PORT);
	peer_signal(&first);

	struct rdma_cm_id *old = answer();

	expect(servers, RDMA_CM_EVENT_ESTABLISHED);
	peer_kill(&first);
	peer_signal(&second);
	assert_ptr_equal(expect(servers, RDMA_CM_EVENT_DISCONNECTED).id, old);

	struct rdma_cm_id *new = answer();

	expect(servers, RDMA_CM_EVENT_ESTABLISHED);
	peer_signal(&second);
	assert_ptr_equal(expect(servers, RDMA_CM_EVENT_DISCONNECTED).id, new);
	assert_works(rdma_disconnect(new));
	peer_join(&second);
}

static void call_and_stay(struct peer *parent)
{
	peer_await(parent);
	for (int i = 0; i < CROWD; i++) {
		call(NEAR, PORT);
		confirm();
	}
	peer_await(parent);
}

static void let_call(struct peer *caller)
{
	peer_signal(caller);
	for (int i = 0; i < CROWD; i++) {
		answer();
		expect(servers, RDMA_CM_EVENT_ESTABLISHED);
	}
}

static void expect_disconnects(int count)
{
	for (int i = 0; i < count; i++)
		destroy_id(expect(servers, RDMA_CM_EVENT_DISCONNECTED).id);
}

/* The first is the one that watches the others, and the last two die together. */
TEST(survivors_disconnect_the_peers_of_killed_processes)
{
	struct peer callers[5];

	for (size_t i = 0; i < ARRAY_SIZE(callers); i++)
		callers[i] = start_far(call_and_stay);
	listen_on(RDMA_PS_TCP, NEAR, PORT);
	for (size_t i = 0; i < ARRAY_SIZE(callers); i++)
		let_call(&callers[i]);
	peer_kill(&callers[1]);
	expect_disconnects(CROWD);
	peer_kill(&callers[0]);
	expect_disconnects(CROWD);
	peer_stop(&callers[2]);
	peer_kill(&callers[3]);
	peer_kill(&callers[4]);
	peer_continue(&callers[2]);
	expect_disconnects(2 * CROWD);
	pause_for(20 * MILLISECOND);
	assert_false(has_event(servers)); /* the survivor's connections last */
	peer_signal(&callers[2]);
	expect_disconnects(CROWD);
	peer_join(&callers[2]);
}

static int take_udp_port(uint16_t port)
{
	union address address = address_of("0.0.0.0", port);
	int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	if (bind(fd, &address.any, sizeof(address.v4)) == 0)
		return fd;
	close(fd);
	return -1;
}

static bool udp_port_is_free(uint16_t port)
{
	return close(take_udp_port(port)) == 0;
}

static void reopen_with(const char *link, uint16_t udp_port)
{
	char number[8];

	rig_close(NULL);
	snprintf(number, sizeof(number), "%u", udp_port);
	setenv("ADVERB_LINK", link, 1);
	setenv("ADVERB_UDP_PORT", number, 1);
	rig_open(NULL);
}

static void connect_here(const char *listening_at, const char *called, uint16_t port)
{
	listen_on(RDMA_PS_TCP, listening_at, port);
	call(called, port);
	answer();
	confirm();
	expect(servers, RDMA_CM_EVENT_ESTABLISHED);
}

TEST(the_port_is_opened_only_for_other_hosts)
{
	reopen_with("shm", UDP_PORT + 1);
	connect_here("0.0.0.0", NEAR, PORT);
	assert_true(udp_port_is_free(UDP_PORT + 1));
	reopen_with("auto", UDP_PORT + 1);
	connect_here("127.0.0.1", "127.0.0.1", PORT);
	assert_true(udp_port_is_free(UDP_PORT + 1));
	connect_here(NEAR, NEAR, PORT);
	assert_false(udp_port_is_free(UDP_PORT + 1));
	reopen_with("udp", UDP_PORT + 2);
	connect_here("127.0.0.1", "127.0.0.1", PORT);
	assert_false(udp_port_is_free(UDP_PORT + 2));
}

TEST(without_the_port_a_listener_serves_this_host_and_says_so_once)
{
	assert_true(take_udp_port(UDP_PORT + 3) >= 0);
	reopen_with("auto", UDP_PORT + 3);
	log_capture();
	connect_here("0.0.0.0", NEAR, PORT);
	connect_here(NEAR, NEAR, PORT + 1);
	assert_int_equal(log_count("--udp-port"), 1);
	assert_fails(rdma_connect(aim_at(RDMA_PS_TCP, FAR, PORT),
				  &(struct rdma_conn_param){ .qp_num = 2 }),
		     EADDRINUSE);
}

static void hear_the_group(struct peer *parent)
{
	struct rdma_cm_id *id = new_id(servers, RDMA_PS_UDP);
	union address group = address_of("239.1.2.3", 0);
	char received[sizeof(struct ibv_grh) + 8];
	struct ibv_wc wc;

	assert_works(bind_to(id, FAR, 0));
	add_qp(id);

	struct ibv_mr *mr = rdma_reg_msgs(id, received, sizeof(received));

	assert_works(rdma_post_recv(id, NULL, received, sizeof(received), mr));
	assert_works(rdma_join_multicast(id, &group.any, NULL));
	expect(servers, RDMA_CM_EVENT_MULTICAST_JOIN);
	peer_signal(parent);
	assert_int_equal(rdma_get_recv_comp(id, &wc), 1);
	assert_string_equal(received + sizeof(struct ibv_grh), "to all");
	assert_works(rdma_leave_multicast(id, &group.any));
	assert_works(rdma_dereg_mr(mr));
}

TEST(a_group_has_members_on_other_hosts)
{
	struct peer member = start_far(hear_the_group);
	struct rdma_cm_id *id = new_id(clients, RDMA_PS_UDP);
	union address group = address_of("239.1.2.3", 0);
	char sent[] = "to all";

	assert_works(rdma_resolve_addr(id, NULL, &group.any, 2000));
	expect(clients, RDMA_CM_EVENT_ADDR_RESOLVED);
	add_qp(id);
	assert_works(rdma_join_multicast(id, &group.any, NULL));

	struct happening joined = expect(clients, RDMA_CM_EVENT_MULTICAST_JOIN);
	struct ibv_ah *ah = ibv_create_ah(id->pd, &joined.ud.ah_attr);
	struct ibv_mr *mr = rdma_reg_msgs(id, sent, sizeof(sent));

	peer_await(&member);
	assert_works(rdma_post_ud_send(id, NULL, sent, sizeof(sent), mr, 0, ah, joined.ud.qp_num));
	peer_join(&member);
	assert_works(rdma_leave_multicast(id, &group.any));
	assert_works(ibv_destroy_ah(ah) || rdma_dereg_mr(mr));
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		ON_HOSTS(a_closed_port_or_a_missing_host_is_named, .timeout_ms = "1000"),
		ON_HOSTS(silence_is_put_down_to_a_firewall, .timeout_ms = "8"),
		ON_HOSTS(hosts_connect_talk_and_disconnect_with_the_mtu_of_the_path),
		ON_HOSTS(look_ups_and_refusals_cross_the_wire, .timeout_ms = "1000"),
		ON_HOSTS(processes_share_the_port_while_others_are_stopped_and_killed),
		ON_HOSTS(a_process_that_exits_disconnects_and_a_killed_one_is_found_stale,
			 .timeout_ms = "100000"),
		ON_HOSTS(survivors_disconnect_the_peers_of_killed_processes, .timeout_ms = "1000"),
		ON_HOSTS(the_port_is_opened_only_for_other_hosts),
		ON_HOSTS(without_the_port_a_listener_serves_this_host_and_says_so_once),
		ON_HOSTS(a_group_has_members_on_other_hosts),
	};

	if (hosts_make())
		return run_test_program(argc, argv, tests);
	printf("skipped: cannot make namespaces: %s\n", strerror(errno));
	return SKIPPED;
}
