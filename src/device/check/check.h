/*
 * `--check`: mistakes that pass by luck, here or on an adapter. These are called only while
 * INSTRUMENT_CHECK is on, under a shard's lock.
 */
#pragma once

#include "device/instrument/qp_trace.h"
#include "device/memory/mr.h"

/* buffers.c */
/* The WQE at qp->posted. If its memory is gone, it is made to fail. */
void check_posted_wqe(struct qp_trace *trace, struct wqe *wqe);
/* The program is being handed these completions. */
void check_completions(struct shard *leader, const struct ibv_wc *wc, int count);
/* A request from the peer is about to land, and may tell the program that its sends have. */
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

/* memcheck.c, while INSTRUMENT_VALGRIND is on instead */
void memcheck_posted_wqe(const struct qp *qp, const struct wqe *wqe);
/* A peer's read or atomic is about to take these bytes. */
void memcheck_fetched_range(const struct qp *qp, struct keyed_range range);

/* leftovers.c */
void check_leftovers(struct context *context, const char *occasion);
