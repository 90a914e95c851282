/* fi_getinfo(): what the provider offers, and whether that meets a program's hints. */
#pragma once

#include "fabric/provider.h"

int info_get(uint32_t version, const char *node, const char *service, uint64_t flags,
	     const struct fi_info *hints, struct fi_info **info);
/* For an fi_info that comes back to open an object. */
int info_check(const struct fi_info *info);
