/*
 * Turns a send queue's WQEs into slots or direct copies. It runs when the device posts, and when a
 * sender has room again.
 */
#pragma once

#include "link/shm/sender.h"

/* How one work request travels. */
enum way {
	WAY_RING,	/* copied in and out of the channel */
	WAY_MAPPED,	/* loads and stores on the responder's segment */
	WAY_PROCESS_VM, /* process_vm_readv or process_vm_writev */
};

/* Gives each waiting send queue one turn. */
void transmit_waiting(struct shm_sender *sender);
