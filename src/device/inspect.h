/*
 * What the preload and the launcher ask of the device behind the program's back: nothing here is
 * traced, or counted by a fault. It is exported for them, and is no public interface.
 */
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>

struct adv_device_facts {
	struct ibv_device_attr device;
	struct ibv_port_attr port;
	struct ibv_gid_entry gid;
};

bool adv_device_is_plugged(int index);
/* Opens the device for a moment. Returns 0 or an errno, with adv_device_last_error(). */
int adv_device_inspect(int index, uint32_t gid_index, struct adv_device_facts *facts);
/* Explains, if the log asks for that, why the function `name` fails. Sets errno to `error`. */
void adv_device_refuse(const char *name, int error, const char *cause);
