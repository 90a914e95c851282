/* Multicast groups, with members in several processes. */
#include "traffic.h"

#include "support/census.h"

#include <stdio.h>
#include <stdlib.h>

enum { SLOT = 2 * KIB, LENGTH = KIB, MEMBERS = 3, MLID = 0xc001 };

/* IP over InfiniBand's broadcast group, one that differs only in the middle, and 239.1.2.3. */
static const union ibv_gid groups[] = {
	{ .raw = { 0xff, 0x12, 0x40, 0x1b, 0xff, 0xff, [12] = 0xff, 0xff, 0xff, 0xff } },
	{ .raw = { 0xff, 0x12, 0x40, 0x1b, 0x80, 0x01, [12] = 0xff, 0xff, 0xff, 0xff } },
	{ .raw = { [10] = 0xff, 0xff, 239, 1, 2, 3 } },
};

/* Slot 0 is for sending; each receive has the slot of its id. */
static void make_ready(struct node *node)
{
	node_connect(node, node_address(node), connection_defaults());
	for (uint64_t slot = 1; slot < QUEUE_DEPTH; slot++)
		post_receive(node, slot, slot * SLOT, SLOT);
}

static void member_open(struct node *node)
{
	node_open_as(node, IBV_QPT_UD, QUEUE_DEPTH * SLOT);
	make_ready(node);
}

static void join(const struct node *node, size_t group)
{
	require(verbs->attach_mcast(node->qp, &groups[group], MLID) == 0, "%s",
		adv_device_last_error());
}

static void leave(const struct node *node, size_t group)
{
	assert_ok(verbs->detach_mcast(node->qp, &groups[group], MLID));
}

static void post_message(const struct node *node, struct work work, uint32_t message)
{
	pattern_fill(node->bytes, LENGTH, message, 0);
	work.wr.imm_data = message;
	assert_ok(work_post(node, work));
}

static struct work work_to(const struct node *node, uint32_t qp_number)
{
	struct work work = work_for(node, IBV_WR_SEND_WITH_IMM, 0, 0, LENGTH);

	work.wr.wr.ud.remote_qpn = qp_number;
	return work;
}

static struct work work_to_group(const struct node *node, size_t group)
{
	struct work work = work_to(node, MULTICAST_QPN);
	struct ibv_ah_attr route;

	/* On a wire the source must be of the group's IP version, and GID 1 is of IPv6. */
	assert_true(route_through(node->context, on_udp() && groups[group].raw[0] == 0xff, &route));
	route.grh.dgid = groups[group];
	route.dlid = MLID;
	work.wr.wr.ud.ah = made(verbs->create_ah(node->pd, &route));
	return work;
}

static void cast(const struct node *node, size_t group, uint32_t message)
{
	const struct work work = work_to_group(node, group);

	post_message(node, work, message);
	expect_success(node, 0);
	assert_ok(verbs->destroy_ah(work.wr.wr.ud.ah));
}

static void tell(const struct node *node, uint32_t qp_number, uint32_t message)
{
	post_message(node, work_to(node, qp_number), message);
	expect_success(node, 0);
}

static void check_message(const struct node *node, struct ibv_wc wc, uint32_t message)
{
	assert_int_equal(wc.status, IBV_WC_SUCCESS);
	assert_int_equal(wc.qp_num, node->qp->qp_num);
	assert_int_equal(wc.imm_data, message);
	assert_int_equal(wc.byte_len, GRH_SIZE + LENGTH);
	assert_pattern(node->bytes + wc.wr_id * SLOT + GRH_SIZE, LENGTH, message, 0);
	post_receive(node, wc.wr_id, wc.wr_id * SLOT, SLOT);
}

static void expect_message(const struct node *node, uint32_t message)
{
	check_message(node, completion_await(node->cq), message);
}

/* A member in another process, which does as it is told. */
struct member {
	struct peer peer;
	uint32_t qp_number;
};

struct order {
	enum { JOIN, LEAVE, EXPECT, QUIT } what;
	uint32_t which;
};

