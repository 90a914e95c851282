/* UD QPs and address handles. */
#include "echo.h"

#include <netinet/ip.h>
#include <string.h>

enum { SIZE = 16 * KIB, HOP_LIMIT = 37, TRAFFIC_CLASS = 0x68, FLOW_LABEL = 0xabcde };

#define USE_OWN_QKEY UINT32_C(0x80000000)

static struct ibv_port_attr port_of(const struct node *node)
{
	struct ibv_port_attr port;

	assert_ok(verbs->query_port(node->context, PORT, &port));
	return port;
}

static size_t mtu_of(const struct node *node)
{
	return (size_t)128 << port_of(node).active_mtu;
}

TEST(message_fits_one_mtu)
{
	struct node a, b;

	pair_open_as(&a, &b, IBV_QPT_UD, SIZE);

	const size_t mtu = mtu_of(&a);

	for (size_t length = 0; length <= mtu;
	     length += length < 200 || length >= mtu - 97 ? 1 : 97)
		deliver(&a, &b, length, length);
	post_receive(&b, 1, 0, SIZE);
	post(&a, IBV_WR_SEND, 1, 0, mtu + 1);
	expect_status(&a, 1, IBV_WC_LOC_LEN_ERR);
	await_arrivals(&a, &b);
	pair_close(&a, &b);
}

TEST(completion_names_the_sender)
{
	struct node a, b;

	pair_open_as(&a, &b, IBV_QPT_UD, SIZE);
	for (uint32_t with_immediate = 0; with_immediate < 2; with_immediate++) {
		struct work work =
			work_for(&a, with_immediate ? IBV_WR_SEND_WITH_IMM : IBV_WR_SEND, 1, 0, 5);

		work.wr.imm_data = 0xfeedf00d;
		post_receive(&b, 2, 0, SIZE);
		assert_ok(work_post(&a, work));
		assert_int_equal(expect_success(&a, 1).opcode, IBV_WC_SEND);

		const struct ibv_wc wc = expect_success(&b, 2);

		assert_int_equal(wc.opcode, IBV_WC_RECV);
		assert_int_equal(wc.byte_len, GRH_SIZE + 5);
		assert_int_equal(wc.src_qp, a.qp->qp_num);
		assert_int_equal(wc.pkey_index, 0);
		assert_int_equal(wc.wc_flags, IBV_WC_GRH | (with_immediate ? IBV_WC_WITH_IMM : 0));
		if (with_immediate)
			assert_int_equal(wc.imm_data, work.wr.imm_data);
	}
	pair_close(&a, &b);
}

TEST(header_and_message_scatter_like_one_buffer)
{
	enum { LENGTH = 300, GAP = KIB };
	static const size_t cuts[] = { 1, GRH_SIZE - 1, GRH_SIZE, GRH_SIZE + 1 };
	struct node a, b;

	pair_open_as(&a, &b, IBV_QPT_UD, SIZE);
	deliver(&a, &b, 1, LENGTH);
	for (size_t i = 0; i < ARRAY_SIZE(cuts); i++) {
		const size_t cut = cuts[i], rest = GRH_SIZE + LENGTH - cut;
		struct ibv_sge pieces[] = { piece_of(b.mr, GAP, cut),
					    piece_of(b.mr, 2 * GAP, rest) };
		struct ibv_recv_wr wr = { .wr_id = i, .sg_list = pieces, .num_sge = 2 }, *refused;

		memset(b.bytes + GAP, 0, 2 * GAP);
		assert_ok(ibv_post_recv(b.qp, &wr, &refused));
		transfer(&a, IBV_WR_SEND, LENGTH);
		expect_success(&b, i);
		assert_memory_equal(b.bytes + GAP, b.bytes, cut);
		assert_memory_equal(b.bytes + 2 * GAP, b.bytes + cut, rest);
	}
	pair_close(&a, &b);
}

TEST(receive_needs_room_for_the_header)
{
	struct node a, b;

	pair_open_as(&a, &b, IBV_QPT_UD, SIZE);
	post_receive(&b, 1, 0, GRH_SIZE + 7);
	transfer(&a, IBV_WR_SEND, 8);
	transfer(&a, IBV_WR_SEND, 7);
	assert_int_equal(expect_success(&b, 1).byte_len, GRH_SIZE + 7);
	pair_close(&a, &b);
}

