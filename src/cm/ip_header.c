#include "cm/ip_header.h"

#include "cm/address.h"

#include <string.h>

enum { IP_VERSION_AT = 1, PORT_AT = 2, SOURCE_AT = 4, DESTINATION_AT = 20, IPV4_PADDING = 12 };

static void write_address(uint8_t *at, const union adv_cm_address *address)
{
	union ibv_gid gid = address_gid(address);

	if (address->any.sa_family == AF_INET)
		memset(gid.raw, 0, IPV4_PADDING);
	memcpy(at, gid.raw, sizeof(gid.raw));
}

static union adv_cm_address read_address(const uint8_t *at, sa_family_t family, uint16_t port)
{
	union ibv_gid gid;

	memcpy(gid.raw, at, sizeof(gid.raw));
	return address_make(family, &gid, port);
}

void ip_header_write(uint8_t header[IP_HEADER_SIZE], const union adv_cm_address *source,
		     const union adv_cm_address *destination)
{
	header[0] = 0; /* the header's version */
	header[IP_VERSION_AT] = source->any.sa_family == AF_INET ? 4 << 4 : 6 << 4;
	header[PORT_AT] = (uint8_t)(address_port(source) >> 8);
	header[PORT_AT + 1] = (uint8_t)address_port(source);
	write_address(header + SOURCE_AT, source);
	write_address(header + DESTINATION_AT, destination);
}

bool ip_header_read(const uint8_t header[IP_HEADER_SIZE], union adv_cm_address *source,
		    union adv_cm_address *destination)
{
	int ip_version = header[IP_VERSION_AT] >> 4;
	sa_family_t family = ip_version == 4 ? AF_INET : AF_INET6;

	*source = read_address(header + SOURCE_AT, family,
			       (uint16_t)(header[PORT_AT] << 8 | header[PORT_AT + 1]));
	*destination = read_address(header + DESTINATION_AT, family, 0);
	return header[0] == 0 && (ip_version == 4 || ip_version == 6);
}
