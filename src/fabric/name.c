#include "fabric/name.h"

#include <ifaddrs.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>

int name_of_endpoint(struct adv_ep *adv, struct name *name)
{
	*name = (struct name){ .kind = NAME_BLOB };

	int length = (int)from_library(adv_address_blob(adv, name->bytes, sizeof(name->bytes)));

	if (length < 0)
		return length;
	name->length = (uint8_t)length;
	return 0;
}

static int numeric_host(const struct sockaddr *address, char host[NI_MAXHOST])
{
	int ret = getnameinfo(address,
			      address->sa_family == AF_INET ? sizeof(struct sockaddr_in)
							    : sizeof(struct sockaddr_in6),
			      host, NI_MAXHOST, NULL, 0, NI_NUMERICHOST);

	return ret ? fail(FI_EINVAL, "cannot print an address: %s", gai_strerror(ret)) : 0;
}

/* IPv4 is preferred. A link-local IPv6 address would mean nothing on another host. */
static int interface_host(const char *interface, char host[NI_MAXHOST])
{
	const struct sockaddr *best = NULL;
	struct ifaddrs *all;

	if (getifaddrs(&all) < 0)
		return fail(errno, "cannot list the network interfaces: %m");
	for (const struct ifaddrs *each = all; each; each = each->ifa_next) {
		const struct sockaddr_in6 *ipv6 = (const void *)each->ifa_addr;

		if (!each->ifa_addr || strcmp(each->ifa_name, interface) != 0)
			continue;
		if (each->ifa_addr->sa_family == AF_INET) {
			best = each->ifa_addr;
			break;
		}
		if (!best && ipv6->sin6_family == AF_INET6 &&
		    !IN6_IS_ADDR_LINKLOCAL(&ipv6->sin6_addr))
			best = each->ifa_addr;
	}

	int ret = best ? numeric_host(best, host)
		       : fail(FI_ENODEV, "FI_ADVERB_IFACE: no interface '%s' has an IP address",
			      interface);

	freeifaddrs(all);
	return ret;
}

static int default_host(bool local, char host[NI_MAXHOST])
{
	char *interface = NULL;

	fi_param_get_str(&provider, "iface", &interface);
	if (local && interface && *interface)
		return interface_host(interface, host);
	snprintf(host, NI_MAXHOST, "%s", local ? "*" : "127.0.0.1");
	return 0;
}

int name_resolve(const char *node, const char *service, bool local, uint64_t flags,
		 struct name *name)
{
	const struct addrinfo hints = { .ai_socktype = SOCK_STREAM,
					.ai_flags = flags & FI_NUMERICHOST ? AI_NUMERICHOST : 0 };
	char host[NI_MAXHOST];
	struct addrinfo *found;
	int ret = getaddrinfo(node, service ? service : "0", &hints, &found);

	if (ret)
		return fail(FI_ENODATA, "cannot resolve node '%s' and service '%s': %s",
			    node ? node : "", service ? service : "", gai_strerror(ret));

	/* Both families keep the port in the same place. */
	unsigned port = ntohs(((const struct sockaddr_in *)(void *)found->ai_addr)->sin_port);

	ret = node ? numeric_host(found->ai_addr, host) : default_host(local, host);
	freeaddrinfo(found);
	if (ret)
		return ret;
	*name = (struct name){ .kind = NAME_ADDRESS };
	ret = snprintf(name->bytes, sizeof(name->bytes), strchr(host, ':') ? "[%s]:%u" : "%s:%u",
		       host, port);
	if (ret >= (int)sizeof(name->bytes))
		return fail(FI_ENODATA, "the address %s is too long for an endpoint's name", host);
	name->length = (uint8_t)ret;
	return 0;
}

int name_address(const struct name *name, char address[ADV_ADDR_MAX])
{
	if (name->length > 0 && name->length <= sizeof(name->bytes)) {
		if (name->kind == NAME_ADDRESS) {
			snprintf(address, ADV_ADDR_MAX, "%.*s", name->length, name->bytes);
			return 0;
		}
		if (name->kind == NAME_BLOB &&
		    adv_blob_address(name->bytes, name->length, address, ADV_ADDR_MAX) >= 0)
			return 0;
	}
	return fail(FI_EINVAL, "that address is not from this provider's fi_getname() or "
			       "fi_getinfo()");
}

void name_export(const struct name *name, void *buffer, size_t *length)
{
	if (*length > 0)
		memcpy(buffer, name, *length < sizeof(*name) ? *length : sizeof(*name));
	*length = sizeof(*name);
}
