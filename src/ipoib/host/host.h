/*
 * IPoIB's side towards the IP stack: a TUN interface in some network namespace, with the addresses,
 * routes and groups that the stack has on it.
 */
#pragma once

#include "ipoib/core/address.h"

#include <net/if.h>

enum { HOST_ADDRESSES_MAX = 64, HOST_GROUPS_MAX = 120, HOST_ROUTES = 1024 };

struct ip_prefix {
	struct ip_address address;
	uint8_t bits; /* as the address's own version counts them */
};

struct ip_set {
	size_t count;
	struct ip_address each[HOST_GROUPS_MAX];
};

struct route {
	struct ip_address destination, next_hop; /* the second is ip_broadcast for a broadcast */
};

/* The descriptors belong to the interface's namespace, whichever thread uses them. */
struct host {
	char name[IFNAMSIZ];
	unsigned index;
	int tun, igmp, igmp6;
	struct mnl_socket *requests, *news;
	struct ip_set addresses, groups;
	struct route routes[HOST_ROUTES];
};

/* tun.c. `netns` is a name, a path or NULL. On failure nothing is left to close. */
int host_open(struct host *host, const char *name, const char *netns);
void host_close(struct host *host);
void host_set_carrier(const struct host *host, bool is_on);

/* netlink.c */
int netlink_open(struct host *host);
void netlink_close(struct host *host);
int host_raise(const struct host *host, uint32_t mtu);
int host_add_address(const struct host *host, const struct ip_prefix *prefix);
/* Readable when addresses or routes have changed. */
int host_news_fd(const struct host *host);
/* Reads the addresses again, and forgets the routes. */
void host_take_news(struct host *host);
/* A packet from a TUN interface does not say which gateway it is for. */
const struct ip_address *host_next_hop(struct host *host, const struct ip_address *destination);

/* groups.c */
/* Reads which groups the stack has joined, and adds those that the link itself needs. */
void host_read_groups(struct host *host);
bool ip_set_has(const struct ip_set *set, const struct ip_address *address);
/* Does nothing if the address is in the set, or the set is full. */
void ip_set_add(struct ip_set *set, const struct ip_address *address);
