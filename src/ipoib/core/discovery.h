/*
 * Encodes and decodes ARP and IPv6 neighbour discovery as one kind of message, for the neighbour
 * table. A TUN interface leaves both to us.
 */
#pragma once

#include "ipoib/core/address.h"

enum { DISCOVERY_FRAME_MAX = 128 };

struct discovery {
	bool is_question;
	struct ip_address sender; /* unspecified in a probe for duplicates */
	struct ip_address target; /* what is asked for, or who is answered */
	bool has_link;
	struct link_address link; /* the sender's */
};

enum discovery_verdict { DISCOVERY_NONE, DISCOVERY_VALID, DISCOVERY_MALFORMED };

enum discovery_verdict discovery_decode(const uint8_t *frame, size_t length,
					struct discovery *message);
/* Returns the frame's length. `asker` may be NULL. */
size_t discovery_encode(uint8_t frame[DISCOVERY_FRAME_MAX], const struct discovery *message,
			const struct link_address *asker);
/* The group to which a question goes, or an answer that is for everyone. */
struct ip_address discovery_group(const struct discovery *message);
/* Tells everyone that the address is at `link` now. */
struct discovery discovery_announcement(const struct ip_address *address,
					const struct link_address *link);
