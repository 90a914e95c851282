/* A completion queue: a list of finished operations, which therefore never overflows. */
#pragma once

#include "fabric/completion/waiter.h"
#include "util/ordering.h"

struct cq {
	struct fid_cq fid;
	struct list finished; /* of struct operation */
	size_t entry_size;
	/* The latest read polled and had room to spare, and nothing has finished since. */
	atomic_bool just_emptied;
	unsigned reads, empty_reads;
	struct waiter waiter;
	bool interrupted; /* by fi_cq_signal() */
	char sentence[SENTENCE_MAX];
};

int cq_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **out, void *context);
int cq_try_wait(struct cq *cq);
