/*
 * The calls that a link makes into the device. The links only carry work; every verbs rule is
 * behind these calls.
 */
#pragma once

#include "link/interface/ack_code.h"
#include "link/interface/send_queue.h"

struct shard;
struct qp;

/* One fragment of a work request: bytes [offset, offset + length) of `total`. */
struct request {
	uint8_t opcode; /* enum ibv_wr_opcode */
	bool solicited;
	bool placed;	 /* the requester has written the bytes itself */
	bool is_trapped; /* the link has set a trap, and retries without it after a fault */
	uint32_t offset, length, total;
	__be32 immediate;
	uint32_t rkey;
	uint32_t flush_length; /* a FLUSH carries no bytes, so its `total` is 0 */
	uint64_t address;
};

/* Where a request is going. */
struct destination {
	uint8_t transport; /* the requester's enum ibv_qp_type */
	uint32_t qpn, psn;
	uint32_t srq_number; /* XRC */
	struct qpn_block from;
	bool is_remote; /* the link has checked the sender and the PSN itself */
};

/* Returns the QP that expects the request. If there is none, returns NULL and sets *ack. */
struct qp *responder_find(struct shard *shard, struct destination to, enum ack_code *ack);
/*
 * Checks a request and copies its bytes from `data`, or for a read to `data`. An atomic takes its
 * operands from there and leaves its result. A send can be dropped until it is committed. If the
 * ACK code is an error, the QP has already been failed.
 */
enum ack_code responder_place(struct qp *qp, const struct request *request, void *data);
void responder_commit(struct qp *qp, const struct request *request);
/* Fails the QP for a request that breaks the transport's rules. */
enum ack_code responder_reject(struct qp *qp);
/* Serves part of a read that has been served before. A refusal leaves the QP as it is. */
enum ack_code responder_read_again(struct qp *qp, const struct request *request, void *data);
/* These give NULL unless the QP's state lets packets in. */
struct send_queue *responder_open_sq(struct shard *shard, uint32_t qpn);
struct remote_target *responder_remote_target(struct shard *shard, uint32_t qpn);
/*
 * Returns whether any QP took the datagram. `data` starts with the GRH area, and request->rkey is
 * the Q_Key.
 */
bool responder_take_datagram(struct shard *shard, uint32_t qpn, uint32_t source_qpn,
			     const struct request *request, const uint8_t *data);
/* The memfd of a live region that the device has allocated, or -1. It stays the device's. */
int responder_segment(struct shard *shard, uint32_t key);

/* Says that an XRC target in one of the context's domains has raised an event. */
void responder_xrc_news(struct shard *shard);

/* The WQE at sq->done has succeeded. */
void requester_complete(struct send_queue *sq);
/* Carries out the local WQE (see wqe_is_local) at sq->done, which succeeds or fails. */
void requester_execute(struct send_queue *sq);
/* The WQE at sq->done has failed. The QP goes to an error state, and the send queue halts. */
void requester_fail(struct send_queue *sq, enum ibv_wc_status status);
/* The responder has gone. The send queue halts, and fails shortly. */
void requester_lost(struct send_queue *sq);
/* The responder has refused the WQE at sq->done. The send queue halts, to retry later or fail. */
void requester_refused(struct send_queue *sq, enum ack_code ack);
/* How long one try may go unanswered, or NEVER. */
int64_t requester_timeout(const struct send_queue *sq);
/* A try has gone unanswered. Returns false if it was the last one: the WQE has then failed. */
bool requester_timed_out(struct send_queue *sq);
/* The responder has answered, so the count of tries starts over. */
void requester_heard(struct send_queue *sq);
