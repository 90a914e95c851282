/*
 * This process's devices, for ibv_get_device_list(), hot-plug and the connection manager. They
 * share one fabric and one set of GIDs, but fail separately.
 */
#pragma once

#include "diagnose/settings.h"

#include <infiniband/verbs.h>

struct device {
	struct ibv_device ibv;
	/* Vendor libraries recognise their devices by a pointer here, which must be NULL. */
	void *provider_fields[16];
	int index;
	__be64 guid;
	_Atomic bool unplugged;
};

int devices_count(void);
/* `index` is below the count. */
struct device *device_at(int index);
/* NULL if the device is not one of ours. */
struct device *device_of(const struct ibv_device *device);

/* Lists the devices that are plugged in. */
struct ibv_device **devices_list(int *count);
/* The first whose port is up, or else the first that is plugged in, or NULL. */
struct device *devices_best(void);
