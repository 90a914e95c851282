/*
 * The environment variables that hold for a whole process. The device obeys them, and the command
 * reads them too, to refuse wrong ones.
 */
#pragma once

#include "diagnose/fault/spec.h"

enum { DEVICES_MAX = 16 };

struct process_settings {
	unsigned devices;
	bool check;
	uint64_t suppressed; /* a bit for each kind of finding */
	const char *capture; /* a path, or NULL */
	bool has_seed;
	uint64_t seed;
	struct fault_list faults;
};

int process_settings_read(struct process_settings *settings);
/* The number of devices; 1 if the variable is wrong, which process_settings_read() reports. */
unsigned process_settings_devices(void);
