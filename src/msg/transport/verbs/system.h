/* How the verbs transport reaches real adapters. devices.c calls it. */
#pragma once

#include "adverb/device.h"

/* The control calls of the system's libibverbs, in the shape of the built-in device's. */
const struct adv_verbs *system_verbs(void);
