/* Where the two ends run, and the listening one if it is our child. A failure exits. */
#pragma once

#include "cli/session.h"

/* Before the endpoint opens, so that the library's threads and memory follow. */
void move_to_cpu(int cpu);
void start_own_listener(struct session *session, int cpu, char address[ADV_ADDR_MAX]);
/* If it failed by itself, it has said why. */
void await_own_listener(void);
