/*
 * The IP addresses that lead a request's private data (InfiniBand's annex A11). connect.c writes
 * them, and admit.c reads them.
 */
#pragma once

#include "cm/cm.h"

enum { IP_HEADER_SIZE = 36 };

void ip_header_write(uint8_t header[IP_HEADER_SIZE], const union adv_cm_address *source,
		     const union adv_cm_address *destination);
/* The destination's port is in the service ID, not here. False if the header is malformed. */
bool ip_header_read(const uint8_t header[IP_HEADER_SIZE], union adv_cm_address *source,
		    union adv_cm_address *destination);
