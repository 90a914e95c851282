#include "device/port/host_addresses.h"

#include "util/fd.h"

#include <errno.h>
#include <ifaddrs.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <stdlib.h>
#include <string.h>

enum rank { RANK_IPV4, RANK_IPV6, RANK_LINK_LOCAL, RANK_LOOPBACK_IPV4, RANK_LOOPBACK_IPV6, RANKS };

static union ibv_gid gid_of(const struct sockaddr *address)
{
	struct socket_address copy = { 0 };

	memcpy(&copy, address,
	       address->sa_family == AF_INET ? sizeof(copy.ipv4) : sizeof(copy.ipv6));
	return socket_address_gid(&copy);
}

/* Returns RANKS for anything that makes no GID. */
static enum rank rank_of(const struct ifaddrs *interface)
{
	const struct sockaddr *address = interface->ifa_addr;
	const bool loopback = interface->ifa_flags & IFF_LOOPBACK;

	if (!address || !(interface->ifa_flags & IFF_UP))
		return RANKS;
	if (address->sa_family == AF_INET)
		return loopback ? RANK_LOOPBACK_IPV4 : RANK_IPV4;
	if (address->sa_family != AF_INET6)
		return RANKS;
	if (loopback)
		return RANK_LOOPBACK_IPV6;
	return IN6_IS_ADDR_LINKLOCAL(
		       &((const struct sockaddr_in6 *)(const void *)address)->sin6_addr)
		       ? RANK_LINK_LOCAL
		       : RANK_IPV6;
}

static size_t gather(const struct ifaddrs *interfaces, struct host_address *addresses)
{
	const char *name = ""; /* a look-up takes three system calls, so the last is kept */
	uint32_t index = 0;
	size_t count = 0;

	for (enum rank rank = 0; rank < RANKS; rank++) {
		for (const struct ifaddrs *each = interfaces; each; each = each->ifa_next) {
			if (rank_of(each) != rank)
				continue;
			if (strcmp(name, each->ifa_name) != 0)
				index = if_nametoindex(name = each->ifa_name);
			addresses[count++] = (struct host_address){
				gid_of(each->ifa_addr), index,
				each->ifa_netmask && !(gid_of(each->ifa_netmask).raw[15] & 1)
			};
		}
	}
	return count;
}

ssize_t host_addresses_read(struct host_address **addresses)
{
	struct ifaddrs *interfaces;
	size_t most = 1;

	if (getifaddrs(&interfaces))
		return -1;
	for (const struct ifaddrs *each = interfaces; each; each = each->ifa_next)
		most++;
	*addresses = calloc(most, sizeof(**addresses));

	const ssize_t count = *addresses ? (ssize_t)gather(interfaces, *addresses) : -1;

	freeifaddrs(interfaces);
	return count;
}

int host_addresses_watch(void)
{
	const struct sockaddr_nl groups = {
		.nl_family = AF_NETLINK,
		.nl_groups = RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR,
	};
	int fd = fd_own(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_ROUTE));

	if (fd >= 0 && bind(fd, (const struct sockaddr *)&groups, sizeof(groups)))
		fd_close(&fd);
	return fd;
}

bool host_addresses_changed(int socket)
{
	bool changed = false;
	char byte;

	while (recv(socket, &byte, 1, 0) > 0 || errno == ENOBUFS) /* news that did not fit */
		changed = true;
	return changed;
}
