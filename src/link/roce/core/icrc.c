#include "link/roce/core/icrc.h"

#include "link/roce/core/batch.h"
#include "util/bytes.h"

#include <isa-l/crc.h>
#include <netinet/ip.h>

enum { LRH_SIZE = 8, UDP_SIZE = 8, IPV4_SIZE = 20, IPV4_ID_AT = 4 };

/* Polynomials are reflected, as in the CRC: the top bit is x^0. */
#define POLYNOMIAL UINT32_C(0xedb88320)
#define ONE UINT32_C(0x80000000)

static uint32_t icrc_of(const struct ip_info *ip, const uint8_t *packet, uint32_t size)
{
	uint8_t masked[LRH_SIZE + GRH_SIZE + UDP_SIZE + BTH_SIZE], *at = masked + LRH_SIZE;
	const uint32_t udp_length = UDP_SIZE + size;

	memset(masked, 0xff, sizeof(masked));
	if (gid_is_ipv4(&ip->destination)) {
		put_be32(at, 0x45ffU << 16 | (IPV4_SIZE + udp_length));
		put_be32(at + IPV4_ID_AT, (uint32_t)ip->ipv4_id << 16 | IP_DF);
		at[9] = IPPROTO_UDP;
		memcpy(at + 12, ip->source.raw + IPV4_IN_GID, 4);
		memcpy(at + 16, ip->destination.raw + IPV4_IN_GID, 4);
		at += IPV4_SIZE;
	} else {
		at[0] = 0x6f;
		put_be32(at + 4, udp_length << 16 | IPPROTO_UDP << 8 | 0xff);
		memcpy(at + 8, &ip->source, sizeof(ip->source));
		memcpy(at + 24, &ip->destination, sizeof(ip->destination));
		at += GRH_SIZE;
	}
	put_be32(at, (uint32_t)ip->source_port << 16 | ip->port);
	put_be32(at + 4, udp_length << 16 | 0xffff);
	at += UDP_SIZE;
	memcpy(at, packet, BTH_SIZE);
	at[BTH_VARIANT_BYTE] = 0xff;
	return crc32_gzip_refl(crc32_gzip_refl(0, masked, (size_t)(at - masked) + BTH_SIZE),
			       packet + BTH_SIZE, size - BTH_SIZE - ICRC_SIZE);
}

void icrc_seal(const struct ip_info *ip, uint8_t *packet, uint32_t size)
{
	put_le32(packet + size - ICRC_SIZE, icrc_of(ip, packet, size));
}

static uint32_t multiply(uint32_t a, uint32_t b)
{
	uint32_t product = 0;

	for (; a; a <<= 1) {
		product ^= a & ONE ? b : 0;
		b = b >> 1 ^ (b & 1 ? POLYNOMIAL : 0);
	}
	return product;
}

/* x^(-8 * bytes). A stream's packets are mostly of one length, so the last answer is kept. */
static uint32_t undoing(uint32_t bytes)
{
	static _Atomic uint64_t kept;
	const uint64_t last = load_relaxed(&kept);
	uint32_t result = ONE, power = POLYNOMIAL << 1 | 1; /* x^-1 */

	if (last >> 32 == bytes)
		return (uint32_t)last;
	for (uint32_t exponent = 8 * bytes; exponent; exponent >>= 1) {
		if (exponent & 1)
			result = multiply(result, power);
		power = multiply(power, power);
	}
	store_relaxed(&kept, (uint64_t)bytes << 32 | result);
	return result;
}

bool icrc_check(struct ip_info *ip, const uint8_t *packet, uint32_t size)
{
	const uint32_t difference = icrc_of(ip, packet, size) ^ get_le32(packet + size - ICRC_SIZE);

	if (difference == 0 || !gid_is_ipv4(&ip->destination))
		return difference == 0;

	/* A CRC is linear: wound back to the ID, the difference is that of the ID and the flags. */
	uint8_t change[4];

	put_le32(change, multiply(difference,
				  undoing(IPV4_SIZE - IPV4_ID_AT + UDP_SIZE + size - ICRC_SIZE)));
	/* Letting DF vary would let some single wrong bits pass. */
	if (get_be32(change) & UINT16_MAX)
		return false;
	ip->ipv4_id ^= (uint16_t)(get_be32(change) >> 16);
	return true;
}

static uint16_t highest_like(uint16_t id)
{
	return id < BURST_PACKETS ? BURST_PACKETS - 1 : UINT16_MAX;
}

/* Damage passes for some ID once in 65,536 times, so twice in a row it is as rare as for any CRC.
 */
static bool is_likely(struct icrc_sender *sender, uint16_t id)
{
	const bool starts_bursts = id == 1;

	if (id > sender->highest_id && !starts_bursts && !sender->doubted) {
		sender->doubted = true;
		return false;
	}
	sender->doubted = false;
	if (id > sender->highest_id)
		sender->highest_id = highest_like(id);

	const uint16_t lower = sender->highest_id == UINT16_MAX ? BURST_PACKETS - 1 : 0;

	sender->low_run = id <= lower ? (uint8_t)(sender->low_run + 1) : 0;
	if (sender->low_run == UINT8_MAX) /* no counter stays so low for so long */
		sender->highest_id = lower;
	return true;
}

bool icrc_accept(struct icrc_senders *senders, struct ip_info *ip, const uint8_t *packet,
		 uint32_t size)
{
	const bool passes = icrc_check(ip, packet, size);

	if (!gid_is_ipv4(&ip->destination))
		return passes;

	const uint64_t identity =
		(uint64_t)get_be32(ip->source.raw + IPV4_IN_GID) << 16 | ip->source_port;
	const uint32_t key = (uint32_t)(identity * UINT64_C(0x9e3779b97f4a7c15) >> 32) | 1;
	struct icrc_sender *sender = &senders->known[key / (UINT32_MAX / ICRC_SENDERS + 1)];

	if (!passes) {
		sender->doubted &= sender->key != key;
		return false;
	}
	if (sender->key != key)
		*sender = (struct icrc_sender){ key, .highest_id = highest_like(ip->ipv4_id) };
	return is_likely(sender, ip->ipv4_id);
}
