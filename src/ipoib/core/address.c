#include "ipoib/core/address.h"

#include "util/bytes.h"

#include <isa-l/crc.h>

enum { FLAG_RC = 0x80, FULL_MEMBER = 0x8000 };

const struct ip_address ip_all_nodes = { { 0xff, 0x02, [15] = 1 } };
const struct ip_address ip_broadcast = { { [10] = 0xff, 0xff, 0xff, 0xff, 0xff, 0xff } };

struct ip_address ip_from_ipv4(const uint8_t bytes[4])
{
	return (struct ip_address){ { [10] = 0xff, 0xff, bytes[0], bytes[1], bytes[2], bytes[3] } };
}

struct ip_address ip_from_ipv6(const uint8_t bytes[16])
{
	struct ip_address address;

	memcpy(address.bytes, bytes, sizeof(address));
	return address;
}

bool ip_is_ipv4(const struct ip_address *address)
{
	return memcmp(address, &ip_broadcast, IPV4_AT) == 0;
}

bool ip_is_multicast(const struct ip_address *address)
{
	return ip_is_ipv4(address) ? address->bytes[IPV4_AT] >> 4 == 0xe
				   : address->bytes[0] == 0xff;
}

bool ip_is_unspecified(const struct ip_address *address)
{
	return ip_is_ipv4(address) ? get_be32(address->bytes + IPV4_AT) == 0
				   : ip_equals(address, &(struct ip_address){ 0 });
}

uint32_t ip_hash(const struct ip_address *address)
{
	return crc32_gzip_refl(0, address->bytes, sizeof(*address));
}

struct ip_address ip_solicited_group(const struct ip_address *address)
{
	const uint8_t *last = address->bytes + 13;

	return (struct ip_address){ { 0xff, 0x02, [11] = 1, 0xff, last[0], last[1], last[2] } };
}

void frame_encode(uint8_t header[FRAME_HEADER], enum frame_type type)
{
	put_be32(header, (uint32_t)type << 16);
}

uint16_t frame_type_of(const uint8_t *frame, size_t length)
{
	return length < FRAME_HEADER ? 0 : get_be16(frame);
}

void link_address_encode(uint8_t bytes[LINK_ADDRESS_SIZE], const struct link_address *address)
{
	put_be32(bytes, address->qpn);
	bytes[0] = address->takes_connections ? FLAG_RC : 0;
	memcpy(bytes + 4, address->gid.raw, sizeof(address->gid));
}

static bool is_ordinary(uint32_t qpn)
{
	return qpn > 1 && qpn != MULTICAST_QPN;
}

bool link_address_decode(const uint8_t bytes[LINK_ADDRESS_SIZE], struct link_address *address)
{
	const struct ip_address as_ip = ip_from_ipv6(bytes + 4);

	address->takes_connections = bytes[0] & FLAG_RC;
	address->qpn = get_be32(bytes) & QPN_MASK;
	memcpy(address->gid.raw, bytes + 4, sizeof(address->gid));
	return is_ordinary(address->qpn) && !ip_is_multicast(&as_ip) && !ip_is_unspecified(&as_ip);
}

int link_address_compare(const struct link_address *a, const struct link_address *b)
{
	if (a->qpn != b->qpn)
		return a->qpn < b->qpn ? -1 : 1;
	return memcmp(a->gid.raw, b->gid.raw, sizeof(a->gid));
}

union ibv_gid group_gid(const struct ip_address *group, uint16_t pkey)
{
	union ibv_gid gid = { .raw = { 0xff, 0x12, ip_is_ipv4(group) ? 0x40 : 0x60, 0x1b } };

	put_be16(gid.raw + 4, pkey | FULL_MEMBER);
	if (!ip_is_ipv4(group)) {
		memcpy(gid.raw + 6, group->bytes + 6, 10);
		return gid;
	}
	memcpy(gid.raw + IPV4_AT, group->bytes + IPV4_AT, 4);
	if (!ip_equals(group, &ip_broadcast))
		gid.raw[IPV4_AT] &= 0x0f;
	return gid;
}

/* Not in 239.255/16, which other protocols use. */
union ibv_gid group_gid_over_ipv4(const union ibv_gid *gid)
{
	union ibv_gid image = { .raw = { [10] = 0xff, 0xff } };

	put_be32(image.raw + IPV4_AT,
		 UINT32_C(239) << 24 | (crc32_gzip_refl(0, gid->raw, sizeof(*gid)) & 0x7fffff));
	return image;
}

void terms_encode(uint8_t bytes[TERMS_SIZE], const struct terms *terms)
{
	put_be32(bytes, terms->qpn);
	put_be32(bytes + 4, terms->receive_mtu);
}

bool terms_decode(const uint8_t *bytes, size_t length, struct terms *terms)
{
	if (length < TERMS_SIZE)
		return false;
	*terms = (struct terms){ get_be32(bytes) & QPN_MASK, get_be32(bytes + 4) };
	return is_ordinary(terms->qpn) && terms->receive_mtu >= FRAME_HEADER + IPV4_LEAST_MTU;
}