static void obey(struct peer *parent, void *unused)
{
	struct order order;
	struct node node;

	(void)unused;
	member_open(&node);
	peer_send(parent, &node.qp->qp_num, sizeof(uint32_t));
	do {
		peer_receive(parent, &order, sizeof(order));
		if (order.what == JOIN)
			join(&node, order.which);
		else if (order.what == LEAVE)
			leave(&node, order.which);
		else if (order.what == EXPECT)
			check_message(&node, sleep_until_success(&node), order.which);
		peer_signal(parent);
	} while (order.what != QUIT);
	node_close(&node);
}

static void command(struct member *member, struct order order)
{
	peer_send(&member->peer, &order, sizeof(order));
	peer_await(&member->peer);
}

static void command_all(struct member *members, size_t count, struct order order)
{
	for (size_t i = 0; i < count; i++)
		command(&members[i], order);
}

static void members_start(struct member members[MEMBERS])
{
	for (size_t i = 0; i < MEMBERS; i++) {
		members[i].peer = peer_start(obey, NULL);
		peer_receive(&members[i].peer, &members[i].qp_number, sizeof(uint32_t));
	}
}

static void members_end(struct member *members, size_t count)
{
	command_all(members, count, (struct order){ .what = QUIT });
	for (size_t i = 0; i < count; i++)
		peer_join(&members[i].peer);
}

TEST(members_get_what_is_sent_while_they_belong)
{
	const struct census before = census_take();
	struct member members[MEMBERS];
	struct node sender;
	uint32_t message = 0;

	members_start(members);
	member_open(&sender);
	for (uint32_t group = 0; group < 2 * ARRAY_SIZE(groups); group++) {
		const uint32_t which = group % ARRAY_SIZE(groups);

		for (size_t joined = 1; joined <= MEMBERS; joined++) {
			command(&members[joined - 1], (struct order){ JOIN, which });
			cast(&sender, which, ++message);
			command_all(members, joined, (struct order){ EXPECT, message });
		}
		/* The first goes first, and leaves a gap for the sender to look past. */
		for (size_t left = 1; left <= MEMBERS; left++) {
			command(&members[left - 1], (struct order){ LEAVE, which });
			cast(&sender, which, ++message);
			command_all(members + left, MEMBERS - left,
				    (struct order){ EXPECT, message });
			tell(&sender, members[left - 1].qp_number, ++message);
			command(&members[left - 1], (struct order){ EXPECT, message });
		}
	}
	members_end(members, MEMBERS);
	node_close(&sender);
	census_await(before);
}

TEST(stopped_or_killed_member_harms_no_other)
{
	struct member members[MEMBERS], *rest = members + 1;
	struct node sender, successor;

	members_start(members);
	member_open(&sender);
	command_all(members, MEMBERS, (struct order){ JOIN, 0 });
	for (uint32_t message = 0; message < 600; message++) {
		if (message == 1)
			peer_stop(&members[0].peer);
		if (message == 550)
			peer_kill(&members[0].peer);
		cast(&sender, 0, message);
		command_all(rest, MEMBERS - 1, (struct order){ EXPECT, message });
	}
	member_open(&successor);
	join(&successor, 0);
	cast(&sender, 0, 1);
	expect_message(&successor, 1);
	command_all(rest, MEMBERS - 1, (struct order){ EXPECT, 1 });
	command_all(rest, MEMBERS - 1, (struct order){ LEAVE, 0 });
	members_end(rest, MEMBERS - 1);
	leave(&successor, 0);
	pair_close(&sender, &successor);
}

TEST(sender_and_its_neighbour_get_one_copy_each)
{
	struct node sender, neighbour;
	unsigned sent = 0, own = 0, neighbours = 0;

	member_open(&sender);
	node_open_beside(&neighbour, &sender, QUEUE_DEPTH * SLOT);
	make_ready(&neighbour);
	join(&sender, 0);
	join(&neighbour, 0);
	join(&neighbour, 0);

	const struct work work = work_to_group(&sender, 0);

	post_message(&sender, work, 7);
	while (sent + own + neighbours < 3) {
		const struct ibv_wc wc = completion_await(sender.cq);
		const bool is_own = wc.qp_num == sender.qp->qp_num;

		if (wc.opcode == IBV_WC_SEND) {
			sent++;
			continue;
		}
		check_message(is_own ? &sender : &neighbour, wc, 7);
		++*(is_own ? &own : &neighbours);
	}
	assert_true(sent == 1 && own == 1 && stays_empty(&sender));
	assert_ok(verbs->destroy_ah(work.wr.wr.ud.ah));
	leave(&sender, 0);
	leave(&neighbour, 0);
	node_close_beside(&neighbour);
	node_close(&sender);
}

