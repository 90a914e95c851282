/*
 * The connections that this host's processes have with other hosts, in memory that they all map.
 * wire.c enters them. The registry outlives a process, so that a reaper can still disconnect that
 * process's peers.
 */
#pragma once

#include "cm/host/local_conn.h"

enum { REGISTRY_SIZE = 1 << 16 };

/* What a DREQ needs. */
struct registration {
	struct host_addresses addresses;
	uint64_t transaction;
	uint32_t local_id, remote_id, remote_qpn;
};

struct registry {
	struct registry_memory *memory; /* NULL if there is none */
	int fd;
	uint32_t next; /* where to look for a free slot */
};

/* On failure both leave `memory` NULL. registry_map() takes the descriptor. */
void registry_create(struct registry *registry);
void registry_map(struct registry *registry, int fd);
void registry_close(struct registry *registry);

/* Slots count from 1, and 0 means that there is no room. An owner is an even number but 0. */
uint32_t registry_add(struct registry *registry, uint64_t owner, const struct registration *entry);
/* Does nothing unless the slot is that owner's. */
void registry_remove(struct registry *registry, uint32_t slot, uint64_t owner);

uint32_t registry_last_slot(const struct registry *registry);
/* 0 if the slot is free. */
uint64_t registry_owner(const struct registry *registry, uint32_t slot);
/* Returns how often the slot has been read, this time included; 0 unless `owner` has filled it. */
uint32_t registry_read(struct registry *registry, uint32_t slot, uint64_t owner,
		       struct registration *entry);
