/* Turning a send queue's work into slots, or into direct copies. */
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
