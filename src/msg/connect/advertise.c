#include "msg/connect/advertise.h"

#include "util/error.h"
#include "util/fd.h"
#include "util/words.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <stdio.h>
#include <string.h>

/* The source that the default route gives. Connecting a UDP socket sends nothing. */
static struct socket_address default_source(int family)
{
	/* These are reserved for documentation, so only a default route leads there. */
	const char *far_away = family == AF_INET ? "203.0.113.255" : "2001:db8:ffff::ffff";
	struct socket_address to = socket_address_wildcard(family, 1);
	int fd = fd_own(socket(family, SOCK_DGRAM | SOCK_CLOEXEC, 0));

	inet_pton(family, far_away,
		  family == AF_INET ? (void *)&to.ipv4.sin_addr : &to.ipv6.sin6_addr);

	const struct socket_address source = connect(fd, &to.any, to.length) == 0
						     ? address_of_our_end(fd)
						     : socket_address_wildcard(family, 0);

	fd_close(&fd);
	return source;
}

static bool is_usable(const struct ifaddrs *each, int listening_family)
{
	const unsigned working = IFF_UP | IFF_RUNNING;
	const int family = each->ifa_addr ? each->ifa_addr->sa_family : AF_UNSPEC;

	if ((each->ifa_flags & working) != working ||
	    (family != AF_INET && family != listening_family))
		return false;

	const struct socket_address address = address_copy(each->ifa_addr);

	return family == AF_INET || !IN6_IS_ADDR_LINKLOCAL(&address.ipv6.sin6_addr);
}

/* Returns false if no interface, or none of that name, has an address to give. */
static bool choose_host(struct socket_address *address, int preferred, const char *interface)
{
	const struct socket_address routed[] = { default_source(AF_INET),
						 default_source(AF_INET6) };
	const int family = address->any.sa_family;
	const uint16_t port = socket_address_port(address);
	struct ifaddrs *interfaces = NULL;
	int best = -1;

	getifaddrs(&interfaces);
	for (const struct ifaddrs *each = interfaces; each; each = each->ifa_next) {
		if (!is_usable(each, family) ||
		    (interface && strcmp(each->ifa_name, interface) != 0))
			continue;

		const struct socket_address found = address_copy(each->ifa_addr);
		const bool is_routed = address_has_same_host(&found, &routed[0]) ||
				       address_has_same_host(&found, &routed[1]);
		const int merit = 4 * !address_is_loopback(&found) + 2 * is_routed +
				  (found.any.sa_family == preferred);

		if (merit > best) {
			best = merit;
			*address = found;
		}
	}
	freeifaddrs(interfaces);
	*(address->any.sa_family == AF_INET ? &address->ipv4.sin_port : &address->ipv6.sin6_port) =
		htons(port);
	return best >= 0;
}

/* The setting is a host, or a host and a port. */
static int take_setting(const char *setting, uint16_t port, char text[ADV_ADDR_MAX])
{
	const char *colon = strrchr(setting, ':');
	const bool is_bare_ipv6 = setting[0] != '[' && colon != strchr(setting, ':');
	char copy[ADV_ADDR_MAX], *host, *digits;

	if (is_bare_ipv6)
		snprintf(text, ADV_ADDR_MAX, "[%s]:%u", setting, port);
	else if (!colon || strchr(colon, ']'))
		snprintf(text, ADV_ADDR_MAX, "%s:%u", setting, port);
	else
		snprintf(text, ADV_ADDR_MAX, "%s", setting);
	memcpy(copy, text, sizeof(copy));

	const char *fault = address_split(copy, false, &host, &digits);

	return fault ? fail(EINVAL, "advertise: bad address '%s': %s", setting, fault) : 0;
}

int advertise_address(const struct socket_address *bound, int preferred, const char *setting,
		      struct advertised *result)
{
	const bool names_interface = *setting && !strchr(setting, ':') && if_nametoindex(setting);
	struct socket_address address = *bound;

	result->is_loopback = false;
	if (*setting && !names_interface)
		return take_setting(setting, socket_address_port(bound), result->text);
	if (names_interface && !choose_host(&address, preferred, setting))
		return fail(EADDRNOTAVAIL, "advertise: the interface %s is down, or has no address",
			    setting);
	if (address_is_wildcard(&address) && !choose_host(&address, preferred, NULL)) {
		address = socket_address_wildcard(AF_INET, socket_address_port(bound));
		address.ipv4.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	}
	result->is_loopback = address_is_loopback(&address);
	address_format(&address, result->text);
	return 0;
}
