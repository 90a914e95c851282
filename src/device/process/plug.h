/* Devices and ports that come and go. One lock orders these changes, and the clients' callbacks. */
#pragma once

#include "device/port/devices.h"

/* Fails with EDEADLK, described, inside a callback. No other lock may be held. */
int plug_lock(void);
void plug_unlock(void);

/* These are called under it. Each does nothing if things are so already. */
void plug_set_port(struct device *device, bool down);
void plug_pull(struct device *device);
void plug_push(struct device *device);
/* A fatal error: its contexts die, and it comes back at once. */
void plug_reset(struct device *device);

/* The connection manager hears of each device that goes. */
void plug_on_removal(void (*tell)(const struct device *device));
