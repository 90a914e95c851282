/* An IPv4 or IPv6 address and port, as the socket calls take it. */
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

struct socket_address {
	union {
		struct sockaddr any;
		struct sockaddr_in ipv4;
		struct sockaddr_in6 ipv6;
	};
	socklen_t length;
};

static inline struct socket_address socket_address_wildcard(int family, uint16_t port)
{
	if (family == AF_INET)
		return (struct socket_address){ .ipv4 = { .sin_family = AF_INET,
							  .sin_port = htons(port) },
						.length = sizeof(struct sockaddr_in) };
	return (struct socket_address){ .ipv6 = { .sin6_family = AF_INET6,
						  .sin6_port = htons(port) },
					.length = sizeof(struct sockaddr_in6) };
}

static inline uint16_t socket_address_port(const struct socket_address *address)
{
	return ntohs(address->any.sa_family == AF_INET ? address->ipv4.sin_port
						       : address->ipv6.sin6_port);
}
