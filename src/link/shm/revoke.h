/*
 * Stops a peer's direct read or write for good, without waiting for a peer that is stopped. The
 * link does so when a key, a QP's rights or a channel goes.
 */
#pragma once

#include "link/shm/receiver.h"

/* Whether /proc shows us that process's threads. If not, it may not use process_vm. */
bool revoke_can_watch(const struct shm_link *link, pid_t pid);
bool revoke_sees_stopped(pid_t pid);
/* Call before dropping a channel, since no later revocation could reach its requester. */
void revoke_channel(struct shm_receiver *receiver);
