#include "msg/connect/address.h"

#include "msg/base/full_stack.h"
#include "util/error.h"
#include "util/items.h"

#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { IPV4_IN_IPV6 = 12 };

static bool is_port(const char *text, bool may_be_zero)
{
	const size_t digits = strspn(text, "0123456789");
	const unsigned long port = strtoul(text, NULL, 10);

	return digits > 0 && !text[digits] && port <= UINT16_MAX && (port > 0 || may_be_zero);
}

const char *address_split(char *text, bool to_listen, char **host, char **port)
{
	char *colon = strrchr(text, ':');

	if (strstr(text, "://"))
		return "it takes no scheme: write host:port";
	if (!colon || strchr(colon, ']'))
		return "it needs a port, as in host:port";
	*colon = '\0';
	*port = item_trim(colon + 1);
	*host = item_trim(text);

	const size_t length = strlen(*host);

	if (length > 1 && **host == '[' && (*host)[length - 1] == ']') {
		(*host)[length - 1] = '\0';
		++*host;
	} else if (strpbrk(*host, ":[]")) {
		return "an IPv6 address is written [address]:port";
	}
	if (!**host && !to_listen)
		return "it needs a host, as in 127.0.0.1:port";
	if (!is_port(*port, to_listen))
		return to_listen ? "the port is a number from 0 to 65535"
				 : "the port is a number from 1 to 65535";
	return NULL;
}

struct question {
	char *host, *port;
	struct addrinfo hints;
	struct addrinfo **results;
};

static int ask_resolver(void *argument)
{
	const struct question *question = argument;
	const char *host = question->host ? question->host : "*";
	const int ret =
		getaddrinfo(question->host, question->port, &question->hints, question->results);

	if (ret == EAI_SYSTEM)
		return fail(errno, "cannot resolve '%s': %m", host);
	return ret ? fail(EHOSTUNREACH, "cannot resolve '%s': %s", host, gai_strerror(ret)) : 0;
}

int address_resolve(const char *text, bool to_listen, struct addrinfo **results)
{
	struct question question = { .hints = { .ai_socktype = SOCK_STREAM,
						.ai_flags = AI_NUMERICSERV | AI_NUMERICHOST },
				     .results = results };
	char copy[ADV_ADDR_MAX];

	if (snprintf(copy, sizeof(copy), "%s", text) >= (int)sizeof(copy))
		return fail(EINVAL, "bad address: it is longer than %d bytes", ADV_ADDR_MAX - 1);

	const char *fault = address_split(copy, to_listen, &question.host, &question.port);

	if (fault)
		return fail(EINVAL, "bad address '%s': %s", text, fault);
	if (to_listen && (!*question.host || strcmp(question.host, "*") == 0)) {
		question.host = NULL;
		question.hints.ai_flags |= AI_PASSIVE;
	} else if (getaddrinfo(question.host, question.port, &question.hints, results) == 0) {
		return 0;
	}
	question.hints.ai_flags &= ~AI_NUMERICHOST;
	return full_stack_call(ask_resolver, &question);
}

void address_format(const struct socket_address *address, char text[NUMERIC_ADDRESS_MAX])
{
	char host[INET6_ADDRSTRLEN + IF_NAMESIZE] = "?";
	const bool v6 = address->any.sa_family == AF_INET6;

	getnameinfo(&address->any, address->length, host, sizeof(host), NULL, 0, NI_NUMERICHOST);
	snprintf(text, NUMERIC_ADDRESS_MAX, "%s%s%s:%u", v6 ? "[" : "", host, v6 ? "]" : "",
		 socket_address_port(address));
}

struct socket_address address_copy(const struct sockaddr *address)
{
	struct socket_address copy = socket_address_wildcard(address->sa_family, 0);

	memcpy(&copy, address, copy.length);
	if (copy.any.sa_family != AF_INET6 || !IN6_IS_ADDR_V4MAPPED(&copy.ipv6.sin6_addr))
		return copy;

	struct socket_address ipv4 = socket_address_wildcard(AF_INET, socket_address_port(&copy));

	memcpy(&ipv4.ipv4.sin_addr, copy.ipv6.sin6_addr.s6_addr + IPV4_IN_IPV6,
	       sizeof(struct in_addr));
	return ipv4;
}

struct socket_address address_of_our_end(int socket)
{
	struct socket_address address = socket_address_wildcard(AF_INET6, 0);

	getsockname(socket, &address.any, &address.length);
	return address_copy(&address.any);
}

struct socket_address address_of_peer(int socket)
{
	struct socket_address address = socket_address_wildcard(AF_INET6, 0);

	getpeername(socket, &address.any, &address.length);
	return address_copy(&address.any);
}

bool address_is_wildcard(const struct socket_address *address)
{
	return address->any.sa_family == AF_INET
		       ? address->ipv4.sin_addr.s_addr == INADDR_ANY
		       : IN6_IS_ADDR_UNSPECIFIED(&address->ipv6.sin6_addr);
}

bool address_is_loopback(const struct socket_address *address)
{
	return address->any.sa_family == AF_INET
		       ? ntohl(address->ipv4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET
		       : IN6_IS_ADDR_LOOPBACK(&address->ipv6.sin6_addr);
}

const void *address_host(const struct socket_address *address, size_t *size)
{
	const bool is_ipv4 = address->any.sa_family == AF_INET;

	*size = is_ipv4 ? sizeof(struct in_addr) : sizeof(struct in6_addr);
	return is_ipv4 ? (const void *)&address->ipv4.sin_addr : &address->ipv6.sin6_addr;
}

bool address_has_same_host(const struct socket_address *a, const struct socket_address *b)
{
	size_t a_size, b_size;
	const void *a_host = address_host(a, &a_size), *b_host = address_host(b, &b_size);

	return a_size == b_size && memcmp(a_host, b_host, a_size) == 0;
}
