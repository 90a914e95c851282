/* Connecting, rejecting and disconnecting. */
#include "cm/rig.h"
#include "support/prng.h"

#include <stdlib.h>
#include <string.h>

#define HOST "127.0.0.1"

enum { PORT = 7471, REQUEST_DATA = 56, REPLY_DATA = 196, REJECT_DATA = 148 };

static uint8_t noise[256];

static struct rdma_conn_param with_data(uint8_t length)
{
	return (struct rdma_conn_param){ .qp_num = 2,
					 .private_data = noise,
					 .private_data_len = length };
}

static void assert_data(const struct happening *seen, uint8_t given, uint8_t room)
{
	uint8_t expected[256] = { 0 };

	memcpy(expected, noise, given);
	assert_int_equal(seen->conn.private_data_len, room);
	assert_memory_equal(seen->data, expected, room);
}

TEST(a_connection_carries_data_both_ways)
{
	struct pair pair = connect_pair(HOST, NULL, NULL);

	destroy_id(pair.listener);
	pass_message(pair.client->qp, pair.server->qp, NULL);
	pass_message(pair.server->qp, pair.client->qp, NULL);
}

TEST(private_data_arrives_padded_to_its_limit)
{
	listen_on(RDMA_PS_TCP, HOST, PORT);
	for (uint8_t spare = 0; spare <= 50; spare += 50) {
		struct rdma_cm_id *client = aim_at(RDMA_PS_TCP, HOST, PORT);
		struct rdma_conn_param params = with_data(REQUEST_DATA + 1);

		assert_fails(rdma_connect(client, &params), EINVAL);
		params = with_data(REQUEST_DATA - spare);
		assert_works(rdma_connect(client, &params));

		struct happening seen = expect(servers, RDMA_CM_EVENT_CONNECT_REQUEST);

		assert_data(&seen, REQUEST_DATA - spare, REQUEST_DATA);
		params = with_data(REPLY_DATA - spare);
		assert_works(rdma_accept(seen.id, &params));
		seen = expect(clients, RDMA_CM_EVENT_CONNECT_RESPONSE);
		assert_data(&seen, REPLY_DATA - spare, REPLY_DATA);
	}
}

TEST(an_oversized_reply_rejects_the_request)
{
	struct rdma_conn_param params = with_data(REPLY_DATA + 1);

	listen_on(RDMA_PS_TCP, HOST, PORT);
	call(HOST, PORT);
	assert_fails(rdma_accept(expect(servers, RDMA_CM_EVENT_CONNECT_REQUEST).id, &params),
		     EINVAL);
	assert_int_equal(expect(clients, RDMA_CM_EVENT_REJECTED).status, REJECT_CONSUMER);
}

TEST(either_end_can_reject_with_data)
{
	listen_on(RDMA_PS_TCP, HOST, PORT);
	call(HOST, PORT);

	struct rdma_cm_id *server = expect(servers, RDMA_CM_EVENT_CONNECT_REQUEST).id;

	assert_fails(rdma_reject(server, noise, REJECT_DATA + 1), EINVAL);
	assert_works(rdma_reject(server, noise, REJECT_DATA));
	assert_fails(rdma_reject(server, NULL, 0), EINVAL);

	struct happening seen = expect(clients, RDMA_CM_EVENT_REJECTED);

	assert_int_equal(seen.status, REJECT_CONSUMER);
	assert_data(&seen, REJECT_DATA, REJECT_DATA);

	call(HOST, PORT);
	answer();
	assert_works(rdma_reject_ece(expect(clients, RDMA_CM_EVENT_CONNECT_RESPONSE).id, noise, 9));
	seen = expect(servers, RDMA_CM_EVENT_REJECTED);
	assert_int_equal(seen.status, 35);
	assert_data(&seen, 9, REJECT_DATA);
}

