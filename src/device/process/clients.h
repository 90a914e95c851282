/*
 * Tells the clients of adverb/device.h that a device has come or gone. plug.c calls this, under the
 * hot-plug lock.
 */
#pragma once

#include "device/port/devices.h"

void clients_gain_device(struct device *device);
void clients_lose_device(const struct device *device);
