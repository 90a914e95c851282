#include "msg/connect/caller_user.h"

#include "msg/connect/address.h"
#include "util/compiler.h"
#include "util/fd.h"

#include <errno.h>
#include <linux/inet_diag.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Sends one request, and takes the start of its answer. Returns 0 or a negative errno. */
static int ask_kernel(int protocol, struct nlmsghdr *request, void *answer, size_t size)
{
	struct nlmsghdr header = { .nlmsg_type = NLMSG_ERROR };
	struct iovec iov[] = { { &header, sizeof(header) }, { answer, size } };
	int fd = fd_own(socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, protocol));

	if (fd < 0)
		return -errno;
	request->nlmsg_flags = NLM_F_REQUEST;

	const bool answered = send(fd, request, request->nlmsg_len, 0) > 0 &&
			      recvmsg(fd, &(struct msghdr){ .msg_iov = iov, .msg_iovlen = 2 },
				      MSG_DONTWAIT) == (ssize_t)(sizeof(header) + size);

	fd_close(&fd);
	return answered && header.nlmsg_type != NLMSG_ERROR ? 0 : -ENOENT;
}

static int look_up_socket(const struct socket_address *theirs, const struct socket_address *ours,
			  uid_t *user)
{
	struct {
		struct nlmsghdr header;
		struct inet_diag_req_v2 body;
	} request = {
		{ .nlmsg_len = sizeof(request), .nlmsg_type = SOCK_DIAG_BY_FAMILY },
		{ .sdiag_family = (uint8_t)theirs->any.sa_family,
		  .sdiag_protocol = IPPROTO_TCP,
		  .id = { .idiag_sport = htons(socket_address_port(theirs)),
			  .idiag_dport = htons(socket_address_port(ours)),
			  .idiag_cookie = { INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE } } },
	};
	struct inet_diag_msg found = { 0 };
	size_t size;
	const void *host = address_host(theirs, &size);

	memcpy(request.body.id.idiag_src, host, size);
	host = address_host(ours, &size);
	memcpy(request.body.id.idiag_dst, host, size);

	const int ret = ask_kernel(NETLINK_SOCK_DIAG, &request.header, &found, sizeof(found));

	*user = found.idiag_uid;
	/* A closed socket has no inode and seems to be root's. A listener stands in for none. */
	return ret == 0 && (!found.idiag_inode || found.idiag_state == TCP_LISTEN) ? -ENOENT : ret;
}

static bool is_routed_here(const struct socket_address *address)
{
	struct {
		struct nlmsghdr header;
		struct rtmsg body;
		struct rtattr destination;
		uint8_t host[sizeof(struct in6_addr)];
	} request = { .header.nlmsg_type = RTM_GETROUTE,
		      .body.rtm_family = (uint8_t)address->any.sa_family,
		      .destination.rta_type = RTA_DST };
	struct rtmsg route = { 0 };
	size_t size;
	const void *host = address_host(address, &size);

	memcpy(request.host, host, size);
	request.body.rtm_dst_len = (uint8_t)(8 * size);
	request.destination.rta_len = (uint16_t)RTA_LENGTH(size);
	request.header.nlmsg_len = (uint32_t)(offsetof(typeof(request), host) + size);
	return ask_kernel(NETLINK_ROUTE, &request.header, &route, sizeof(route)) == 0 &&
	       route.rtm_type == RTN_LOCAL;
}

/* As /proc writes it: each word of the address in the host's byte order, then the port. */
static void write_as_proc(const struct socket_address *address, char *text)
{
	size_t size;
	const uint32_t *words = address_host(address, &size);

	for (size_t i = 0; i < size / sizeof(*words); i++)
		text += sprintf(text, "%08X", words[i]);
	sprintf(text, ":%04X", socket_address_port(address));
}

/*
 * For a caller whose destination NAT has changed, and where there is no sock_diag. Only the source
 * is known, so all open sockets that have it must be one user's.
 */
static bool search_proc(const struct socket_address *theirs, uid_t *user)
{
	FILE *table = fopen(theirs->any.sa_family == AF_INET ? "/proc/thread-self/net/tcp"
							     : "/proc/thread-self/net/tcp6",
			    "re");
	char wanted[48], line[256], source[48], state[4], owner[16], inode[24];
	bool found = false, is_ambiguous = false;

	write_as_proc(theirs, wanted);
	while (table && fgets(line, sizeof(line), table)) {
		if (sscanf(line, "%*s %47s %*s %3s %*s %*s %*s %15s %*s %23s", source, state, owner,
			   inode) != 4 ||
		    strcmp(source, wanted) != 0 || strtoul(state, NULL, 16) == TCP_LISTEN)
			continue;

		const uid_t uid = (uid_t)strtoul(owner, NULL, 10);

		is_ambiguous |= strcmp(inode, "0") == 0 ? strtoul(state, NULL, 16) != TCP_TIME_WAIT
							: found && uid != *user;
		if (strcmp(inode, "0") != 0) {
			found = true;
			*user = uid;
		}
	}
	if (table)
		fclose(table);
	return found && !is_ambiguous;
}

enum caller_origin caller_identify(int socket, uid_t *user)
{
	const struct socket_address ours = address_of_our_end(socket);
	const struct socket_address theirs = address_of_peer(socket);

	if (address_is_wildcard(&theirs)) /* it has been reset already */
		return CALLER_UNKNOWN;

	const int ret = look_up_socket(&theirs, &ours, user);

	if (ret == 0)
		return CALLER_LOCAL;
	if (ret == -EMFILE || ret == -ENFILE)
		return CALLER_NO_DESCRIPTORS;
	if (!address_is_loopback(&theirs) && !address_has_same_host(&theirs, &ours) &&
	    !is_routed_here(&theirs))
		return CALLER_REMOTE;
	return search_proc(&theirs, user) ? CALLER_LOCAL : CALLER_UNKNOWN;
}
