/* UD ids: look-ups (SIDR) and multicast groups. */
#include "cm/rig.h"

#include <string.h>

#define HOST "127.0.0.1"

enum { PORT = 7471, REQUEST_DATA = 180, REPLY_DATA = 136, NO_LISTENER = 1, REJECTED = 2 };

static struct rdma_conn_param saying(const char *text, uint8_t length)
{
	static char padded[256];

	strncpy(padded, text, sizeof(padded) - 1);
	return (struct rdma_conn_param){ .private_data = padded, .private_data_len = length };
}

static struct rdma_cm_id *look_up(enum rdma_port_space space, uint16_t port)
{
	struct rdma_cm_id *client = aim_at(space, HOST, port);
	struct rdma_conn_param params = saying("", REQUEST_DATA + 1);

	add_qp(client);
	assert_fails(rdma_connect(client, &params), EINVAL);
	params = saying("who is there?", REQUEST_DATA);
	assert_works(rdma_connect(client, &params));
	return client;
}

TEST(a_look_up_yields_an_address_that_works)
{
	const enum rdma_port_space spaces[] = { RDMA_PS_UDP, RDMA_PS_IPOIB };

	for (size_t i = 0; i < ARRAY_SIZE(spaces); i++) {
		listen_on(spaces[i], "0.0.0.0", PORT);

		struct rdma_cm_id *client = look_up(spaces[i], PORT);
		struct happening request = expect(servers, RDMA_CM_EVENT_CONNECT_REQUEST);
		struct rdma_conn_param params = saying("me", REPLY_DATA);

		assert_int_equal(request.ud.private_data_len, REQUEST_DATA);
		assert_string_equal(request.data, "who is there?");
		add_qp(request.id);
		assert_works(rdma_accept(request.id, &params));

		struct happening reply = expect(clients, RDMA_CM_EVENT_ESTABLISHED);

		assert_int_equal(reply.ud.private_data_len, REPLY_DATA);
		assert_string_equal(reply.data, "me");
		assert_int_equal(reply.ud.qkey, RDMA_UDP_QKEY);
		pass_message(client->qp, request.id->qp, &reply.ud);
		assert_false(has_event(servers));
	}
}

TEST(a_refused_look_up_is_unreachable_with_its_status)
{
	listen_on(RDMA_PS_UDP, HOST, PORT);
	look_up(RDMA_PS_UDP, PORT + 1);
	assert_int_equal(expect(clients, RDMA_CM_EVENT_UNREACHABLE).status, NO_LISTENER);

	look_up(RDMA_PS_UDP, PORT);
	assert_works(rdma_reject(expect(servers, RDMA_CM_EVENT_CONNECT_REQUEST).id, "no", 3));

	struct happening refusal = expect(clients, RDMA_CM_EVENT_UNREACHABLE);

	assert_int_equal(refusal.status, REJECTED);
	assert_string_equal(refusal.data, "no");
}

static struct rdma_cm_id *member(void)
{
	struct rdma_cm_id *id = new_id(clients, RDMA_PS_UDP);

	assert_works(bind_to(id, HOST, 0));
	add_qp(id);
	return id;
}

static struct rdma_ud_param join(struct rdma_cm_id *id, union address *group, uint32_t flags)
{
	struct rdma_cm_join_mc_attr_ex attr = {
		.comp_mask = RDMA_CM_JOIN_MC_ATTR_ADDRESS | RDMA_CM_JOIN_MC_ATTR_JOIN_FLAGS,
		.join_flags = flags,
		.addr = &group->any,
	};

	assert_works(rdma_join_multicast_ex(id, &attr, group));

	struct happening joined = expect(clients, RDMA_CM_EVENT_MULTICAST_JOIN);

	assert_ptr_equal(joined.id, id);
	assert_ptr_equal(joined.ud.private_data, group);
	return joined.ud;
}

TEST(members_hear_a_sender_that_only_sends)
{
	union address groups[] = { address_of("239.1.2.3", 0), address_of("ff0e::1:2", 0) };

	for (size_t i = 0; i < ARRAY_SIZE(groups); i++) {
		struct rdma_cm_id *sender = member(), *receiver = member();
		struct rdma_ud_param route =
			join(sender, &groups[i], RDMA_MC_JOIN_FLAG_SENDONLY_FULLMEMBER);

		join(receiver, &groups[i], RDMA_MC_JOIN_FLAG_FULLMEMBER);
		assert_int_equal(route.qp_num, 0xffffff);
		pass_message(sender->qp, receiver->qp, &route);
		assert_works(rdma_leave_multicast(receiver, &groups[i].any));
		assert_works(rdma_leave_multicast(sender, &groups[i].any));
		assert_fails(rdma_leave_multicast(sender, &groups[i].any), EADDRNOTAVAIL);
	}
}

TEST(leaving_withdraws_the_event_of_a_join)
{
	struct rdma_cm_id *id = member();
	union address group = address_of("239.1.2.3", 0);

	assert_works(rdma_join_multicast(id, &group.any, NULL));
	assert_true(has_event(clients));
	assert_works(rdma_leave_multicast(id, &group.any));
	assert_false(has_event(clients));
}

TEST(a_join_needs_a_bound_ud_id_and_a_group)
{
	union address group = address_of("239.1.2.3", 0), host = address_of(HOST, 0);
	struct rdma_cm_id *connected = new_id(clients, RDMA_PS_TCP);

	assert_works(bind_to(connected, HOST, PORT));
	assert_fails(rdma_join_multicast(connected, &group.any, NULL), EINVAL);
	assert_fails(rdma_join_multicast(new_id(clients, RDMA_PS_UDP), &group.any, NULL), EINVAL);
	assert_fails(rdma_join_multicast(member(), &host.any, NULL), EINVAL);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		rig_test(a_look_up_yields_an_address_that_works),
		rig_test(a_refused_look_up_is_unreachable_with_its_status),
		rig_test(members_hear_a_sender_that_only_sends),
		rig_test(leaving_withdraws_the_event_of_a_join),
		rig_test(a_join_needs_a_bound_ud_id_and_a_group),
	};

	return run_test_program(argc, argv, tests);
}
