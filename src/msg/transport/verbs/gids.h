/* A port's usable GIDs, and what the kernel's routes say about them. */
#pragma once

#include "adverb/device.h"
#include "util/gid.h"

enum { GIDS_MAX = 256 }; /* an address vector has one byte for the index */

struct gid_list {
	uint32_t count;
	struct ibv_gid_entry entries[GIDS_MAX];
};

/* NULL if it is not there. */
const struct ibv_gid_entry *gid_list_find(const struct gid_list *list, const union ibv_gid *gid);
/* The likeliest to be reached from afar, or NULL if all are link-local. */
const struct ibv_gid_entry *gid_list_best(const struct gid_list *list);

/* The two ends of a connected socket; zeroes for what cannot be learned. */
struct socket_ends {
	union ibv_gid ours, theirs;
};

struct socket_ends gids_of_socket(int socket);

struct ip_route {
	union ibv_gid source;
	enum ibv_mtu mtu; /* the largest whose RoCEv2 packets fit; 0 if none does */
};

/* `from` may be NULL, to let the kernel choose. Sends nothing. Returns 0 or a negative errno. */
int gid_route(const struct ibv_gid_entry *from, const union ibv_gid *to, struct ip_route *route);
/* Whether it is an address of this network namespace. */
bool gid_is_ours(const union ibv_gid *gid);
