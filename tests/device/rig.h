/* The verbs objects that nearly every test needs, made and connected in one call. */
#pragma once

#include "support/pattern.h"
#include "support/peer.h"
#include "util/number.h"

#include <adverb/device.h>
#include <errno.h>

enum {
	PORT = 1,
	QUEUE_DEPTH = 64,
	QUEUE_SGES = 8,
	QUEUE_INLINE = 128,
	CQ_DEPTH = 1024,
	READ_DEPTH = 4,
	RNR_FOR_EVER = 7,
	QKEY = 0x1234abcd,
	REMOTE_ACCESS = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC,
	FULL_ACCESS = IBV_ACCESS_LOCAL_WRITE | REMOTE_ACCESS,
};

/* The way this run's bulk data must take, from ADVERB_TEST_PATH (see meson.build). */
enum path { PATH_UNSPECIFIED, PATH_MAPPED, PATH_PROCESS_VM, PATH_RING };

extern const struct adv_verbs *verbs;
extern enum path expected_path;

void rig_init(void);
#define run_device_tests(argc, argv, tests) (rig_init(), run_test_program(argc, argv, tests))

#define assert_ok(call) assert_int_equal(call, 0)
/* For the calls that return an object. */
#define assert_refused(call, code) \
	do { \
		errno = 0; \
		assert_null(call); \
		assert_int_equal(errno, code); \
	} while (0)

/* Returns `object`, or fails the test with the device's reason if it is NULL. */
void *made(void *object);

/* NULL with errno set if the device refuses. */
struct ibv_context *context_try_open(void);
struct ibv_device_attr device_limits(struct ibv_context *context);
uint64_t device_counter(struct ibv_context *context, const char *name);

/* Zeroed memory: the device's own on the mapped path, else ordinary pages. */
struct ibv_mr *region_create(struct ibv_pd *pd, size_t size, unsigned access);
void region_destroy(struct ibv_mr *mr);
/* Far below other mappings, so that no other thread's mmap() fills a hole that a test makes. */
uint8_t *pages_apart(size_t size);
struct ibv_mr *region_register(struct ibv_pd *pd, void *bytes, size_t size, unsigned access);

/* What one end tells the other. */
struct address {
	uint64_t memory;
	uint32_t rkey;
	uint32_t qp_number;
	uint64_t srq_number; /* for XRC; wide, so that there is no padding to send */
};

/* One end: a context with one of everything. Sends and receives share the CQ. */
struct node {
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq;
	struct ibv_qp *qp;
	struct ibv_mr *mr;
	uint8_t *bytes;
	struct address remote;
	enum ibv_qp_type type;
	struct ibv_srq *srq; /* if the node has one of its own */
	struct ibv_ah *ah;   /* for UD */
};

/* With an RC QP. */
void node_open(struct node *node, size_t size);
void node_open_as(struct node *node, enum ibv_qp_type type, size_t size);
/* A test that has destroyed the QP or the region sets it to NULL. */
void node_close(struct node *node);
/* A further QP and region on the context, PD and CQ of `first`. */
void node_open_beside(struct node *node, const struct node *first, size_t size);
void node_close_beside(struct node *node);

struct ibv_qp_init_attr node_qp_defaults(const struct node *node);
void node_replace_qp(struct node *node, struct ibv_qp_init_attr *init);
/* Replaces the QP too. The CQ's context is the node. */
void node_replace_cq(struct node *node, int depth);
/*
 * Call between touching a node's memory and a peer's one-sided access to it, in either order.
 * ThreadSanitizer cannot follow every order through another context, but it sees this one's lock.
 */
void node_settle(const struct node *node);

/* The attributes of every step from RESET to RTS. Nothing times out unless a test says so. */
struct ibv_qp_attr connection_defaults(void);
/* The attributes that the step up to INIT, RTR or RTS requires. */
int required_attributes(enum ibv_qp_type type, enum ibv_qp_state state);
/* Takes the steps up to `goal`, from wherever the QP is on the way. */
void qp_advance(struct ibv_qp *qp, struct ibv_qp_attr attr, enum ibv_qp_state goal);
/* For the changes that take no attributes. */
void qp_move(struct ibv_qp *qp, enum ibv_qp_state state);
/* For a QP in RTS with no work under way. */
void qp_set_timeout(struct ibv_qp *qp, uint8_t timeout, uint8_t retry_count);
/* The same. On a wire only silence tells of a death, so there the QP gives up after 0.27 s. */
void qp_prepare_for_death(struct ibv_qp *qp);
struct ibv_qp_attr qp_attributes(struct ibv_qp *qp);
enum ibv_qp_state qp_state(struct ibv_qp *qp);

/* From GID `index` to the same GID, on this host. False if the table has no such entry. */
bool route_through(struct ibv_context *context, uint32_t index, struct ibv_ah_attr *route);

/* A packet names no source QP, so on a wire a stranger is one that comes from another address. */
struct ibv_qp_attr as_stranger(const struct node *node, struct ibv_qp_attr attr);

struct address node_address(const struct node *node);
/* A UD node gets an address handle, from `attr` if that has a GRH. */
void node_connect(struct node *node, struct address remote, struct ibv_qp_attr attr);
/* Both processes call it; it returns once both are ready. */
void node_connect_to_peer(struct node *node, struct peer *peer);
void nodes_connect(struct node *a, struct node *b, struct ibv_qp_attr attr);

/* Two connected contexts in this process. */
void pair_open(struct node *a, struct node *b, size_t size);
void pair_open_as(struct node *a, struct node *b, enum ibv_qp_type type, size_t size);
/* The same, with the QPs left in RESET. */
void pair_open_apart(struct node *a, struct node *b, size_t size);
void pair_close(struct node *a, struct node *b);
