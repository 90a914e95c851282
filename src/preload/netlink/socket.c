#include "preload/netlink/socket.h"

#include "preload/netlink/nldev.h"
#include "util/thread.h"

#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

/* This value in SO_RCVLOWAT, which netlink ignores, tells our sockets from a program's own. */
enum { SOCKET_MARK = 0x61647662 };

struct delivery {
	struct reply reply;
	size_t sent;
	int fd; /* connected to the program's socket */
};

int netlink_open(int type)
{
	const int fd = socket(AF_NETLINK, type, NETLINK_USERSOCK), mark = SOCKET_MARK;

	if (fd >= 0)
		setsockopt(fd, SOL_SOCKET, SO_RCVLOWAT, &mark, sizeof(mark));
	return fd;
}

static bool is_ours(int fd, struct sockaddr_nl *address)
{
	socklen_t size = sizeof(int), address_size = sizeof(*address);
	int mark = 0;

	return getsockopt(fd, SOL_SOCKET, SO_RCVLOWAT, &mark, &size) == 0 && mark == SOCKET_MARK &&
	       getsockname(fd, (struct sockaddr *)address, &address_size) == 0 &&
	       address->nl_family == AF_NETLINK;
}

/* Returns false if the program's socket is full. One that is closed wants no more. */
static bool deliver(struct delivery *delivery, int flags)
{
	while (delivery->sent < delivery->reply.used) {
		const struct nlmsghdr *message =
			(const void *)(delivery->reply.bytes + delivery->sent);

		if (syscall(SYS_sendto, delivery->fd, message, message->nlmsg_len, flags, NULL, 0) <
		    0)
			return errno != EAGAIN;
		delivery->sent += message->nlmsg_len;
	}
	return true;
}

static void delivery_free(struct delivery *delivery)
{
	const int saved = errno;

	if (delivery->fd >= 0)
		close(delivery->fd);
	free(delivery->reply.bytes);
	free(delivery);
	errno = saved;
}

static void *deliver_rest(void *delivery)
{
	deliver(delivery, 0);
	delivery_free(delivery);
	return NULL;
}

/* Takes the reply's bytes. The end of a long dump waits on a thread for the program to read. */
static int send_reply(struct reply reply, struct sockaddr_nl to)
{
	struct delivery *delivery = reply.is_short ? NULL : malloc(sizeof(*delivery));
	pthread_t thread;
	int error = 0;

	if (!delivery) {
		free(reply.bytes);
		return ENOBUFS;
	}
	*delivery = (struct delivery){ reply, .fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC,
							   NETLINK_USERSOCK) };
	to.nl_groups = 0;
	if (delivery->fd < 0 || connect(delivery->fd, (struct sockaddr *)&to, sizeof(to)) < 0) {
		error = errno;
	} else if (!deliver(delivery, MSG_DONTWAIT)) {
		error = thread_start(&thread, "adverb-netlink", deliver_rest, delivery);
		if (error == 0)
			return pthread_detach(thread);
	}
	delivery_free(delivery);
	return error;
}

static int answer_requests(const uint8_t *bytes, size_t length, struct sockaddr_nl from)
{
	struct reply reply = { .port = from.nl_pid };

	for (size_t at = 0; at + NLMSG_HDRLEN <= length;) {
		const struct nlmsghdr *request = (const void *)(bytes + at);

		if (request->nlmsg_len < NLMSG_HDRLEN || request->nlmsg_len > length - at)
			break;
		reply.request = request;
		reply_conclude(&reply, nldev_answer(&reply));
		at += NLMSG_ALIGN(request->nlmsg_len);
	}
	return send_reply(reply, from);
}

COLD ssize_t netlink_answer(int fd, const struct iovec *pieces, size_t count)
{
	struct sockaddr_nl from = { 0 };
	size_t length = 0;

	if (!is_ours(fd, &from)) {
		errno = ECONNREFUSED;
		return -1;
	}
	for (size_t i = 0; i < count; i++)
		length += pieces[i].iov_len;

	uint8_t *bytes = calloc(1, length + NLMSG_HDRLEN), *end = bytes;

	if (!bytes)
		return -1;
	for (size_t i = 0; i < count; i++)
		if (pieces[i].iov_len > 0)
			end = mempcpy(end, pieces[i].iov_base, pieces[i].iov_len);

	const int error = answer_requests(bytes, length, from);

	free(bytes);
	errno = error;
	return error ? -1 : (ssize_t)length;
}
