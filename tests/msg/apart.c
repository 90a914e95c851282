/*
 * Usage: apart listen|dial HOST -p PORT
 * One end of a two-way flood with atomics, for two hosts. Both need the same ADVERB_TEST_SEED.
 */
#include "rig/rig.h"
#include "rig/traffic.h"

enum { MESSAGES = 300, TAG_KEY = 1000, TAG_END };

static void exchange(struct node *node, uint64_t tag, const void *ours, void *theirs, size_t size)
{
	const adv_op receive = adv_recv(node->ep, node->peer, tag, theirs, size, NULL, NULL);

	expect_done(node, adv_send(node->ep, node->peer, tag, ours, size, NULL, FLAGS(ADV_QUEUE)),
		    0);
	expect_done(node, receive, 0);
}

/* One that meets a broken link may have happened or not, so they go on until two in a row work. */
static void try_atomics(struct node *node)
{
	const struct region word = region_make(node, REGISTERED, 8, ADV_REMOTE_ATOMIC);
	struct adv_event first, second;
	struct adv_key key;

	exchange(node, TAG_KEY, &word.key, &key, sizeof(key));
	do {
		first = await_done(node,
				   adv_fetch_add(node->ep, node->peer, &key, 0, 5, NULL, NULL));
		second = await_done(node,
				    adv_fetch_add(node->ep, node->peer, &key, 0, 0, NULL, NULL));
	} while (first.status == -ECOMM || second.status == -ECOMM);
	assert_true(first.status == 0 && second.status == 0 && second.old == first.old + 5);
	exchange(node, TAG_END, NULL, NULL, 0);
}

int main(int argc, char **argv)
{
	char address[ADV_ADDR_MAX];

	harness_leave();
	require(argc == 5, "usage: apart listen|dial HOST -p PORT");
	snprintf(address, sizeof(address), "%s:%s", argv[2], argv[4]);

	const bool listens = strcmp(argv[1], "listen") == 0;
	struct node *node = node_listen(listens ? address : NULL, NULL);

	if (!listens)
		node_dial(node, address, NULL);
	node->peer = await_event(node, ADV_EV_PEER_UP).peer;
	try_atomics(node);
	traffic_run(traffic_start(node, (struct traffic_plan){ MESSAGES, .largest = LARGE }), NULL);
	printf("the flood has passed on %s, and %" PRIu64 " links were replaced\n",
	       node_peer_info(node).device, node_counter(node, "links_replaced"));
	expect_done(node, adv_send(node->ep, node->peer, TAG_END, NULL, 0, NULL, FLAGS(ADV_QUEUE)),
		    0);
	await_done(node, adv_recv(node->ep, node->peer, TAG_END, NULL, 0, NULL, NULL));
	must(node_close(node, 30 * ADV_SEC));
	return 0;
}
