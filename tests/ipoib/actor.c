/*
 * Usage: actor SCENE NETNS
 * Plays 10.9.0.2 by hand, to the interface 10.9.0.1 of the namespace NETNS.
 */
#include "device/traffic.h"
#include "ipoib/core/discovery.h"

#include <adverb/cm.h>
#include <arpa/inet.h>
#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

#define STANDARD_SERVICE UINT64_C(0x0100000000000000)
#define LEGACY_SERVICE UINT64_C(0x1000000000000000)

enum { SLOT = 8192, COOKIE = 1 };

static struct node node;
static struct link_address ours, theirs;
static int manager, stack;

static void send_frame(size_t length, uint32_t qpn)
{
	struct work work = work_for(&node, IBV_WR_SEND, 1, 0, length);

	work.wr.wr.ud.remote_qpn = qpn;
	work.wr.wr.ud.remote_qkey = LINK_QKEY;
	assert_ok(work_post(&node, work));
	expect_success(&node, 1);
}

static struct discovery question(void)
{
	return (struct discovery){ true, ip_from_ipv4((uint8_t[]){ 10, 9, 0, 2 }),
				   ip_from_ipv4((uint8_t[]){ 10, 9, 0, 1 }), true, ours };
}

/* By the broadcast group of RFC 4391. */
static void ask(void)
{
	struct ibv_ah_attr route;
	struct ibv_ah *unicast = node.ah;
	const struct discovery message = question();

	assert_true(route_through(node.context, 0, &route));
	inet_pton(AF_INET6, "ff12:401b:ffff::ffff:ffff", &route.grh.dgid);
	node.ah = made(verbs->create_ah(node.pd, &route));
	send_frame(discovery_encode(node.bytes, &message, NULL), MULTICAST_QPN);
	node.ah = unicast;
}

/* One QP sends and another receives, so that each CQ has one thing at a time. */
static void meet(void)
{
	struct discovery answer;
	struct node listener;
	struct ibv_qp_attr attr = connection_defaults();

	attr.qkey = LINK_QKEY;
	node_open_as(&node, IBV_QPT_UD, SLOT);
	node_open_as(&listener, IBV_QPT_UD, SLOT);
	node_connect(&node, node_address(&node), attr);
	node_connect(&listener, node_address(&listener), attr);
	assert_true(route_through(node.context, 0, &attr.ah_attr));
	ours = (struct link_address){ true, listener.qp->qp_num, attr.ah_attr.grh.dgid };
	post_receive(&listener, 2, 0, SLOT);
	ask();

	const struct ibv_wc wc = expect_success(&listener, 2);

	assert_int_equal(
		discovery_decode(listener.bytes + GRH_SIZE, wc.byte_len - GRH_SIZE, &answer),
		DISCOVERY_VALID);
	theirs = answer.link;
	assert_true(theirs.takes_connections && theirs.qpn == wc.src_qp);
	manager = adv_service_open();
}

/* Has the stack send us a packet, so that the interface dials. */
static void provoke(void)
{
	const struct sockaddr_in to = { AF_INET, htons(9),
					.sin_addr.s_addr = inet_addr("10.9.0.2") };

	assert_int_equal(sendto(stack, "x", 1, 0, (const struct sockaddr *)&to, sizeof(to)), 1);
}

static struct adv_service_event await(enum adv_service_event_type type)
{
	struct adv_service_event event;
	struct terms terms;

	assert_true(becomes_readable(manager, TEST_PATIENCE));
	assert_ok(adv_service_next_event(manager, &event));
	assert_int_equal(event.type, type);
	assert_true(terms_decode(event.data, event.length, &terms));
	assert_true(terms.qpn == theirs.qpn && terms.receive_mtu == 65524);
	return event;
}

static struct adv_service_offer offer(uint32_t mtu)
{
	static uint8_t data[TERMS_SIZE];

	terms_encode(data, &(struct terms){ ours.qpn, mtu });
	return (struct adv_service_offer){ node.qp->qp_num, .data = data, .length = sizeof(data) };
}

static uint32_t be_dialled(uint64_t service)
{
	uint32_t id;

	assert_ok(adv_service_listen(manager, service + ours.qpn, &ours.gid, COOKIE, &id));
	provoke();
	return await(ADV_SERVICE_REQUEST).id;
}

static void accept_with(uint32_t id, uint32_t mtu)
{
	const struct adv_service_offer terms = offer(mtu);

	assert_ok(adv_service_accept(manager, id, &terms, COOKIE));
}

static uint32_t dial_with(uint32_t mtu)
{
	const struct adv_service_offer terms = offer(mtu);
	uint32_t id;

	assert_ok(adv_service_connect(manager, STANDARD_SERVICE + theirs.qpn, &ours.gid,
				      &theirs.gid, &terms, COOKIE, &id));
	return id;
}

static void one_service(void)
{
	accept_with(be_dialled(STANDARD_SERVICE), 65524);
	await(ADV_SERVICE_ESTABLISHED);
}

static void bad_terms(void)
{
	accept_with(be_dialled(LEGACY_SERVICE), 0);
	await(ADV_SERVICE_REJECTED);
	dial_with(0);
	await(ADV_SERVICE_REJECTED);
}

/* Its own request is left waiting. */
static uint32_t cross_as(uint32_t qpn)
{
	ours.qpn = qpn;
	ask();

	/* A frame and a packet of the stack's can pass each other. */
	uint32_t id;

	assert_ok(adv_service_listen(manager, LEGACY_SERVICE + qpn, &ours.gid, COOKIE, &id));
	do
		provoke();
	while (!becomes_readable(manager, QUIET_SPELL));
	await(ADV_SERVICE_REQUEST);
	return dial_with(65524);
}

static void cross_from_above(void)
{
	const uint32_t id = cross_as(MULTICAST_QPN - 1);

	await(ADV_SERVICE_REPLY);
	assert_ok(adv_service_confirm(manager, id, NULL, 0));
}

static void cross_from_below(void)
{
	cross_as(2);
	assert_int_equal(await(ADV_SERVICE_REJECTED).status, ADV_SERVICE_REFUSED);
}

static void malformed(void)
{
	const struct discovery message = question();
	const size_t whole = discovery_encode(node.bytes, &message, NULL);

	send_frame(2, theirs.qpn);
	send_frame(whole - 1, theirs.qpn);
	frame_encode(node.bytes, FRAME_IPV4);
	send_frame(whole, theirs.qpn);
	node.bytes[0] = 0x12;
	send_frame(4096, theirs.qpn);
}

/* A socket stays in the namespace in which it was made. */
static void open_stack(const char *netns)
{
	const int here = open("/proc/self/ns/net", O_RDONLY), there = open(netns, O_RDONLY);

	assert_ok(setns(there, CLONE_NEWNET));
	stack = socket(AF_INET, SOCK_DGRAM, 0);
	assert_ok(setns(here, CLONE_NEWNET));
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*play)(void);
	} scenes[] = { { "one_service", one_service },
		       { "no_service", provoke },
		       { "bad_terms", bad_terms },
		       { "cross_from_above", cross_from_above },
		       { "cross_from_below", cross_from_below },
		       { "malformed", malformed } };

	harness_leave();
	require(argc == 3, "usage: actor SCENE NETNS");
	open_stack(argv[2]);
	rig_init();
	meet();
	for (size_t i = 0; i < ARRAY_SIZE(scenes); i++) {
		if (strcmp(argv[1], scenes[i].name) == 0) {
			scenes[i].play();
			return EXIT_SUCCESS;
		}
	}
	return EXIT_FAILURE;
}