TEST(destroying_an_id_rejects_what_it_had_begun)
{
	struct rdma_cm_id *listener = listen_on(RDMA_PS_TCP, HOST, PORT);
	struct rdma_cm_id *client = call(HOST, PORT);

	answer();
	destroy_id(client);
	expect(servers, RDMA_CM_EVENT_REJECTED);

	call(HOST, PORT);
	destroy_id(expect(servers, RDMA_CM_EVENT_CONNECT_REQUEST).id);
	assert_int_equal(expect(clients, RDMA_CM_EVENT_REJECTED).status, REJECT_CONSUMER);

	call(HOST, PORT);
	await_event(servers);
	destroy_id(listener);
	assert_false(has_event(servers));
	assert_int_equal(expect(clients, RDMA_CM_EVENT_REJECTED).status, REJECT_CONSUMER);

	call(HOST, PORT);
	assert_int_equal(expect(clients, RDMA_CM_EVENT_REJECTED).status, REJECT_NO_LISTENER);
}

TEST(a_new_listener_on_an_old_port_gets_the_requests)
{
	for (int round = 0; round < 50; round++) {
		struct rdma_cm_id *listener = listen_on(RDMA_PS_TCP, HOST, PORT);

		call(HOST, PORT);
		assert_ptr_equal(expect(servers, RDMA_CM_EVENT_CONNECT_REQUEST).listener, listener);
		destroy_id(listener);
	}
}

TEST(depths_and_retry_counts_reach_the_qps)
{
	struct rdma_conn_param asked = { .responder_resources = RDMA_MAX_RESP_RES,
					 .initiator_depth = 5,
					 .retry_count = 15,
					 .rnr_retry_count = 2 };
	struct rdma_conn_param granted = { .responder_resources = 3,
					   .initiator_depth = RDMA_MAX_INIT_DEPTH,
					   .rnr_retry_count = 15 };
	struct pair pair = connect_pair(HOST, &asked, &granted);
	struct ibv_qp_attr client = attributes_of(pair.client->qp);
	struct ibv_qp_attr server = attributes_of(pair.server->qp);
	struct ibv_device_attr device;

	assert_int_equal(ibv_query_device(pair.client->verbs, &device), 0);
	assert_int_equal(client.max_dest_rd_atomic, device.max_qp_rd_atom);
	assert_int_equal(server.max_rd_atomic, device.max_qp_init_rd_atom);
	assert_int_equal(client.max_rd_atomic, 3);
	assert_int_equal(server.max_dest_rd_atomic, 3);
	assert_int_equal(client.retry_cnt, 7);
	assert_int_equal(server.retry_cnt, 7);
	assert_int_equal(client.rnr_retry, 7);
	assert_int_equal(server.rnr_retry, 2);
	assert_true(server.qp_access_flags & IBV_ACCESS_REMOTE_READ);

	pair = connect_pair(HOST, &(struct rdma_conn_param){ 0 }, NULL);
	assert_int_equal(attributes_of(pair.server->qp).qp_access_flags, IBV_ACCESS_REMOTE_WRITE);
}

static struct ibv_qp_attr attributes_for(struct rdma_cm_id *id, enum ibv_qp_state state, int *mask)
{
	struct ibv_qp_attr attr = { .qp_state = state };

	assert_works(rdma_init_qp_attr(id, &attr, mask));
	return attr;
}

TEST(type_of_service_and_ack_timeout_reach_both_ends)
{
	struct rdma_cm_id *client = new_id(clients, RDMA_PS_TCP);
	uint8_t service = 0x68, timeout = 11;
	int mask;

	listen_on(RDMA_PS_TCP, HOST, PORT);
	assert_fails(set_flag(client, RDMA_OPTION_ID_TOS, 1), EINVAL);
	assert_fails(set_flag(client, 99, 1), ENOSYS);
	assert_fails(rdma_set_option(new_id(clients, RDMA_PS_UDP), RDMA_OPTION_ID,
				     RDMA_OPTION_ID_ACK_TIMEOUT, &timeout, 1),
		     EINVAL);
	assert_works(rdma_set_option(client, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &service, 1));
	assert_works(
		rdma_set_option(client, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &timeout, 1));
	resolve(client, HOST, PORT);
	assert_works(rdma_connect(client, &(struct rdma_conn_param){ .qp_num = 2 }));

	struct rdma_cm_id *ip[] = { answer(), expect(clients, RDMA_CM_EVENT_CONNECT_RESPONSE).id };

	for (size_t i = 0; i < ARRAY_SIZE(ip); i++) {
		assert_int_equal(attributes_for(ip[i], IBV_QPS_RTS, &mask).timeout, timeout);
		assert_int_equal(
			attributes_for(ip[i], IBV_QPS_RTR, &mask).ah_attr.grh.traffic_class,
			service);
	}
}

