/*
 * Stands between the library and the device, by defining adv_device_verbs(). The preload looks
 * that name up too, so this also sees calls made through the system's libibverbs.
 */
#pragma once

#include "rig/node.h"

#include <adverb/device.h>

enum { SPY_QPS_MAX = 2048 };

/* All of it returns to zero when the test ends. */
struct spy_faults {
	unsigned failing_call; /* which call that can fail does, counting from 1 */
	bool no_device, port_down, fixed_cq, no_locked_memory, no_xrc;
	bool short_cq, short_send_queue; /* grant half of what was asked */
	const void *read_only;		 /* registering it for writing fails, as on an adapter */
	const void *unpinnable;		 /* registering it fails */
	uint32_t longest_work;		 /* a longer send, read or write breaks its QP */
	uint32_t longest_rdma;		 /* the same for reads and writes alone */
	/* Sees the bytes of each send just before the device does. */
	void (*on_send)(uint8_t *packet, size_t length);
};

struct spy {
	struct spy_faults faults;
	unsigned calls;
	const char *failed_verb;
	int live_objects;
	size_t remote_keys;  /* regions from reg_mr that exist, and that a peer may use */
	unsigned all_access; /* the flags of all that reg_mr has made */
	uint64_t rdma_bytes; /* posted */
	struct ibv_context *latest_context;
	struct ibv_qp *qps[SPY_QPS_MAX]; /* those alive */
	size_t qp_count;
};

extern struct spy spy;

/*
 * Call before a test opens its endpoints. They get no progress threads, so that the spy is called
 * in a fixed order and by the test's thread alone.
 */
void spy_start(void);
/* The same, but skips the test on a transport that uses no device. */
void spy_start_on_verbs(void);

struct ibv_qp_attr spy_query(struct ibv_qp *qp);
/* Moves a QP to the error state, as a failing link would. */
void spy_break(struct ibv_qp *qp);
