/*
 * The checks of `--check`, which find mistakes that pass by luck. The data path and the control
 * verbs call them under a shard's lock, and only while INSTRUMENT_CHECK is on.
 */
#pragma once

#include "device/instrument/qp_trace.h"
#include "device/memory/mr.h"

/* buffers.c */
/* Checks the WQE at qp->posted, and marks it to fail if its memory is gone. */
void check_posted_wqe(struct qp_trace *trace, struct wqe *wqe);
/* Call as these completions are handed to the program. */
void check_completions(struct shard *leader, const struct ibv_wc *wc, int count);
/* Call before a peer's request lands: it may show the program that earlier sends are done. */
void check_before_arrival(struct qp *qp);

/* pages.c */
void check_registration(struct context *context, struct key_slot *slot);
/* These return false if some of the memory is not mapped. A bad key is left to the usual error. */
bool check_range(struct qp *qp, struct keyed_range range, const char *user);
bool check_list(struct qp *qp, struct sge_list list, const char *user);

/* queues.c */
void check_cq_sizes(struct qp *qp);

/* leniency.c */
void check_attributes(const struct qp *qp, const struct ibv_qp_attr *attr, int mask);
void check_agreement(const struct qp *qp, const struct wqe *wqe);

/* memcheck.c, called while INSTRUMENT_VALGRIND is on */
void memcheck_posted_wqe(const struct qp *qp, const struct wqe *wqe);
/* A peer's read or atomic is about to take these bytes. */
void memcheck_fetched_range(const struct qp *qp, struct keyed_range range);

/* leftovers.c */
void check_leftovers(struct context *context, const char *occasion);