TEST(groups_keys_and_fabrics_keep_apart)
{
	char other[64];
	struct node sender, member, stranger;

	snprintf(other, sizeof(other), "x%s", getenv("ADVERB_FABRIC"));
	member_open(&sender);
	member_open(&member);
	setenv("ADVERB_FABRIC", other, 1);
	setenv("ADVERB_UDP_PORT", "4792", 1); /* a port serves one fabric */
	member_open(&stranger);
	unsetenv("ADVERB_UDP_PORT");
	setenv("ADVERB_FABRIC", other + 1, 1);
	join(&member, 0);
	join(&stranger, 0);

	struct work wrong_key = work_to_group(&sender, 0);

	wrong_key.wr.wr.ud.remote_qkey++;
	post_message(&sender, wrong_key, 1);
	expect_success(&sender, 0);
	assert_ok(verbs->destroy_ah(wrong_key.wr.wr.ud.ah));
	cast(&sender, 1, 2);
	cast(&sender, 0, 3);
	expect_message(&member, 3);
	assert_true(stays_empty(&stranger));
	leave(&member, 0);
	leave(&stranger, 0);
	node_close(&stranger);
	pair_close(&sender, &member);
}

TEST(header_names_the_group_and_the_sender)
{
	struct node sender, member;

	member_open(&sender);
	member_open(&member);
	for (size_t group = 0; group < ARRAY_SIZE(groups); group++) {
		const size_t compared = groups[group].raw[0] == 0xff ? sizeof(union ibv_gid) : 4;

		join(&member, group);
		cast(&sender, group, 1);

		const struct ibv_wc wc = completion_await(member.cq);

		/* Both kinds of header end with the destination. */
		assert_memory_equal(member.bytes + wc.wr_id * SLOT + GRH_SIZE - compared,
				    groups[group].raw + sizeof(union ibv_gid) - compared, compared);
		assert_int_equal(wc.src_qp, sender.qp->qp_num);
		assert_true(wc.wc_flags & IBV_WC_GRH);
		check_message(&member, wc, 1);
	}
	for (size_t group = 0; group < ARRAY_SIZE(groups); group++)
		leave(&member, group);
	pair_close(&sender, &member);
}

TEST(bad_attachments_are_refused)
{
	struct node member, connected;
	struct ibv_ah_attr unicast;

	member_open(&member);
	node_open(&connected, KIB);

	const struct ibv_device_attr limits = device_limits(member.context);

	assert_true(limits.max_mcast_grp > 0 && limits.max_mcast_qp_attach > 0 &&
		    limits.max_total_mcast_qp_attach > 0);
	assert_true(route_through(member.context, 0, &unicast));
	assert_int_equal(verbs->attach_mcast(connected.qp, &groups[0], MLID), EINVAL);
	assert_int_equal(verbs->attach_mcast(member.qp, &unicast.grh.dgid, MLID), EINVAL);
	join(&member, 0);
	assert_int_equal(verbs->detach_mcast(member.qp, &groups[1], MLID), EINVAL);
	assert_int_equal(verbs->destroy_qp(member.qp), EBUSY);
	assert_int_equal(qp_state(member.qp), IBV_QPS_RTS);
	leave(&member, 0);
	assert_int_equal(verbs->detach_mcast(member.qp, &groups[0], MLID), EINVAL);
	pair_close(&member, &connected);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(members_get_what_is_sent_while_they_belong),
		cmocka_unit_test(stopped_or_killed_member_harms_no_other),
		cmocka_unit_test(sender_and_its_neighbour_get_one_copy_each),
		cmocka_unit_test(groups_keys_and_fabrics_keep_apart),
		cmocka_unit_test(header_names_the_group_and_the_sender),
		cmocka_unit_test(bad_attachments_are_refused),
	};

	return run_device_tests(argc, argv, tests);
}
