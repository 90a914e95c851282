#include "rig/remote.h"

#include "rig/rig.h"

#include <signal.h>
#include <sys/wait.h>

enum { CHILDREN_MAX = 4 };

struct job {
	remote_body *body;
	void *argument;
};

static struct peer children[CHILDREN_MAX];

/* The parent sends the address to dial, or an empty one to ask for the child's. */
static void run_child(struct peer *parent, void *argument)
{
	const struct job *job = argument;
	char address[ADV_ADDR_MAX];

	nodes_disown();

	struct node *node = node_open(NULL);

	peer_receive(parent, address, sizeof(address));
	if (address[0])
		node_dial(node, address, NULL);
	else
		peer_send(parent, node_address(node), ADV_ADDR_MAX);
	node->peer = await_event(node, ADV_EV_PEER_UP).peer;
	job->body(node, parent, job->argument);
	nodes_abandon();
}

void remote_discard(struct peer *child)
{
	if (child->pid <= 0)
		return;
	kill(child->pid, SIGKILL);
	waitpid(child->pid, NULL, 0);
	close(child->fd);
	child->pid = 0;
}

static void discard_children(void)
{
	for_each(child, children)
		remote_discard(child);
}

struct peer *remote_start(remote_body *body, void *argument)
{
	struct peer *child = children;

	for (; child->pid > 0; child++)
		require(child + 1 < children + CHILDREN_MAX, "too many children");
	at_test_end(discard_children);
	*child = peer_start(run_child, &(struct job){ body, argument });
	return child;
}

void remote_dial(struct peer *child, struct node *node)
{
	char address[ADV_ADDR_MAX] = "";

	peer_exchange(child, address, address, sizeof(address));
	node_dial(node, address, NULL);
	expect_up(node);
}

void remote_accept(struct peer *child, struct node *node)
{
	peer_send(child, node_address(node), ADV_ADDR_MAX);
	node->peer = await_event(node, ADV_EV_PEER_UP).peer;
}

void remote_await(struct peer *other)
{
	poll_until(peer_has_spoken(other));
	peer_await(other);
}