static bool is_ipv4(const union ibv_gid *gid)
{
	static const uint8_t prefix[12] = { [10] = 0xff, [11] = 0xff };

	return memcmp(gid->raw, prefix, sizeof(prefix)) == 0;
}

static void check_ipv4_header(const uint8_t *bytes, const union ibv_gid *from,
			      const union ibv_gid *to)
{
	struct iphdr header;
	uint32_t sum = 0;

	memcpy(&header, bytes, sizeof(header));
	assert_int_equal(header.version, 4);
	assert_int_equal(header.ihl, 5);
	assert_int_equal(header.protocol, IPPROTO_UDP);
	assert_int_equal(header.ttl, HOP_LIMIT);
	assert_int_equal(header.tos, TRAFFIC_CLASS);
	assert_memory_equal(&header.saddr, from->raw + 12, 4);
	assert_memory_equal(&header.daddr, to->raw + 12, 4);
	for (size_t i = 0; i < sizeof(header); i += 2)
		sum += (uint32_t)bytes[i] << 8 | bytes[i + 1];
	assert_int_equal(sum % 0xffff, 0);
}

static void check_ipv6_header(const struct ibv_grh *header, const union ibv_gid *from,
			      const union ibv_gid *to)
{
	/* On a wire, flow labels are the kernel's business. */
	assert_int_equal(ntohl(header->version_tclass_flow),
			 6 << 28 | TRAFFIC_CLASS << 20 | (on_udp() ? 0 : FLOW_LABEL));
	assert_int_equal(header->next_hdr, IPPROTO_UDP);
	assert_int_equal(header->hop_limit, HOP_LIMIT);
	assert_memory_equal(&header->sgid, from, sizeof(*from));
	assert_memory_equal(&header->dgid, to, sizeof(*to));
}

/* `b` learns the way back from the message alone. */
static void send_and_reply(struct node *a, struct node *b, const struct ibv_ah_attr *from,
			   const struct ibv_ah_attr *to)
{
	struct ibv_qp_attr attr = connection_defaults();
	struct ibv_grh *header = (struct ibv_grh *)b->bytes;

	attr.ah_attr = *from;
	attr.ah_attr.grh =
		(struct ibv_global_route){ to->grh.dgid, FLOW_LABEL, from->grh.sgid_index,
					   HOP_LIMIT, TRAFFIC_CLASS };
	node_connect(a, node_address(b), attr);
	post_receive(b, 1, 0, SIZE);
	transfer(a, IBV_WR_SEND, 8);

	struct ibv_wc wc = expect_success(b, 1);

	if (is_ipv4(&to->grh.dgid)) {
		check_ipv4_header(b->bytes + GRH_SIZE / 2, &from->grh.dgid, &to->grh.dgid);
		assert_int_equal(wc.sl, 2);
	} else {
		check_ipv6_header(header, &from->grh.dgid, &to->grh.dgid);
	}
	assert_ok(verbs->init_ah_from_wc(b->context, PORT, &wc, header, &attr.ah_attr));
	assert_true(attr.ah_attr.is_global);
	assert_int_equal(attr.ah_attr.grh.sgid_index, to->grh.sgid_index);
	assert_int_equal(attr.ah_attr.grh.traffic_class, TRAFFIC_CLASS);
	assert_memory_equal(&attr.ah_attr.grh.dgid, &from->grh.dgid, sizeof(union ibv_gid));
	node_connect(b, (struct address){ .qp_number = wc.src_qp }, attr);
	deliver(b, a, 2, 8);
}

TEST(header_tells_the_way_back_between_any_two_gids)
{
	struct ibv_ah_attr from, to;
	struct node a, b;
	unsigned routes = 0;

	pair_open_as(&a, &b, IBV_QPT_UD, SIZE);

	const uint32_t gids = (uint32_t)port_of(&a).gid_tbl_len;

	for (uint32_t i = 0; i < gids * gids; i++) {
		if (route_through(a.context, i / gids, &from) &&
		    route_through(b.context, i % gids, &to) &&
		    is_ipv4(&from.grh.dgid) == is_ipv4(&to.grh.dgid)) {
			send_and_reply(&a, &b, &from, &to);
			routes++;
		}
	}
	assert_true(routes > 0);
	pair_close(&a, &b);
}

