/*
 * Hot-plug: devices and ports that come and go, as injected events say. One lock orders these
 * changes and the clients' callbacks.
 */
#pragma once

#include "device/port/devices.h"

/* Inside a client's callback it fails with EDEADLK, described. Hold no other lock. */
int plug_lock(void);
void plug_unlock(void);

/* Call these under the hot-plug lock. Each does nothing if the device is in that state already. */
void plug_set_port(struct device *device, bool down);
void plug_pull(struct device *device);
void plug_push(struct device *device);
/* A fatal error: the device's contexts die, and it can be opened again at once. */
void plug_reset(struct device *device);

/* Lets the connection manager hear of each device that goes. */
void plug_on_removal(void (*tell)(const struct device *device));
