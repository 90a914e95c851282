/* The fabric object: the root from which domains and event queues are opened. */
#pragma once

#include "fabric/provider.h"

#include <stdatomic.h>

struct fabric {
	struct fid_fabric fid;
	atomic_uint children;
};

int fabric_open(struct fi_fabric_attr *attr, struct fid_fabric **out, void *context);
