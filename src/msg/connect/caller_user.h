/* Asking the kernel whether a TCP connection comes from this host, and from which user. */
#pragma once

#include <sys/types.h>

enum caller_origin {
	CALLER_REMOTE,	/* another host, or another network namespace */
	CALLER_LOCAL,	/* *user is set */
	CALLER_UNKNOWN, /* from an address of this host, but no open socket here has it */
	CALLER_NO_DESCRIPTORS,
};

enum caller_origin caller_identify(int socket, uid_t *user);
