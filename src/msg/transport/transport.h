/*
 * The seam between the core and the transports. A transport gives each connection a pipe, which
 * carries packets in order and exactly once for the connection's life. The core can do everything
 * over a bare pipe; RDMA and mappings are faster ways that a transport may offer besides.
 *
 * This file has the calls down, and upcalls.h the calls up. All run under the endpoint's lock.
 */
#pragma once

#include "msg/base/buffer.h"
#include "msg/base/loop.h"
#include "msg/base/text.h"
#include "msg/wire/record.h"
#include "util/list.h"

/* The core's half of a connection. Transports only hand the pointer back. */
struct peer;

/* One of an endpoint's ways out: shared memory, TCP, or one verbs device. */
struct transport {
	const struct transport_ops *ops;
	struct loop *loop;
	const char *device; /* its name in the option `device` */
	uint8_t index;	    /* among the endpoint's */
	bool in_use;	    /* it needs progress() and arm() */
};

struct pipe {
	const struct pipe_ops *ops;
	struct transport *transport;
	struct peer *peer;
	uint32_t piece; /* the best size for the pieces of a long transfer; at least ADV_SMALL */
};

/* What the hellos have agreed for a new pipe. */
struct pipe_terms {
	struct peer *peer;
	int socket; /* the connection's; it stays the caller's to close */
	bool dialled;
	bool has_next; /* another transport can be tried, so a silent link is soon given up */
	bool checksum;
	uint32_t token, peer_token;
	uint64_t secret, peer_incarnation;
	uint32_t eager, depth, window;
	struct reach ours, theirs;
};

enum { MERIT_NONE = 0, MERIT_BEST = 100 };

struct transport_ops {
	const char *name;
	/* What to say of it in a hello that goes over this socket. */
	struct reach (*advertise)(struct transport *transport, int socket);
	/*
	 * For the acceptor: how good a pair it makes with `theirs`. It may refine *ours. If the two
	 * are of one kind and still cannot talk, it may say why.
	 */
	unsigned (*rate)(struct transport *transport, int socket, const struct reach *theirs,
			 struct reach *ours, struct text *why_not);
	/* Makes a pipe, and no upcall. NULL, with the failure described. */
	struct pipe *(*connect)(struct transport *transport, const struct pipe_terms *terms);
	/* Takes what has arrived, until loop->enough. Returns whether anything happened. */
	bool (*progress)(struct transport *transport);
	/* Has any new work make a descriptor ready. Returns false if there is work already. */
	bool (*arm)(struct transport *transport);
	/* All its pipes have closed. */
	void (*close)(struct transport *transport);
	/* Optional: counter number `i` of its device; false past the last. */
	bool (*counter)(struct transport *transport, unsigned i, const char **name,
			uint64_t *value);
	const struct rdma_ops *rdma;	   /* optional */
	const struct mapping_ops *mapping; /* optional */
};

/* For `adverb status`. */
struct pipe_figures {
	uint64_t qp, sent, unacknowledged, received;
};

/* Some of a pipe's packets. Each kind includes those before it. */
enum packet_scope { SCOPE_MESSAGES, SCOPE_ALL_BUT_FLOW_CONTROL, SCOPE_ALL };

struct pipe_ops {
	/* The pipe reads the connection's socket itself, and passes the records on. */
	bool reads_socket;
	/* A long path can leave it idle, so that depth and window are worth scaling up. */
	bool has_long_paths;

	/* Begins its set-up, which ends in pipe_up() or pipe_failed(). */
	void (*start)(struct pipe *pipe);
	/* Where the body of the next packet goes. NULL: pipe_has_room() will follow. */
	uint8_t *(*reserve)(struct pipe *pipe, uint32_t length);
	/* Adds the packet that was just reserved. It need not leave before flush(). */
	void (*commit)(struct pipe *pipe, const struct packet *packet);
	/* Optional, for a pipe that gathers packets. */
	void (*flush)(struct pipe *pipe);
	/* Optional: flushes at the next progress() or arm(), unless something else has by then. */
	void (*flush_soon)(struct pipe *pipe);
	/* Optional: commit() and flush(). The body is copied from `bytes` after it has left. */
	void (*commit_from)(struct pipe *pipe, const struct packet *packet, uint8_t *body,
			    const void *bytes);
	/* Optional: sends a plain message, with no cancellation point. False if full. */
	bool (*send)(struct pipe *pipe, uint64_t tag, const void *bytes, uint32_t length);
	/*
	 * Optional: adds a packet whose body stays where it is until recall(), and gives its mark.
	 * False if it would rather have a copy.
	 */
	bool (*lend)(struct pipe *pipe, const struct packet *packet, const void *body,
		     const void *lender, uint32_t *mark);
	/* Stops reading the bodies from `lender`, of which the latest has this mark. */
	void (*recall)(struct pipe *pipe, const void *lender, uint32_t mark);

