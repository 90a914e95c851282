/*
 * The invariant CRC: CRC-32 over the IP and UDP headers and the packet, with the fields that
 * routers change taken as all ones. Sizes include the ICRC itself, and a whole BTH. The core, QP1
 * and the capture seal and check packets with it.
 */
#pragma once

#include "link/interface/ip_info.h"

/* Writes the ICRC of a packet that leaves with "don't fragment", and over IPv4 with ip->ipv4_id. */
void icrc_seal(const struct ip_info *ip, uint8_t *packet, uint32_t size);
/*
 * A UDP socket cannot see the IPv4 ID, so ip->ipv4_id is a guess. If another ID makes the CRC
 * right, it replaces the guess. Over IPv4 this leaves a check of 16 bits.
 */
bool icrc_check(struct ip_info *ip, const uint8_t *packet, uint32_t size);

enum { ICRC_SENDERS = 256 };

/* What IDs the latest senders have used, by a hash of address and port. All zeroes is none. */
struct icrc_senders {
	struct icrc_sender {
		uint32_t key;
		uint16_t highest_id; /* that it may use */
		uint8_t low_run;     /* packets in a row whose IDs would fit a lower limit */
		bool doubted;	     /* its last packet was dropped for a higher one */
	} known[ICRC_SENDERS];
};

/*
 * Like icrc_check(), but the ID must also be like the sender's earlier ones. Ours are 0 without GSO
 * and below 64 with it, which leaves 31 and 26 bits. A sender that starts to use higher IDs loses
 * one packet, and is believed at the second.
 */
bool icrc_accept(struct icrc_senders *senders, struct ip_info *ip, const uint8_t *packet,
		 uint32_t size);
