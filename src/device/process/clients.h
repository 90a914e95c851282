/* The clients of adverb/device.h. These are called under the plug's lock. */
#pragma once

#include "device/port/devices.h"

void clients_gain_device(struct device *device);
void clients_lose_device(const struct device *device);
