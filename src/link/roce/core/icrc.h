/*
 * The invariant CRC: CRC-32 over the IP and UDP headers and the packet, with the fields that
 * routers change taken as all ones. Sizes include the ICRC itself, and a whole BTH.
 */
#pragma once

#include "link/ends.h"

/* For a packet that leaves with "don't fragment" set, and over IPv4 with ends->ipv4_id. */
void icrc_seal(const struct ends *ends, uint8_t *packet, uint32_t size);
/*
 * A UDP socket cannot see the IPv4 ID. So ends->ipv4_id is a guess, and if another ID makes the
 * CRC right, that replaces it. Over IPv4 this leaves a check of 16 bits.
 */
bool icrc_check(struct ends *ends, const uint8_t *packet, uint32_t size);