	/* Whether the peer is sure to get every such packet so far. */
	bool (*has_delivered)(struct pipe *pipe, enum packet_scope scope);
	/* Takes all that has arrived, since the connection may end next. */
	void (*drain)(struct pipe *pipe);
	/* The connection has lost its socket (-1), or has a new one. pipe_up() follows that. */
	void (*socket_changed)(struct pipe *pipe, int socket);
	/* Optional: a record that the peer's pipe sent. */
	void (*take_record)(struct pipe *pipe, const struct record *record);
	/* For one that reads the socket: gives it back. False if a frame is only partly written. */
	bool (*release_socket)(struct pipe *pipe);
	void (*describe)(struct pipe *pipe, struct pipe_figures *figures, struct text *text);
	/* Ends in pipe_closed(), which comes inside this call if it was never up. */
	void (*close)(struct pipe *pipe);
};

/* ---- RDMA ---- */

enum pin_flag {
	PIN_LOCAL_WRITE = 1 << 0,
	PIN_REMOTE_READ = 1 << 1,
	PIN_REMOTE_WRITE = 1 << 2,
	PIN_LASTING = 1 << 3, /* for a region, not for one transfer: it is never cached */
};

/* Bytes [offset, offset + length) of a pinned buffer, to or from the peer's extents. */
struct transfer {
	const struct buffer *buffer;
	uint64_t offset, length;
	const struct extent *extents;
	uint64_t base; /* added to each extent's address */
	uint32_t key;  /* if not 0, in place of each extent's */
	bool is_read;

	/* The rest is the transport's. */
	bool is_aborted;
	struct list_mark waiting; /* to post more */
	uint64_t posted, confirmed;
	uint64_t extent_start; /* of the extent that holds byte `posted` */
	uint32_t extent;
};

struct rdma_ops {
	/* Registers a range. The failure is described; the core then does without RDMA. */
	int (*pin)(struct transport *transport, void *base, size_t length, unsigned flags,
		   struct pin *pin);
	/* With `revoke`, a peer that has its key cannot use it afterwards. */
	void (*unpin)(struct transport *transport, struct pin *pin, bool revoke);
	/* As pin(), for a whole memfd that peers may map. False if that gains nothing. */
	bool (*pin_memfd)(struct transport *transport, void *base, size_t length, int fd,
			  unsigned flags, struct pin *pin);
	/* How much of a large message its receiver should read. The sender writes the rest. */
	uint64_t (*share_to_read)(struct pipe *pipe, uint64_t length, bool in_stream);
	/* Ends in pipe_transfer_ended(), but not inside this call. */
	void (*start)(struct pipe *pipe, struct transfer *transfer);
	/* True if that has ended it. Else the device has it, and pipe_transfer_ended() follows. */
	bool (*abort)(struct pipe *pipe, struct transfer *transfer);
	/* No write that the peer has posted so far may land, even if its key comes round again. */
	void (*fence)(struct pipe *pipe);
};

/* ---- Mappings ---- */

struct mapping_ops {
	/* For a region's owner. */

	/*
	 * Passes a memfd to the peer, before the packet that announces it. It gives more than a key
	 * does, so this refuses a peer that is another user.
	 */
	bool (*pass)(struct pipe *pipe, int fd);
	/* From now on begin_copy() fails there, until the peer has counted this revocation. */
	void (*revoke)(struct pipe *pipe);
	/* Whether a copy that began before revoke() may still be going on. */
	bool (*is_copying)(struct pipe *pipe);

	/* For its user. */

	/* The descriptor that was passed, or -1. The caller owns it. */
	int (*take)(struct pipe *pipe);
	bool (*begin_copy)(struct pipe *pipe, uint32_t revocations_counted);
	void (*end_copy)(struct pipe *pipe);
};