static void set_qkey(const struct node *node, uint32_t qkey)
{
	assert_ok(verbs->modify_qp(node->qp, &(struct ibv_qp_attr){ .qkey = qkey }, IBV_QP_QKEY));
	assert_int_equal(qp_attributes(node->qp).qkey, qkey);
}

static void send_with_qkey(const struct node *node, uint32_t qkey, size_t length)
{
	struct work work = work_for(node, IBV_WR_SEND, qkey, 0, length);

	work.wr.wr.ud.remote_qkey = qkey;
	assert_ok(work_post(node, work));
	expect_success(node, qkey);
}

static void expect_only_second(const struct node *a, const struct node *b, uint32_t wrong,
			       uint32_t right)
{
	post_receive(b, 1, 0, SIZE);
	send_with_qkey(a, wrong, 1);
	send_with_qkey(a, right, 2);
	assert_int_equal(expect_success(b, 1).byte_len, GRH_SIZE + 2);
}

TEST(qkey_must_match)
{
	enum { OTHER = QKEY + 1 };
	struct node a, b;

	pair_open_as(&a, &b, IBV_QPT_UD, SIZE);
	expect_only_second(&a, &b, OTHER, QKEY);
	expect_only_second(&a, &b, 0, USE_OWN_QKEY | OTHER);
	set_qkey(&b, OTHER);
	expect_only_second(&a, &b, QKEY, OTHER);
	expect_only_second(&a, &b, USE_OWN_QKEY | OTHER, OTHER);
	set_qkey(&a, OTHER);
	expect_only_second(&a, &b, QKEY, USE_OWN_QKEY);
	assert_int_equal(port_of(&b).qkey_viol_cntr, 5);
	expect_no_async_event(&b);
	pair_close(&a, &b);
}

TEST(message_without_a_receive_is_dropped)
{
	struct node a, b;

	pair_open_as(&a, &b, IBV_QPT_UD, SIZE);
	for (int i = 0; i < 1000; i++)
		transfer(&a, IBV_WR_SEND, KIB);
	await_arrivals(&a, &b);
	deliver(&a, &b, 1, 8);
	pair_close(&a, &b);
}

TEST(one_qp_serves_many_in_order)
{
	enum { OTHERS = 4 };
	struct node hub, others[OTHERS];

	node_open_as(&hub, IBV_QPT_UD, SIZE);
	for (size_t i = 0; i < OTHERS; i++) {
		node_open_as(&others[i], IBV_QPT_UD, SIZE);
		nodes_connect(&hub, &others[i], connection_defaults());
	}
	for (uint64_t id = 0; id < QUEUE_DEPTH; id++) {
		post_receive(&others[id % OTHERS], id, 0, SIZE);
		hub.remote = node_address(&others[id % OTHERS]);
		post(&hub, IBV_WR_SEND, id, 0, id);
	}
	for (uint64_t id = 0; id < QUEUE_DEPTH; id++) {
		expect_success(&hub, id);
		assert_int_equal(expect_success(&others[id % OTHERS], id).byte_len, GRH_SIZE + id);
	}
	for (size_t i = 0; i < OTHERS; i++) {
		deliver(&others[i], &hub, i, KIB);
		node_close(&others[i]);
	}
	hub.remote = node_address(&hub);
	post_receive(&hub, 1, KIB, KIB);
	post(&hub, IBV_WR_SEND, 1, 0, 8);
	assert_int_not_equal(expect_success(&hub, 1).opcode, expect_success(&hub, 1).opcode);
	node_close(&hub);
}

/* Far more than any ring holds goes to `silent`, between messages that must arrive. */
static void send_past(struct node *a, const struct node *b, struct address silent)
{
	for (uint64_t round = 0; round < 40; round++) {
		a->remote = silent;
		for (uint64_t id = 0; id < QUEUE_DEPTH; id++)
			post(a, IBV_WR_SEND, id, 0, mtu_of(a));
		for (uint64_t id = 0; id < QUEUE_DEPTH; id++)
			expect_success(a, id);
		a->remote = node_address(b);
		deliver(a, b, round, KIB);
	}
}

