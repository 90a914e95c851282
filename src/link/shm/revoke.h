/* Stopping a peer's direct write, for good, without waiting for a peer that is stopped. */
#pragma once

#include "link/shm/receiver.h"

/* Whether /proc shows us that process's threads. If not, it may not use process_vm_writev. */
bool revoke_can_watch(const struct shm_link *link, pid_t pid);
/* Before a channel is dropped: no later revocation could reach its writer. */
void revoke_channel(struct shm_receiver *receiver);
