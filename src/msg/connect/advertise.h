/* The address that a listener tells others to dial. */
#pragma once

#include "msg/connect/address.h"

struct advertised {
	char text[ADV_ADDR_MAX];
	bool is_loopback; /* and not by the user's word, so it means nothing on another host */
};

/*
 * `bound` is where it listens, and `setting` the tune key `advertise`. A wildcard is replaced by
 * an address that the host has now, of the family `preferred` if there is one.
 */
int advertise_address(const struct socket_address *bound, int preferred, const char *setting,
		      struct advertised *result);
