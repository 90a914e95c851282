#include "echo.h"

#include <unistd.h>

void echo_serve(struct peer *parent, void *unused)
{
	struct node node;

	(void)unused;
	node_open(&node, ECHO_MAX);
	node_connect_to_peer(&node, parent);
	for (;;) {
		post_receive(&node, 0, 0, ECHO_MAX);

		const uint32_t length = sleep_until_success(&node).byte_len;

		if (length == 0)
			break;
		post(&node, IBV_WR_SEND, 0, 0, length);
		sleep_until_success(&node);
	}
	node_close(&node);
}

void linger(struct peer *parent, void *type)
{
	struct node node;

	node_open_as(&node, *(enum ibv_qp_type *)type, ECHO_MAX);
	node_connect_to_peer(&node, parent);
	for (;;)
		pause();
}

void echo_begin(const struct node *node, uint64_t id, size_t length)
{
	pattern_fill(node->bytes, length, id, 0);
	post_receive(node, id, ECHO_MAX, ECHO_MAX);
	post(node, IBV_WR_SEND, id, 0, length);
}

void echo_check(const struct node *node, uint64_t id, size_t length)
{
	assert_pattern(node->bytes + ECHO_MAX, length, id, 0);
}

void echo(const struct node *node, uint64_t id, size_t length)
{
	echo_begin(node, id, length);
	expect_success(node, id);
	expect_success(node, id);
	echo_check(node, id, length);
}

void echo_finish(const struct node *node, struct peer *peer)
{
	transfer(node, IBV_WR_SEND, 0);
	peer_join(peer);
}
