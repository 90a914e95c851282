/*
 * Usage: apart listen|dial HOST -p PORT
 * One end of a two-way flood with atomics and a huge message, for two hosts. Both need the same
 * ADVERB_TEST_SEED.
 */
#include "rig/rig.h"
#include "rig/traffic.h"

enum { MESSAGES = 300, ATOMICS = 20, HUGE = 32 * MIB, TAG_KEY = 1000, TAG_HUGE, TAG_END };

static void exchange(struct node *node, uint64_t tag, const void *ours, void *theirs, size_t size)
{
	const adv_op receive = adv_recv(node->ep, node->peer, tag, theirs, size, NULL, NULL);

	expect_done(node, adv_send(node->ep, node->peer, tag, ours, size, NULL, FLAGS(ADV_QUEUE)),
		    0);
	expect_done(node, receive, 0);
}

static void try_atomics(struct node *node)
{
	const struct region word = region_make(node, REGISTERED, 8, ADV_REMOTE_ATOMIC);
	struct adv_key key;
	uint64_t first = 0;

	exchange(node, TAG_KEY, &word.key, &key, sizeof(key));
	for (uint64_t i = 0; i < ATOMICS; i++) {
		const adv_op add = adv_fetch_add(node->ep, node->peer, &key, 0, 1, NULL, NULL);
		const uint64_t old = expect_done(node, add, 0).old;

		first = i == 0 ? old : first;
		assert_int_equal(old, first + i);
	}
	exchange(node, TAG_END, NULL, NULL, 0);
}

/* An adapter that read this whole would overrun the software device's socket. */
static void swap_huge_messages(struct node *node)
{
	const int64_t start = adv_now();
	const struct receive receive = receive_message(node, TAG_HUGE, HUGE);

	expect_done(node, send_message(node, TAG_HUGE, HUGE), 0);
	expect_message(receive, TAG_HUGE, HUGE);
	printf("32 MiB went each way in %" PRId64 " ms\n", (adv_now() - start) / ADV_MS);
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

	const struct adv_event first = await_event(node, 0);

	require(first.type == ADV_EV_PEER_UP, "%s", adv_explain(node->ep, &first));
	node->peer = first.peer;
	try_atomics(node);
	swap_huge_messages(node);
	traffic_run(traffic_start(node, (struct traffic_plan){ MESSAGES, .largest = LARGE }), NULL);
	printf("the flood has passed on %s, and %" PRIu64 " links were replaced\n",
	       node_peer_info(node).device, node_counter(node, "links_replaced"));
	expect_done(node, adv_send(node->ep, node->peer, TAG_END, NULL, 0, NULL, FLAGS(ADV_QUEUE)),
		    0);
	await_done(node, adv_recv(node->ep, node->peer, TAG_END, NULL, 0, NULL, NULL));
	must(node_close(node, 30 * ADV_SEC));
	return 0;
}
