#include "msg/address.h"

#include "util/error.h"
#include "util/gid.h"
#include "util/parse.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool is_port(const char *text, bool may_be_zero)
{
	size_t digits = strspn(text, "0123456789");
	unsigned long port = strtoul(text, NULL, 10);

	return digits > 0 && !text[digits] && port <= UINT16_MAX && (port > 0 || may_be_zero);
}

/* Cuts `text` in two, in place. Returns NULL, or what is wrong. */
static const char *split(char *text, char **host, char **port)
{
	char *colon = strrchr(text, ':');

	if (!colon || strchr(colon, ']'))
		return "it needs a port, as in host:port";
	*colon = '\0';
	*port = colon + 1;
	*host = text;
	if (text[0] == '[' && colon[-1] == ']') {
		colon[-1] = '\0';
		++*host;
	} else if (strpbrk(text, ":[]")) {
		return "an IPv6 address is written [address]:port";
	}
	return **host ? NULL : "it needs a host, as in 127.0.0.1:port";
}

int address_resolve(const char *text, bool to_listen, struct addrinfo **results)
{
	const struct addrinfo hints = { .ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV };
	char copy[ADV_ADDR_MAX], *host = NULL, *port = NULL;

	if (snprintf(copy, sizeof(copy), "%s", text) >= (int)sizeof(copy))
		return fail(EINVAL, "bad address: it is longer than %d bytes", ADV_ADDR_MAX - 1);

	const char *fault = split(parse_trim(copy), &host, &port);

	if (!fault && !is_port(port, to_listen))
		fault = to_listen ? "the port is a number from 0 to 65535"
				  : "the port is a number from 1 to 65535";
	if (fault)
		return fail(EINVAL, "bad address '%s': %s", text, fault);

	int ret = getaddrinfo(host, port, &hints, results);

	if (ret == EAI_SYSTEM)
		return fail(errno, "cannot resolve '%s': %m", host);
	if (ret)
		return fail(EHOSTUNREACH, "cannot resolve '%s': %s", host, gai_strerror(ret));
	return 0;
}

static void format(const struct socket_address *address, char text[ADV_ADDR_MAX])
{
	char host[INET6_ADDRSTRLEN + IF_NAMESIZE] = "?", port[8] = "?";
	bool v6 = address->any.sa_family == AF_INET6;

	getnameinfo(&address->any, address->length, host, sizeof(host), port, sizeof(port),
		    NI_NUMERICHOST | NI_NUMERICSERV);
	snprintf(text, ADV_ADDR_MAX, "%s%s%s:%s", v6 ? "[" : "", host, v6 ? "]" : "", port);
}

/* A wildcard cannot be dialled from elsewhere. Takes an interface's address, else loopback. */
static void replace_wildcard(struct socket_address *address)
{
	bool v6 = address->any.sa_family == AF_INET6;
	struct ifaddrs *interfaces;

	if (v6 ? !IN6_IS_ADDR_UNSPECIFIED(&address->ipv6.sin6_addr)
	       : address->ipv4.sin_addr.s_addr != 0)
		return;
	if (v6)
		address->ipv6.sin6_addr = in6addr_loopback;
	else
		address->ipv4.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	if (getifaddrs(&interfaces))
		return;
	for (const struct ifaddrs *each = interfaces; each; each = each->ifa_next) {
		const struct socket_address *found = (const void *)each->ifa_addr;

		if (!found || each->ifa_addr->sa_family != address->any.sa_family ||
		    (each->ifa_flags & (IFF_UP | IFF_LOOPBACK)) != IFF_UP ||
		    (v6 && IN6_IS_ADDR_LINKLOCAL(&found->ipv6.sin6_addr)))
			continue;
		if (v6)
			address->ipv6.sin6_addr = found->ipv6.sin6_addr;
		else
			address->ipv4.sin_addr = found->ipv4.sin_addr;
		break;
	}
	freeifaddrs(interfaces);
}

int address_of_listener(int socket, char text[ADV_ADDR_MAX])
{
	struct socket_address address = socket_address_wildcard(AF_INET6, 0);

	if (getsockname(socket, &address.any, &address.length))
		return fail(errno, "cannot learn the listening address: %m");
	replace_wildcard(&address);
	format(&address, text);
	return 0;
}

void address_of_peer(int socket, char text[ADV_ADDR_MAX])
{
	struct socket_address address = socket_address_wildcard(AF_INET6, 0);

	getpeername(socket, &address.any, &address.length);
	format(&address, text);
}
