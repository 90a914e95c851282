/* A connected QP's requester and responder halves. Only the files of core/ include this. */
#pragma once

#include "link/roce/core/core.h"
#include "link/roce/core/reorder.h"

enum { FULL_ALLOWANCE = 1 << 20, READ_PART_BYTES = 128 * KIB, READ_PART_PACKETS = 128 };

/* The most packets that one read request asks for, and that are answered at once. */
static inline uint32_t read_part_packets(uint32_t mtu)
{
	return min_u32(READ_PART_BYTES / mtu, READ_PART_PACKETS);
}

/*
 * PSNs are counted in 32 bits: oldest <= next <= newest. After a loss `next` goes back to `oldest`,
 * since a responder drops all that follows a gap.
 */
struct sending {
	uint32_t oldest;     /* not yet acknowledged */
	uint32_t next;	     /* to be sent */
	uint32_t newest;     /* the first never sent */
	uint32_t cursor;     /* the position of the work that has `next` */
	uint32_t numbered;   /* the position of the first WQE without PSNs */
	uint32_t allowance;  /* packets that may be in flight; see go_back() */
	uint32_t last_gap;   /* `oldest` when it last went back */
	uint32_t fetches;    /* reads and atomics in flight */
	uint32_t srq_block;  /* where XRC work in flight has gone */
	uint32_t timed_psn;  /* its acknowledgement gives a round trip, */
	int64_t timed_since; /* unless this is 0 */
	int64_t silent_since, timeout_at, probe_at;
	uint8_t probes;
	bool started, halted;
	bool answered;	    /* the peer has acknowledged something */
	bool misunderstood; /* so far it has answered only about PSNs never sent */
	bool timed_twice;   /* so it is unknown which try is answered */
	bool groping;	    /* after a long silence: one request at a time */
	bool rewound;	    /* for a missing response, and nothing has come since */
	struct list_mark ready;
	struct timer timer;
};

struct read_answer {
	struct packet request;
	uint32_t first, next, end; /* PSNs */
	bool is_repeat;
};

struct roce_connection {
	struct roce_core *core;
	struct send_queue *sq; /* NULL for an XRC target, which lives for one packet */
	struct path *path;
	struct ip_info ip;
	uint32_t mtu, peer_qpn;
	uint8_t service;

	struct sending sending;
	struct reorder responses;

	struct sequence *sequence;
	struct reorder requests;
	struct read_answer answer; /* the latest that was paced */
	struct timer answer_timer;
	uint64_t retransmits;
	struct list_mark owing;
	int64_t owed_at;	 /* when it last began to owe an ACK; 0 if never */
	uint32_t unacknowledged; /* packets */
	bool answers;		 /* it has sent a request since it last acknowledged alone */
};

static inline struct packet connection_packet(const struct roce_connection *connection,
					      enum operation operation, uint32_t psn)
{
	return (struct packet){ .service = connection->service,
				.operation = (uint8_t)operation,
				.qpn = connection->peer_qpn,
				.psn = psn };
}

static inline void core_commit(struct roce_core *core, const struct ip_info *ip)
{
	core->counters.packets_sent++;
	core->counters.bytes_sent += core->batch.added;
	batch_commit(&core->batch, ip);
}

/* segment.c: adds packet `index` of the WQE to the batch, uncommitted. False for a bad key. */
bool segment_add(struct roce_core *core, const struct send_queue *sq, const struct wqe *wqe,
		 struct packet *packet, uint32_t index, uint32_t mtu);
/* Sends all that a UC QP has waiting. */
void segment_send_unreliable(struct roce_connection *connection);

/* send.c */
void send_resume(struct roce_connection *connection);
/* Queues the connection on its path, if it has anything to send. */
void send_when_possible(struct roce_connection *connection);
void send_on_path(struct path *path);
/* The size of the oldest packet in flight. */
uint32_t send_oldest_size(const struct roce_connection *connection);
/* Sends the last packet again: its answer tells whether anything was lost. */
void send_probe(struct roce_connection *connection);
/* Moves `oldest` and `next`, and the path's count with them. */
void send_set_span(struct roce_connection *connection, uint32_t oldest, uint32_t next);
void send_go_back(struct roce_connection *connection);
/* The WQE at sq->done has succeeded. */
void send_complete(struct roce_connection *connection);
/* The PSN after the read request, or other work, that has this one. */
uint32_t send_request_end(const struct roce_connection *connection, const struct wqe *wqe,
			  uint32_t psn);

/* recover.c */
void recover_take_response(struct roce_connection *connection, const struct packet *packet);
void recover_overdue(struct reorder *responses, uint32_t psn, int64_t since);
/* Starts the timers after a packet has gone out. `idle` says that nothing was in flight before. */
void recover_watch(struct roce_connection *connection, bool idle);

/* respond.c */
void respond_to(struct roce_connection *connection, const struct packet *packet,
		enum packet_status status);
/* Serves the requests that have been held, as far as their turn has come. */
void respond_to_held(struct roce_connection *connection);
void respond_overdue(struct reorder *requests, uint32_t psn, int64_t since);
void respond_acknowledge(struct roce_connection *connection);
void respond_refuse(struct roce_connection *connection, uint32_t psn, uint8_t syndrome);
/* Any response acknowledges all that came before it. */
void respond_settle(struct roce_connection *connection);
struct packet respond_packet(const struct roce_connection *connection, enum operation operation,
			     uint32_t psn);
struct qp *respond_find_qp(const struct roce_connection *connection, const struct packet *packet,
			   enum ack_code *ack);

/* read.c */
enum ack_code read_serve(struct roce_connection *connection, struct qp *qp,
			 const struct packet *packet, uint32_t psn, bool is_repeat);
void read_abandon(struct roce_connection *connection);

/* Later requests wait for the end of a paced answer. */
static inline bool read_is_answering(const struct roce_connection *connection)
{
	return connection->requests.paused;
}
