/* Two builds whose shared memory differs refuse each other, and say so. */
#include "link/shm/layout.h"
#include "traffic.h"

#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Stands in for libc's, so that each process finds that the other has another layout. */
EXPORT ssize_t recvmsg(int fd, struct msghdr *message, int flags)
{
	const ssize_t length = syscall(SYS_recvmsg, fd, message, flags);

	if (length == sizeof(struct notice))
		((struct notice *)message->msg_iov->iov_base)->version++;
	return length;
}

static void write_to(struct peer *other, void *unused)
{
	struct node node;

	(void)unused;
	node_open(&node, KIB);
	node_connect_to_peer(&node, other);
	if (on_udp())
		transfer(&node, IBV_WR_RDMA_WRITE, KIB);
	else
		expect_unanswered_because(&node, "another layout of shared memory");
	peer_meet(other);
	node_close(&node);
}

TEST(another_layout_is_named_at_both_ends_and_talks_on_the_wire)
{
	struct peer peer = peer_start(write_to, NULL);

	write_to(&peer, NULL);
	peer_join(&peer);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(another_layout_is_named_at_both_ends_and_talks_on_the_wire),
	};

	return run_device_tests(argc, argv, tests);
}