static struct ibv_qp *own_qp(struct rdma_cm_id *id)
{
	struct ibv_cq *cq = ibv_create_cq(id->verbs, 8, NULL, NULL, 0);
	struct ibv_qp_init_attr init = {
		.send_cq = cq, .recv_cq = cq, .qp_type = IBV_QPT_RC, .cap = { 4, 4, 1, 1, 0 }
	};
	struct ibv_qp *qp = ibv_create_qp(id->pd, &init);

	assert_non_null(qp);
	return qp;
}

static void make_ready(struct rdma_cm_id *id, struct ibv_qp *qp)
{
	for (enum ibv_qp_state state = IBV_QPS_INIT; state <= IBV_QPS_RTS; state++) {
		int mask;
		struct ibv_qp_attr attr = attributes_for(id, state, &mask);

		assert_int_equal(ibv_modify_qp(qp, &attr, mask), 0);
	}
}

static void destroy_own_qp(struct ibv_qp *qp)
{
	struct ibv_cq *cq = qp->send_cq;

	assert_int_equal(ibv_destroy_qp(qp), 0);
	assert_int_equal(ibv_destroy_cq(cq), 0);
}

TEST(qps_that_the_program_owns_connect_by_number)
{
	listen_on(RDMA_PS_TCP, HOST, PORT);

	struct rdma_cm_id *client = aim_at(RDMA_PS_TCP, HOST, PORT);
	struct ibv_qp *near = own_qp(client), *far = own_qp(client);
	int mask;

	assert_works(rdma_connect(client, &(struct rdma_conn_param){ .qp_num = near->qp_num }));
	assert_fails(
		rdma_init_qp_attr(client, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_RTR }, &mask),
		EINVAL);
	assert_fails(rdma_establish(client), EINVAL);

	struct rdma_cm_id *server = expect(servers, RDMA_CM_EVENT_CONNECT_REQUEST).id;

	make_ready(server, far);
	assert_works(rdma_accept(server, &(struct rdma_conn_param){ .qp_num = far->qp_num }));
	expect(clients, RDMA_CM_EVENT_CONNECT_RESPONSE);
	make_ready(client, near);
	assert_false(has_event(servers));
	assert_works(rdma_establish(client));
	expect(servers, RDMA_CM_EVENT_ESTABLISHED);
	pass_message(near, far, NULL);
	pass_message(far, near, NULL);
	destroy_own_qp(near);
	destroy_own_qp(far);
}

/* Only rdma_create_ep() lets a program choose the type. */
static struct rdma_cm_id *endpoint(enum ibv_qp_type type, bool passive)
{
	union address address = address_of(HOST, PORT);
	struct rdma_addrinfo info = { .ai_flags = passive ? RAI_PASSIVE : 0,
				      .ai_qp_type = (int)type,
				      .ai_port_space = RDMA_PS_IB,
				      .ai_src_addr = passive ? &address.any : NULL,
				      .ai_dst_addr = &address.any };
	struct rdma_cm_id *id;

	assert_works(rdma_create_ep(&id, &info, NULL, NULL));
	assert_works(rdma_migrate_id(id, passive ? servers : clients));
	return adopt(id);
}