TEST(stopped_or_dead_destination_holds_up_nothing)
{
	enum ibv_qp_type type = IBV_QPT_UD;
	struct peer peers[] = { peer_start(linger, &type), peer_start(linger, &type) };
	struct node a, b;

	pair_open_as(&a, &b, type, SIZE);
	for (size_t heard_before = 0; heard_before < ARRAY_SIZE(peers); heard_before++) {
		node_connect_to_peer(&a, &peers[heard_before]);

		const struct address silent = a.remote;

		if (heard_before) {
			transfer(&a, IBV_WR_SEND, 8);
			pause_for(QUIET_SPELL);
		}
		peer_stop(&peers[heard_before]);
		send_past(&a, &b, silent);
		peer_kill(&peers[heard_before]);
		send_past(&a, &b, silent);
	}
	pair_close(&a, &b);
}

TEST(numbers_that_name_no_qp_are_dropped)
{
	struct node a, b;

	pair_open_as(&a, &b, IBV_QPT_UD, SIZE);

	const uint32_t numbers[] = { 0, 1, b.qp->qp_num + 1, 0xfffffe, 0xffffff };

	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
		a.remote.qp_number = numbers[i];
		transfer(&a, IBV_WR_SEND, 8);
	}
	a.remote = node_address(&b);
	deliver(&a, &b, 1, KIB);
	pair_close(&a, &b);
}

TEST(cq_cannot_shrink_below_the_sends_just_posted)
{
	struct node a, b;

	pair_open_as(&a, &b, IBV_QPT_UD, SIZE);
	for (uint64_t id = 0; id < 3; id++)
		post(&a, IBV_WR_SEND, id, 0, 8);
	assert_int_equal(verbs->resize_cq(a.cq, 2), EINVAL);
	assert_ok(verbs->resize_cq(a.cq, 3));
	for (uint64_t id = 0; id < 3; id++)
		expect_success(&a, id);
	pair_close(&a, &b);
}

TEST(bad_address_handles_are_refused)
{
	struct ibv_ah_attr good, bad[4];
	struct node node;

	node_open_as(&node, IBV_QPT_UD, KIB);
	assert_true(route_through(node.context, 0, &good));
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		bad[i] = good;
	bad[0].is_global = 0; /* Ethernet has no LIDs */
	bad[1].port_num = 0;
	bad[2].port_num = PORT + 1;
	bad[3].grh.sgid_index = UINT8_MAX;
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_refused(verbs->create_ah(node.pd, &bad[i]), EINVAL);

	node_connect(&node, node_address(&node), connection_defaults());

	struct work work = work_for(&node, IBV_WR_SEND, 1, 0, 8);

	work.wr.wr.ud.ah = NULL;
	assert_int_equal(work_post(&node, work), EINVAL);
	node_close(&node);
}

TEST(address_handle_belongs_to_its_domain)
{
	struct ibv_ah_attr route;
	struct node a, b;

	pair_open_as(&a, &b, IBV_QPT_UD, SIZE);
	assert_true(device_limits(a.context).max_ah > 0);
	assert_true(route_through(a.context, 0, &route));

	struct ibv_pd *pd = made(verbs->alloc_pd(a.context));
	struct work work = work_for(&a, IBV_WR_SEND, 1, 0, 8);

	work.wr.wr.ud.ah = made(verbs->create_ah(pd, &route));
	assert_int_equal(verbs->dealloc_pd(pd), EBUSY);
	post_receive(&b, 1, 0, SIZE);
	/* The specification allows either way of saying so. */
	if (work_post(&a, work) == 0)
		expect_status(&a, 1, IBV_WC_LOC_QP_OP_ERR);
	await_arrivals(&a, &b);
	assert_ok(verbs->destroy_ah(work.wr.wr.ud.ah));
	assert_ok(verbs->dealloc_pd(pd));
	pair_close(&a, &b);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(message_fits_one_mtu),
		cmocka_unit_test(completion_names_the_sender),
		cmocka_unit_test(header_and_message_scatter_like_one_buffer),
		cmocka_unit_test(receive_needs_room_for_the_header),
		cmocka_unit_test(header_tells_the_way_back_between_any_two_gids),
		cmocka_unit_test(qkey_must_match),
		cmocka_unit_test(message_without_a_receive_is_dropped),
		cmocka_unit_test(one_qp_serves_many_in_order),
		cmocka_unit_test(stopped_or_dead_destination_holds_up_nothing),
		cmocka_unit_test(numbers_that_name_no_qp_are_dropped),
		cmocka_unit_test(cq_cannot_shrink_below_the_sends_just_posted),
		cmocka_unit_test(bad_address_handles_are_refused),
		cmocka_unit_test(address_handle_belongs_to_its_domain),
	};

	return run_device_tests(argc, argv, tests);
}
