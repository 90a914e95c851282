/* A domain owns what its objects share: one lock, the pools, and the memory regions. */
#pragma once

#include "fabric/fabric.h"
#include "fabric/pool.h"
#include "util/biased_lock.h"
#include "util/list.h"

#include <rdma/fi_domain.h>
#include <semaphore.h>

struct domain {
	struct fid_domain fid;
	struct pool operations, bounces;
	struct biased_lock lock; /* held for every call on the domain's objects, but not asleep */
	_Atomic uint32_t polls; /* of its endpoints, by the program; the thread reads it unlocked */
	struct fabric *fabric;
	unsigned children;
	struct list endpoints; /* those that are enabled */
	void *regions;	       /* a tsearch() tree, by key */
	bool virtual_addresses;
	enum fi_av_type av_type;
	/* See progress_thread.h. */
	bool has_thread;
	sem_t closing;
	pthread_t thread;
};

int domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **out,
		void *context);

struct domain_guard {
	struct domain *domain;
	struct lock_seat *seat;
};

static inline void domain_unlock(struct domain_guard *guard)
{
	biased_lock_release(&guard->domain->lock, guard->seat);
}

/* Holds the lock until the end of the block. */
#define DOMAIN_LOCK(domain) \
	__attribute__((cleanup(domain_unlock), unused)) struct domain_guard guard = { \
		(domain), biased_lock_acquire(&(domain)->lock) \
	}