TEST(a_listener_takes_only_its_own_type_of_qp)
{
	assert_works(rdma_listen(endpoint(IBV_QPT_UC, true), 0));
	assert_works(rdma_connect(endpoint(IBV_QPT_RC, false), NULL));
	assert_int_equal(expect(clients, RDMA_CM_EVENT_REJECTED).status, REJECT_CONSUMER);

	struct rdma_cm_id *client = endpoint(IBV_QPT_UC, false);

	add_qp(client);
	assert_works(rdma_connect(client, NULL));

	struct rdma_cm_id *server = expect(servers, RDMA_CM_EVENT_CONNECT_REQUEST).id;

	add_qp(server);
	assert_works(rdma_accept(server, NULL));
	expect(clients, RDMA_CM_EVENT_ESTABLISHED);
	pass_message(client->qp, server->qp, NULL);
}

TEST(notify_stands_in_for_a_late_rtu)
{
	listen_on(RDMA_PS_TCP, HOST, PORT);

	struct rdma_cm_id *client = call(HOST, PORT), *server = answer();

	assert_fails(rdma_notify(server, IBV_EVENT_PATH_MIG), EINVAL);
	assert_works(rdma_notify(server, IBV_EVENT_COMM_EST));
	expect(servers, RDMA_CM_EVENT_ESTABLISHED);
	assert_fails(rdma_notify(server, IBV_EVENT_COMM_EST), EISCONN);
	confirm();
	assert_works(rdma_disconnect(client));
	expect(servers, RDMA_CM_EVENT_DISCONNECTED); /* and no second ESTABLISHED */
}

TEST(either_end_or_both_can_disconnect)
{
	struct pair pairs[3];

	for (int i = 0; i < 3; i++)
		pairs[i] = connect_pair(HOST, NULL, NULL);
	assert_works(rdma_disconnect(pairs[0].client));
	assert_works(rdma_disconnect(pairs[1].server));
	assert_works(rdma_disconnect(pairs[2].client));
	assert_works(rdma_disconnect(pairs[2].server));
	for (int side = 0; side < 2; side++) {
		struct rdma_event_channel *channel = side ? clients : servers;

		for (int i = 0; i < 6; i++) {
			struct rdma_cm_event *event;

			await_event(channel);
			assert_works(rdma_get_cm_event(channel, &event));

			struct rdma_cm_id *id = event->id;
			enum rdma_cm_event_type type = event->event;
			int status = event->status;

			rdma_ack_cm_event(event);
			assert_int_equal(status, 0);
			assert_int_equal(type, id->context ? RDMA_CM_EVENT_TIMEWAIT_EXIT
							   : RDMA_CM_EVENT_DISCONNECTED);
			id->context = id;
			assert_works(rdma_disconnect(id));
			assert_int_equal(attributes_of(id->qp).qp_state, IBV_QPS_ERR);
		}
		assert_false(has_event(channel));
	}
}

TEST(destroying_a_connected_id_disconnects_its_peer)
{
	struct pair pair = connect_pair(HOST, NULL, NULL);

	destroy_id(pair.server);
	assert_ptr_equal(expect(clients, RDMA_CM_EVENT_DISCONNECTED).id, pair.client);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		rig_test(a_connection_carries_data_both_ways),
		rig_test(private_data_arrives_padded_to_its_limit),
		rig_test(an_oversized_reply_rejects_the_request),
		rig_test(either_end_can_reject_with_data),
		rig_test(destroying_an_id_rejects_what_it_had_begun),
		rig_test(a_new_listener_on_an_old_port_gets_the_requests),
		rig_test(depths_and_retry_counts_reach_the_qps),
		rig_test(type_of_service_and_ack_timeout_reach_both_ends),
		rig_test(qps_that_the_program_owns_connect_by_number),
		rig_test(a_listener_takes_only_its_own_type_of_qp),
		rig_test(notify_stands_in_for_a_late_rtu),
		rig_test(either_end_or_both_can_disconnect),
		rig_test(destroying_a_connected_id_disconnects_its_peer),
	};
	struct prng prng = prng_seeded();

	prng_fill(&prng, noise, sizeof(noise));
	return run_test_program(argc, argv, tests);
}
