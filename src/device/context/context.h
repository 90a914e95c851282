/*
 * A context is one opening of the device: its shards, and the objects made from it. Every control
 * verb locks it with context_enter(). Its members change under the locks of all the shards, so they
 * can be read under any one.
 */
#pragma once

#include "device/context/caps.h"
#include "device/context/event_queue.h"
#include "device/context/shard.h"
#include "device/inspect.h"
#include "device/port/devices.h"
#include "device/port/gids.h"
#include "diagnose/calls.h"
#include "diagnose/instruments.h"
#include "util/error.h"

enum object_kind { /* in an order that they can be destroyed in */
		   OBJECT_GROUP,
		   OBJECT_QP,
		   OBJECT_SRQ,
		   OBJECT_XRCD,
		   OBJECT_CQ,
		   OBJECT_CHANNEL,
		   OBJECT_AH,
		   OBJECT_WINDOW,
		   OBJECT_MR,
		   OBJECT_DM,
		   OBJECT_PD,
		   OBJECT_TD,
		   OBJECT_KINDS,
};

/* A context's record of an object, so that closing can free what the program left. */
struct object {
	struct list_node node;
};

struct object_set {
	struct list objects;
	uint32_t count;
};

struct context {
	_Atomic uint32_t shard_count;
	struct shard *shards[SHARDS_MAX + 1]; /* ends with NULL */
	/*
	 * How many windows work requests have withdrawn, and how many of those every shard has
	 * seen.
	 */
	_Atomic uint32_t windows_withdrawn, windows_fenced;
	pthread_mutex_t
		window_mutex; /* over the bindings, which work changes under one shard's lock */

	struct object_set sets[OBJECT_KINDS];
	struct srq **xrc_srqs; /* by number, like the QPs */
	struct key_slot *keys; /* by region index */
	struct list free_keys;
	uint32_t keys_touched, free_key_count;
	uint32_t key_salt;
	size_t dm_bytes;
	uint64_t pinned_bytes; /* what an adapter would lock for the MRs */
	uint32_t last_pd, last_srq_index;
	uint64_t added_to_port[PORT_COUNTERS];

	struct device *device;
	_Atomic int death; /* the errno of its calls, once the device has gone */
	struct event_queue async_events;
	struct event_source device_events;
	bool port_was_down;	      /* in the last event raised */
	_Atomic bool port_seems_down; /* in the last event taken */
	struct gid_table gids;
	pthread_mutex_t reopen_mutex;
	_Atomic bool inherited; /* through fork; see context_reopen() */
	struct list_node in_process;
	struct verbs_context verbs;
};

static inline struct context *context_of(struct ibv_context *context)
{
	return container_of(context, struct context, verbs.context);
}

// NOLINTBEGIN(bugprone-macro-parentheses): `each` is declared
#define for_each_shard(each, context) \
	for (struct shard *const *each##_at = (context)->shards, *each; (each = *each##_at); \
	     each##_at++)
// NOLINTEND(bugprone-macro-parentheses)

/* The first shard's link, which stands for the whole context. */
static inline struct link *context_link(const struct context *context)
{
	return context->shards[0]->link;
}

/* The most QPs that the context can have. */
static inline uint32_t context_max_qp(const struct context *context)
{
	return context->shards[0]->block.count;
}

bool context_admits_despite_faults(struct context *context, enum call call);

/* Whether a program's call may go ahead. If not, errno is set and the failure described. */
static inline bool context_admits(struct ibv_context *context, enum call call)
{
	return !instrument_is_on(INSTRUMENT_FAULTS) ||
	       context_admits_despite_faults(context_of(context), call);
}

int context_refuse_inherited(void);
/*
 * Takes the locks of all the shards, for a control verb. Returns false, with EIO described, if the
 * context was inherited through fork.
 */
bool context_enter(struct context *context);
/*
 * Like context_enter(), but first waits until no work is held up by a peer that has yet to answer
 * the first call. An adapter would have sent that work by now.
 */
bool context_enter_caught_up(struct context *context);
void context_leave(struct context *context);
/* Unlocks, and turns 0 or a negative errno into what most verbs return. */
int context_leave_with(struct context *context, int result);

/* Call inside context_enter(), which then holds the new shard's lock too. */
void context_add_shard(struct context *context, struct shard *shard);

const char *object_name(enum object_kind kind);
/* Fails with ENOMEM at `limit`. */
int context_check_room(struct context *context, enum object_kind kind, uint32_t limit);
void context_add(struct context *context, enum object_kind kind, struct object *object);
/*
 * Adds an object that uses another, and raises the other's count of users. Takes the locks and
 * checks the limit itself. Returns 0 or an errno, as verbs do.
 */
int context_adopt(struct context *context, enum object_kind kind, uint32_t limit,
		  struct object *object, uint32_t *users);
void context_remove(struct context *context, enum object_kind kind, struct object *object);

/* Turns 0 or a negative errno into what most verbs return, and sets errno. */
static inline int verbs_status(int result)
{
	if (result)
		errno = -result;
	return -result;
}
