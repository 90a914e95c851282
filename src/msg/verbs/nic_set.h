/* An endpoint's devices, in order of preference. */
#pragma once

#include "msg/verbs/nic.h"

struct nic_set {
	uint32_t count;
	struct nic nics[NICS_MAX];
};

/* `names` is the option `device`. Close the set even after a failure. */
int nic_set_open(struct nic_set *set, const char *names, const struct nic_needs *needs);
void nic_set_close(struct nic_set *set);
