/* Posting work between nodes, and waiting for what comes of it. */
#pragma once

#include "link/interface/ip_info.h"
#include "rig.h"

/* How long a wrong thing is given to happen. Too short could only miss a fault. */
#define QUIET_SPELL (20 * MILLISECOND)

struct ibv_sge piece_of(const struct ibv_mr *mr, size_t offset, size_t length);

/* A request with one piece, to adjust before posting. */
struct work {
	struct ibv_send_wr wr;
	struct ibv_sge piece;
};

/* Signalled, and at the same offset in this node's region and the remote one. An atomic adds 1. */
struct work work_for(const struct node *node, enum ibv_wr_opcode opcode, uint64_t id, size_t offset,
		     size_t length);
/* Returns what ibv_post_send() does, having checked that a refusal names the request. */
int work_post(const struct node *node, struct work work);
void post(const struct node *node, enum ibv_wr_opcode opcode, uint64_t id, size_t offset,
	  size_t length);

int try_receive(const struct node *node, uint64_t id, struct ibv_sge piece);
/* Into the QP's SRQ, if it has one. */
void post_receive(const struct node *node, uint64_t id, size_t offset, size_t length);

/* Polls once. */
bool completion_take(struct ibv_cq *cq, struct ibv_wc *wc);
struct ibv_wc completion_await(struct ibv_cq *cq);

/* The next completion must be this one. */
#define expect_status(node, id, status) completion_expect(__FILE__, __LINE__, node, id, status)
#define expect_success(node, id) expect_status(node, id, IBV_WC_SUCCESS)
struct ibv_wc completion_expect(const char *file, int line, const struct node *node, uint64_t id,
				enum ibv_wc_status status);
/* A write gets no answer, and the device's reason contains `cause`. */
void expect_unanswered_because(const struct node *node, const char *cause);
/* Whether the CQ stays empty for a quiet spell. */
bool stays_empty(const struct node *node);

/* Posts from the start of the region, and waits for success. */
void transfer(const struct node *node, enum ibv_wr_opcode opcode, size_t length);
/* A send within one process, with both completions and the bytes checked. */
void deliver(const struct node *from, const struct node *to, uint64_t id, size_t length);
/* Returns once `to` has dealt with all that `from` has completed, even if it was unreliable. */
void await_arrivals(const struct node *from, const struct node *to);
/* Repeats a one-sided transfer until it takes the expected path, as the first ones need not. */
void warm_up(const struct node *node, enum ibv_wr_opcode opcode, size_t length);
const char *path_counter(enum path path);

bool becomes_readable(int fd, int64_t patience);
void set_nonblocking(int fd);
/* Waits for the next asynchronous event, checks its type and object, and acknowledges it. */
void expect_async_event(const struct node *node, enum ibv_event_type type, const void *object);
void expect_no_async_event(const struct node *node);
/* Waits for an event of the node's CQ and acknowledges it. */
void expect_cq_event(const struct node *node);
/* Takes the next completion as ibv_get_cq_event(3) prescribes; a lost wake-up fails the test. */
struct ibv_wc sleep_until_success(const struct node *node);
