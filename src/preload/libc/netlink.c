/* The calls that make a NETLINK_RDMA socket, and send on it. write() is in cm_device.c. */
#include "preload/libc/hook.h"
#include "preload/netlink/socket.h"

#include <linux/netlink.h>
#include <sys/socket.h>

HOOK(int, socket, int family, int type, int protocol)
{
	if (family == AF_NETLINK && protocol == NETLINK_RDMA)
		return netlink_open(type);
	return NEXT(socket)(family, type, protocol);
}

HOOK(ssize_t, send, int fd, const void *bytes, size_t length, int flags)
{
	return netlink_after_send(NEXT(send)(fd, bytes, length, flags), fd, bytes, length);
}

HOOK(ssize_t, sendto, int fd, const void *bytes, size_t length, int flags,
     const struct sockaddr *to, socklen_t size)
{
	return netlink_after_send(NEXT(sendto)(fd, bytes, length, flags, to, size), fd, bytes,
				  length);
}

HOOK(ssize_t, sendmsg, int fd, const struct msghdr *message, int flags)
{
	const ssize_t sent = NEXT(sendmsg)(fd, message, flags);

	return netlink_may_want(sent) ? netlink_answer(fd, message->msg_iov, message->msg_iovlen)
				      : sent;
}
