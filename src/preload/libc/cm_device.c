#include "preload/libc/cm_device.h"

#include "preload/libc/hook.h"

#include <linux/netlink.h>
#include <sys/socket.h>

/* The device has no connection manager, so no descriptor is one. */
int cm_device_open(int flags)
{
	(void)flags;
	errno = ENODEV;
	return -1;
}

bool cm_device_owns(int fd)
{
	(void)fd;
	return false;
}

/*
 * Answers as a kernel without RDMA does. Netlink would list the real adapters, and give librdmacm
 * the number of the real rdma_cm, which it would then wait for and open under another name.
 */
HOOK(int, socket, int family, int type, int protocol)
{
	if (family == AF_NETLINK && protocol == NETLINK_RDMA) {
		errno = EPROTONOSUPPORT;
		return -1;
	}
	return NEXT(socket)(family, type, protocol);
}
