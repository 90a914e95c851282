/*
 * Completion queues and completion channels. The requester and the responder add completions; the
 * API polls, arms and destroys.
 */
#pragma once

#include "device/memory/domain.h"

struct channel {
	struct ibv_comp_channel ibv;
	struct object object;
	uint32_t users;
	struct event_queue events;
};

struct cq_entry {
	struct ibv_wc wc;
	/* Polling a send's completion frees its slot and those before it: *freed = free_to. */
	uint32_t *freed;
	uint32_t free_to;
	int64_t stamp;
};

enum cq_arming { CQ_UNARMED, CQ_ARMED_SOLICITED, CQ_ARMED };

/* Where the program is in an extended CQ, between ibv_start_poll() and ibv_end_poll(). */
struct cq_reader {
	pthread_mutex_t mutex;
	struct ibv_wc current;
	uint64_t fields; /* that the program has asked for */
};

struct cq {
	union {
		struct ibv_cq ibv;
		struct ibv_cq_ex extended;
	};
	struct cq_entry *entries;
	uint32_t first, count, capacity;
	enum cq_arming arming;
	struct shard_ref ref;
	struct context *context;

	bool overrun, stamped;
	int64_t last_stamp; /* of the completion polled last */
	struct cq_reader reader;
	struct pd *domain; /* a parent domain, or NULL */
	uint32_t users;
	uint64_t demand; /* the total size of the queues that feed the CQ */
	bool found_small;
	uint32_t moderation_count, held; /* an event waits for that many, or for the period */
	int64_t moderation_period;
	struct timer moderation_timer, overrun_timer;
	struct event_source completion_events, async_events;
	struct object object;
};

static inline struct cq *cq_of(struct ibv_cq *cq)
{
	return container_of(cq, struct cq, ibv);
}

struct ibv_comp_channel *channel_create(struct ibv_context *ibv_context);
int channel_destroy(struct ibv_comp_channel *ibv_channel);
int channel_get_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **cq_context);

struct cq *cq_make(struct ibv_context *ibv_context, int cqe, void *cq_context,
		   struct ibv_comp_channel *channel, int vector);
struct ibv_cq *cq_create(struct ibv_context *ibv_context, int cqe, void *cq_context,
			 struct ibv_comp_channel *channel, int vector);
int cq_resize(struct ibv_cq *ibv_cq, int cqe);
int cq_modify(struct ibv_cq *ibv_cq, struct ibv_modify_cq_attr *attr);
int cq_destroy(struct ibv_cq *ibv_cq);
int cq_arm(struct ibv_cq *ibv_cq, int solicited_only);
/* poll.c */
int cq_poll(struct ibv_cq *ibv_cq, int wanted, struct ibv_wc *wc);
int cq_poll_watched(struct ibv_cq *ibv_cq, int wanted, struct ibv_wc *wc);
/*
 * Call before sleeping. Hands the shards that this thread polls, except `done`, to their engines.
 */
void cq_stop_polling(struct context *context, const struct shard *done);

void cq_acknowledge(struct ibv_cq *ibv_cq, unsigned count);
uint32_t cq_count_unacknowledged(struct cq *cq);

/* Puts the CQ under another leader's lock. Call inside context_enter(). */
void cq_move(struct cq *cq, struct shard *leader);
/* Stops the CQ from taking completions, and fails its QPs. `what` says why. */
void cq_break(struct cq *cq, const char *what);
void cq_notify(struct cq *cq, bool solicited);
/* Removes the completions of a QP that is being reset or destroyed. */
void cq_forget_qp(struct cq *cq, uint32_t qpn);

static inline struct cq_entry *cq_entry_at(const struct cq *cq, uint32_t age)
{
	uint32_t index = cq->first + age;

	return &cq->entries[index >= cq->capacity ? index - cq->capacity : index];
}

/*
 * Returns the entry to fill in, or NULL after an overrun. Polls see it once the lock is released.
 */
static inline struct cq_entry *cq_add(struct cq *cq, bool solicited)
{
	if (unlikely(cq->count == cq->capacity || cq->overrun)) {
		cq_break(cq, "is overrun: it is too small, or polled too seldom");
		return NULL;
	}
	if (unlikely(cq->arming != CQ_UNARMED))
		cq_notify(cq, solicited);

	struct cq_entry *entry = cq_entry_at(cq, cq->count++);

	if (unlikely(cq->stamped))
		entry->stamp = clock_now();
	return entry;
}
