/*
 * adverb messaging: tagged messages, put/get and atomics, over shared memory, TCP or RDMA verbs.
 *
 * Open an endpoint, name peers, post operations, poll events. No callbacks.
 *
 * ERRORS. Failure is a negative errno; adv_last_error() has the sentence.
 *
 * POSTING. A call that returns adv_op does not wait for the peer. It returns
 *    < 0  refused: nothing happened and no event follows;
 *      0  complete already (small sends only): no event follows;
 *    > 0  an operation id: exactly one ADV_EV_DONE follows, whatever happens,
 *         unless the endpoint is closed first. Until then the buffers belong
 *         to the library; after it neither library nor device touches them.
 * Options, keys, iovec arrays and batches are copied by the call.
 *
 * PROGRESS. A program polls only to get its events. When it has not polled for
 * a few milliseconds, the endpoint's own thread takes over: it connects, redials,
 * sends, matches, moves large messages, and serves peers' puts, gets and atomics.
 * With the tune key progress=off, all that happens only inside calls.
 *
 * BACK-PRESSURE. Every queue is bounded and no event is ever dropped. -EAGAIN
 * means "no credit or no free operation": ADV_EV_READY follows for that peer
 * (or for ADV_ANY_PEER) when a retry is worthwhile. A slow peer uses up only
 * its own credit.
 *
 * THREADS. One thread uses an endpoint at a time; it may be handed over under
 * the caller's own lock. Endpoints are independent: open one per thread, or
 * share one with ADV_EP_LOCKED. adv_wake() is safe from anywhere. The only
 * cancellation points are the sleeps of adv_poll() and adv_wait(). A child of
 * fork() must not use its parent's endpoints.
 *
 * FAST PATH. On an established connection, small sends, receives and a
 * non-blocking poll allocate nothing once their pools have grown to the load.
 * Over shared memory they make no system call while the peer polls. Over TCP and
 * verbs, a long, quick run of small sends to one peer shares packets; the last of
 * them leave with the next poll, or by the endpoint's thread.
 *
 * ABI. Structs that start with `size` grow at the end, with no padding. Set it
 * to sizeof; zero fields, or a NULL pointer, mean defaults. An older library
 * answers -E2BIG to a non-zero option it does not know and -EINVAL to a flag
 * that is unknown or means nothing to the call. The other structs never change.
 * New event types are opt-in.
 *
 * WHAT A COMPLETED SEND MEANS
 *   default      The buffer may be reused, and the message will arrive unless
 *                the connection ends first. It may not have left this process.
 *   adv_flush()  The peer's library has every earlier message, or for a large
 *                one has handed it to a receive.
 *   ADV_SYNC     The peer has received or freed this message.
 *   None means "processed" or "durable"; only the peer's reply can say so.
 *
 * WHAT SURVIVES A FAILURE
 * An adv_peer names one connection to one run (incarnation) of one endpoint.
 * The link under it, a socket or a queue pair, may be replaced many times.
 *   1. While the connection lasts, each message not cancelled or timed out
 *      arrives exactly once, whole. Messages from one peer match in the order
 *      sent; a large one may complete after any later one.
 *   2. A broken link is redialled: STALLED, then UP on the same handle. Rule 1
 *      holds across it, and each atomic runs exactly once. A put or get in
 *      flight may run again, but never after it has reported success.
 *   3. When the connection ends, every pending operation bound to it completes
 *      with -ECONNRESET; then comes exactly one DOWN or RESTARTED. Later posts
 *      get -ENOTCONN. Receives for ADV_ANY_PEER not yet matched stay posted.
 *   4. A completed send that no flush or ADV_SYNC confirmed may then be lost;
 *      of the small ones the peer has a prefix, with no gaps, and its DOWN has
 *      status 0 only if it has them all. Messages that arrived here whole can
 *      still be received, despite rule 3.
 *   5. Nothing crosses connections. No message is replayed to a new run, and a
 *      late reply to a dead client cannot reach its successor. RESTARTED goes
 *      only to the caller of adv_connect(), and only if the new run answers
 *      before it gives up (see ADV_PEER_PERSIST). A server sees a restarted
 *      client as a new peer, possibly before the old one's DOWN.
 *   6. DOWN does not prove the peer dead: it may be cut off, and it may still
 *      hold keys. Release the memory to fence it. A peer that is busy or stopped
 *      is never declared down while its link holds; use deadlines to catch a hang.
 * Callers on this host must be the same user or root, unless users=any is tuned.
 * Callers from other hosts are not authenticated, and nothing is encrypted.
 */
#ifndef ADVERB_H
#define ADVERB_H

#include <stddef.h>
#include <stdint.h>
#include <sys/uio.h>

#ifdef __cplusplus
extern "C" {
#endif

struct adv_ep;	/* one address, one event queue */
struct adv_mem; /* registered memory */
struct adv_event;

/* Handles carry a generation: a stale one is an error, never a wild pointer.
 * An adv_op keeps its sign, and stays non-zero, if narrowed to int. */
typedef uint64_t adv_peer;
typedef uint64_t adv_msg;
typedef int64_t adv_op;

#define ADV_ANY_PEER UINT64_C(0)
#define ADV_ALL_PEERS UINT64_MAX /* for adv_disconnect() */
#define ADV_ANY_TAG UINT64_MAX	 /* as an ignore mask */
#define ADV_ADDR_MAX 256	 /* holds any text address or blob */
#define ADV_SMALL 1024		 /* sends up to this size are always "small" */
#define ADV_IOV_MAX 65536	 /* pieces in one iovec array */
#define ADV_MS INT64_C(1000000)	 /* all times are in nanoseconds */
#define ADV_SEC INT64_C(1000000000)
#define ADV_FOREVER INT64_C(-1)

/* A small dense number, like an fd, to index your own per-peer state. It is
 * not reused before the adv_poll() after the one that reported DOWN. */
#define ADV_PEER_INDEX(peer) ((uint32_t)(peer))

/* Options in place, as an argument: ADV_OPTS(op, .flags = ADV_SYNC). C++20 wants the fields
 * in the struct's order, and keeps the options only to the end of the statement. */
#define ADV_OPTS(kind, ...) \
	(&(const struct adv_##kind##_opts){ .size = sizeof(struct adv_##kind##_opts), __VA_ARGS__ })

/* This header's release. */
#define ADVERB_VERSION_MAJOR 0
#define ADVERB_VERSION_MINOR 2
#define ADVERB_VERSION_PATCH 0
#define ADVERB_VERSION_NUMBER \
	(ADVERB_VERSION_MAJOR << 16 | ADVERB_VERSION_MINOR << 8 | ADVERB_VERSION_PATCH)

/* The running library's ADVERB_VERSION_NUMBER. */
uint32_t adv_version(void);
/* Why this thread's last failed call failed; valid until its next failure. */
const char *adv_last_error(void);
/* CLOCK_MONOTONIC, the clock of deadlines. */
int64_t adv_now(void);

/* ---- Endpoints ---------------------------------------------------------- */

#define ADV_EP_LOCKED (1U << 0) /* any thread may call, adv_close() aside */
/* Endpoints of one process that are opened with this flag on one address share its
 * port, and take new callers in turn. */
#define ADV_EP_SHARE_PORT (1U << 1)

struct adv_ep_opts {
	uint32_t size;
	uint32_t flags;
	uint32_t max_ops;     /* operations pending at once; default 65536 */
	uint32_t max_peers;   /* further callers are refused; default 4096 */
	uint64_t max_held;    /* bytes of messages not yet received or freed; default 64 MiB */
	int64_t peer_timeout; /* how long a link may take to come up, or back; default 30 s */
	/* What may carry connections, in order of preference and separated by commas: "shm",
	 * "tcp", "adverb0" (the software device), "system:NAME" (through libibverbs) or "system"
	 * (its first active port). Each must open.
	 * Default: $ADVERB_DEVICE, else "shm", every adapter that opens, and "tcp". */
	const char *device;
	/* Settings, e.g. "eager=4k,depth=8"; applied on top of $ADVERB_TUNE. */
	const char *tune;
};

/* `listen` is "host:port" or "[v6]:port"; port 0 picks one, and a host of "*" or ""
 * is every address. With NULL the endpoint only dials out. */
int adv_open(const char *listen, const struct adv_ep_opts *opts, struct adv_ep **ep);
/* Wait up to `linger` for completed sends to arrive, abandon the rest and free
 * everything, adv_mem included, even on failure. Negative if such a send may
 * have been lost on a connection whose DOWN had not been reported. */
int adv_close(struct adv_ep *ep, int64_t linger);
/* The listening address, as text or as a byte-order-neutral blob for PMIx-style
 * exchange. Both return its length, -ENOSPC, or -EDESTADDRREQ if not listening. */
int adv_address(struct adv_ep *ep, char *text, size_t len);
int adv_address_blob(struct adv_ep *ep, void *blob, size_t len);
/* The text address in a blob. Returns its length, -ENOSPC, or -EINVAL if that is no blob. */
int adv_blob_address(const void *blob, size_t size, char *text, size_t len);
/* Counter number `i` and its static name; -ENOENT past the last. Names are
 * stable, numbers are not. */
int adv_counter(struct adv_ep *ep, unsigned i, const char **name, uint64_t *value);
/* Change settings, written as for the option `tune`, on a running endpoint and its connections:
 * peer_timeout, backoff, keepalive, checksum, split, bundle, progress and users. On failure
 * none changes. */
int adv_tune(struct adv_ep *ep, const char *settings);

/* ---- Peers -------------------------------------------------------------- */

#define ADV_PEER_LAZY (1U << 0)	   /* dial on first use */
#define ADV_PEER_PERSIST (1U << 1) /* if nobody listens, keep dialling until timeout */

struct adv_peer_opts {
	uint32_t size;
	uint32_t flags;
	int64_t timeout; /* overrides peer_timeout; may be ADV_FOREVER */
};

struct adv_peer_info {
	uint32_t size;
	uint32_t state;	      /* latest ADV_EV_PEER_*; 0 while first dialling */
	uint64_t incarnation; /* differs for each adv_open(); 0 until known */
	uint64_t small_max;   /* largest small send, at least ADV_SMALL; may grow at the first UP */
	char address[ADV_ADDR_MAX]; /* as dialled, or where a caller claims to listen */
	/* These are empty until the two ends have met. */
	char device[64];       /* ours that reaches it: "shm", "tcp" or a verbs device */
	char transport[16];    /* "shm", "tcp" or "verbs" */
	char why[320];	       /* a sentence: why that transport */
	char seen_address[80]; /* the other end of its socket, as the kernel saw it */
};

/* Client to server: each call makes a new connection. Blocks only to resolve a
 * host name. Post at once: a new connection has room for one small send or
 * more. Failure to connect comes as ADV_EV_PEER_DOWN, with the cause. */
int adv_connect(struct adv_ep *ep, const char *address, const struct adv_peer_opts *opts,
		adv_peer *peer);
/* Peer to peer: two endpoints get one connection, and one handle each, no
 * matter who dials or how often. A blob names one incarnation: another one at
 * its address gives DOWN with -ESTALE. An endpoint's own blob gives it both
 * ends of a connection, and so two handles. */
int adv_connect_blob(struct adv_ep *ep, const void *blob, size_t len,
		     const struct adv_peer_opts *opts, adv_peer *peer);
/* End the connection once completed sends have arrived or `linger` has passed
 * (0 evicts). Does not block; DOWN follows, unless it was already reported.
 * Discards the peer's unmatched messages. `peer` may be ADV_ALL_PEERS. */
int adv_disconnect(struct adv_ep *ep, adv_peer peer, int64_t linger);
/* Set info->size first. */
int adv_peer_query(struct adv_ep *ep, adv_peer peer, struct adv_peer_info *info);
/* As adv_counter(), for one connection. The endpoint's counter of the same name is the sum over
 * all its connections, ended ones included. */
int adv_peer_counter(struct adv_ep *ep, adv_peer peer, unsigned i, const char **name,
		     uint64_t *value);
/* How many connections have not ended; the first `max` of their handles go in `peers`. */
int adv_peer_list(struct adv_ep *ep, adv_peer *peers, size_t max);
/* A connection's inner state, for people: the format may change. Like snprintf(), it returns the
 * whole length and cuts the text to fit. */
int adv_peer_dump(struct adv_ep *ep, adv_peer peer, char *text, size_t len);

/* ---- Messages ----------------------------------------------------------- */

#define ADV_MORE (1U << 0)  /* may be held for the next plain send to that peer, poll or arm */
#define ADV_QUEUE (1U << 1) /* small send without credit: pend, not -EAGAIN */
#define ADV_SYNC (1U << 2)  /* send: complete only when the peer has taken it */
#define ADV_FENCE (1U << 3) /* start after earlier one-sided work to this peer */
#define ADV_ONCE (1U << 4)  /* adv_serve: end after one message */
#define ADV_IMM (1U << 5)   /* send: carry the option `imm` beside the tag */
#define ADV_CLAIM (1U << 6) /* adv_probe: take the message out of matching */
/* Any post: no adv_poll() gets its DONE event, which is kept for adv_wait(). */
#define ADV_WAITED (1U << 7)
#define ADV_DELIVERED (1U << 8) /* small send: complete only when the peer's library has it */

struct adv_op_opts {
	uint32_t size;
	uint32_t flags;
	int64_t deadline;    /* adv_now() time; acts as cancel, with -ETIMEDOUT. 0: none */
	uint64_t ignore;     /* receives: tag bits that need not match */
	struct adv_mem *mem; /* holds the buffers: spares put and get a registration */
	uint64_t imm;	     /* sends with ADV_IMM */
};

/* Any memory will do, and any length. A small send is copied and returns 0 or
 * an error, never an id, unless QUEUE, SYNC, DELIVERED or FENCE is set. A larger one
 * always returns an id, and may not complete until the peer receives it. */
adv_op adv_send(struct adv_ep *ep, adv_peer to, uint64_t tag, const void *buf, size_t len,
		void *user, const struct adv_op_opts *opts);
adv_op adv_sendv(struct adv_ep *ep, adv_peer to, uint64_t tag, const struct iovec *iov, size_t n,
		 void *user, const struct adv_op_opts *opts);

/* A message goes to the oldest matching receive, else to the oldest matching
 * adv_serve(), else it waits; past max_held its sender is held back.
 * A shorter message is a success. A longer one fills the buffer, is consumed
 * and gives -EMSGSIZE with `full_len`; sender and connection are unaffected. */
adv_op adv_recv(struct adv_ep *ep, adv_peer from, uint64_t tag, void *buf, size_t len, void *user,
		const struct adv_op_opts *opts);
adv_op adv_recvv(struct adv_ep *ep, adv_peer from, uint64_t tag, const struct iovec *iov, size_t n,
		 void *user, const struct adv_op_opts *opts);

/* A standing receive with no buffer, for messages of unknown size and origin.
 * Each match is an ADV_EV_MESSAGE, which you answer, now or later, with one
 * successful adv_msg_recv() or adv_msg_free(). A client can use a catch-all to
 * discard replies that come after their receive has timed out. */
adv_op adv_serve(struct adv_ep *ep, adv_peer from, uint64_t tag, void *user,
		 const struct adv_op_opts *opts);
adv_op adv_msg_recv(struct adv_ep *ep, adv_msg msg, const struct iovec *iov, size_t n, void *user,
		    const struct adv_op_opts *opts);
int adv_msg_free(struct adv_ep *ep, adv_msg msg);
/* The word sent with ADV_IMM beside a served or probed message; -ENODATA if there is none. */
int adv_msg_imm(struct adv_ep *ep, adv_msg msg, uint64_t *imm);

/* Look for the oldest waiting message that a receive would match, and make no progress.
 * Returns 0 if there is none. Else returns 1 and describes it as an ADV_EV_MESSAGE with no `op`.
 * With ADV_CLAIM you answer it like a served message. Without, it goes on waiting, `data` is
 * NULL, and `msg` serves only adv_msg_imm(). */
int adv_probe(struct adv_ep *ep, adv_peer from, uint64_t tag, const struct adv_op_opts *opts,
	      struct adv_event *ev);

/* ---- Remote memory ------------------------------------------------------ */

#define ADV_REMOTE_READ (1U << 0)
#define ADV_REMOTE_WRITE (1U << 1)
#define ADV_REMOTE_ATOMIC (1U << 2)

/* Plain bytes: put it in a message, use it as it comes. It grants the whole
 * region to any connected peer that has it. */
struct adv_key {
	unsigned char bytes[64];
};

/* Keep the memory mapped, with its protection, until it is released. A peer's access
 * to pages that refuse it, or to a file that has shrunk, fails with -EACCES. */
int adv_mem_register(struct adv_ep *ep, void *buf, size_t len, uint32_t access,
		     struct adv_mem **mem);
/* Allocate zeroed memory and register it: peers on this host reach it fastest. They
 * still do through other endpoints on which you register it, or whole pages of it. */
int adv_mem_alloc(struct adv_ep *ep, size_t len, uint32_t access, void **buf, struct adv_mem **mem);
int adv_mem_key(struct adv_mem *mem, struct adv_key *key);
/* Revoke the key: after success no peer can use it to touch the memory. Memory from
 * adv_mem_alloc() is gone with its last registration. -EBUSY while an operation names it in
 * its options; or, for allocated memory that has another registration, while a peer may be
 * in the middle of a copy: release the other first. */
int adv_mem_release(struct adv_mem *mem);

/* One-sided operations take offsets into the region, are unordered unless
 * fenced, and raise no event at the target. A completed put is visible to the
 * target when it receives any message sent afterwards; a failed one may have
 * written, or still write, any part of its range. -ERANGE, -EACCES (revoked or
 * not permitted) and -ESTALE (another endpoint's key) leave the connection up;
 * they are returned if the key alone shows them, and come as an event if not. */
adv_op adv_put(struct adv_ep *ep, adv_peer to, const struct adv_key *key, uint64_t offset,
	       const struct iovec *iov, size_t n, void *user, const struct adv_op_opts *opts);
adv_op adv_get(struct adv_ep *ep, adv_peer from, const struct adv_key *key, uint64_t offset,
	       const struct iovec *iov, size_t n, void *user, const struct adv_op_opts *opts);

/* `len` bytes at `offset` in the region, and at `buf` here. */
struct adv_range {
	uint64_t offset;
	void *buf;
	size_t len;
};

/* Up to ADV_IOV_MAX puts or gets as one operation, in no order. Its event's `len` is their sum. */
adv_op adv_put_batch(struct adv_ep *ep, adv_peer to, const struct adv_key *key,
		     const struct adv_range *ranges, size_t n, void *user,
		     const struct adv_op_opts *opts);
adv_op adv_get_batch(struct adv_ep *ep, adv_peer from, const struct adv_key *key,
		     const struct adv_range *ranges, size_t n, void *user,
		     const struct adv_op_opts *opts);

/* On an aligned 64-bit word, else -EINVAL; the event has the `old` value. A processor of the
 * target's host carries it out, so it is atomic against the target's own atomics too. */
adv_op adv_fetch_add(struct adv_ep *ep, adv_peer at, const struct adv_key *key, uint64_t offset,
		     uint64_t add, void *user, const struct adv_op_opts *opts);
adv_op adv_compare_swap(struct adv_ep *ep, adv_peer at, const struct adv_key *key, uint64_t offset,
			uint64_t expect, uint64_t value, void *user,
			const struct adv_op_opts *opts);

enum adv_type {
	ADV_INT8,
	ADV_UINT8,
	ADV_INT16,
	ADV_UINT16,
	ADV_INT32,
	ADV_UINT32,
	ADV_INT64,
	ADV_UINT64,
	ADV_FLOAT,
	ADV_DOUBLE,
};

/* What an element becomes. The logical ones give 0 or 1; the bitwise ones need an integer type. */
enum adv_atomic_op {
	ADV_ATOMIC_READ, /* unchanged; needs no operand */
	ADV_ATOMIC_WRITE,
	ADV_ATOMIC_COMPARE_SWAP, /* the operand, if it has the same bits as `expect` */
	ADV_ATOMIC_SUM,
	ADV_ATOMIC_PRODUCT,
	ADV_ATOMIC_MIN,
	ADV_ATOMIC_MAX,
	ADV_ATOMIC_LOGICAL_AND,
	ADV_ATOMIC_LOGICAL_OR,
	ADV_ATOMIC_LOGICAL_XOR,
	ADV_ATOMIC_AND,
	ADV_ATOMIC_OR,
	ADV_ATOMIC_XOR,
};

#define ADV_ATOMIC_MAX_BYTES 256 /* of the elements of one adv_atomic() */

/* The three arrays are buffers of the operation, of `count` elements each. */
struct adv_atomic_args {
	uint16_t op;   /* enum adv_atomic_op */
	uint16_t type; /* enum adv_type */
	uint32_t count;
	const void *operand;
	const void *expect; /* for ADV_ATOMIC_COMPARE_SWAP */
	void *old;	    /* gets the elements as they were; may be NULL */
};

/* On an aligned array: each element is changed atomically, the array as a whole is not.
 * Atomics to one peer take effect in the order posted. */
adv_op adv_atomic(struct adv_ep *ep, adv_peer at, const struct adv_key *key, uint64_t offset,
		  const struct adv_atomic_args *args, void *user, const struct adv_op_opts *opts);

/* ---- Events ------------------------------------------------------------- */

enum adv_event_type {
	ADV_EV_DONE = 1,	  /* an operation has finished */
	ADV_EV_MESSAGE = 2,	  /* adv_serve() matched */
	ADV_EV_READY = 3,	  /* retry what got -EAGAIN */
	ADV_EV_PEER_UP = 4,	  /* dialled, accepted or resumed */
	ADV_EV_PEER_STALLED = 5,  /* link broken, redialling; posts still work */
	ADV_EV_PEER_DOWN = 6,	  /* ended; status 0 if orderly */
	ADV_EV_PEER_RESTARTED = 7 /* ended, with -ESTALE: a new run answered the redial */
};

/* Set on a failed operation that certainly sent, wrote and consumed nothing,
 * so it is safe to repeat. Without it the outcome is unknown. */
#define ADV_NO_EFFECT (1U << 0)
/* Set on a receive's DONE, and on a MESSAGE, if the message was sent with ADV_IMM. */
#define ADV_HAS_IMM (1U << 1)

struct adv_event { /* 64 bytes on LP64; unused fields are zero */
	uint16_t type;
	uint16_t flags;
	int32_t status; /* 0 or a negative errno */
	adv_op op;
	void *user; /* as given when posting */
	adv_peer peer;
	uint64_t tag; /* the sender's, in full */
	/* DONE: bytes moved. MESSAGE: its size. DOWN and RESTARTED: messages left to
	 * receive or discard. */
	uint64_t len;
	union {
		/* MESSAGE: the bytes, until freed or received; NULL if it is large and
		 * still with the sender. */
		const void *data;
		uint64_t imm; /* receive, with ADV_HAS_IMM */
	};
	union {
		uint64_t full_len; /* receive: the size sent */
		uint64_t old;	   /* atomic */
		adv_msg msg;	   /* MESSAGE */
		adv_peer next; /* RESTARTED: a new connection to the new run, with the same index */
	};
};

/* Make progress and return up to `max` events. Timeout 0 never blocks. Returns
 * 0 on timeout or adv_wake(), -EINTR on a signal. */
int adv_poll(struct adv_ep *ep, struct adv_event *ev, int max, int64_t timeout);
/* Block, through signals, for one operation; take its DONE event (`ev` may be
 * NULL), return its status and set the last error. Other events stay queued.
 * `op` <= 0 is returned as it is, so this can wrap any post. -ENOENT if a poll
 * has taken the event already. But if it was this thread's latest post, and another
 * thread's poll was quicker, both get the event; ADV_WAITED keeps it from the poll. */
int adv_wait(struct adv_ep *ep, adv_op op, struct adv_event *ev);
/* Completes when all sends and one-sided operations posted earlier to `peer`
 * have arrived or reported their own failure. */
adv_op adv_flush(struct adv_ep *ep, adv_peer peer, void *user, const struct adv_op_opts *opts);
/* The event follows without any help from the peer: -ECANCELED, or the real
 * result if that came first. -ENOENT if it has finished. Stopping a transfer
 * harms neither the connection nor another operation. The peer's half of it fails with
 * -ENOMSG, and a message not yet matched is withdrawn. */
int adv_cancel(struct adv_ep *ep, adv_op op);
/* The same, but only if it has had no effect, such as a receive not yet matched. Else -EBUSY. */
int adv_withdraw(struct adv_ep *ep, adv_op op);
/* A sentence about a failed event from this thread's latest poll or wait; valid until
 * its next adv_explain() or adv_wait(). */
const char *adv_explain(struct adv_ep *ep, const struct adv_event *ev);

/* For your own event loop. Watch the fd for POLLIN; never read or close it.
 *
 *	do
 *		while ((n = adv_poll(ep, ev, 64, 0)) > 0)
 *			handle(ev, n);
 *	while (adv_arm(ep) == -EAGAIN);
 *	epoll_wait(...);
 *
 * From adv_arm() returning 0 until the next adv_poll(), anything that needs
 * a poll makes the fd readable: traffic, credit, a deadline, a redial, or the
 * result of a post made after arming. Spurious wake-ups can happen. */
int adv_fd(struct adv_ep *ep);
int adv_arm(struct adv_ep *ep);
/* End the current or next sleep, in adv_poll() or on the fd. On a locked endpoint each
 * call ends one sleep, so N calls reach N threads. Async-signal-safe. */
void adv_wake(struct adv_ep *ep);

#ifdef __cplusplus
}

/* Else g++ -Wextra warns of each field that ADV_OPTS leaves at its default. */
#if __INCLUDE_LEVEL__ > 0
#pragma GCC system_header
#endif

/* C++ has no compound literals. A program may have included this header in its own extern "C". */
extern "C++" template <typename T> const T *adv_opts_pointer(const T &options)
{
	return &options;
}

#undef ADV_PEER_INDEX
#define ADV_PEER_INDEX(peer) static_cast<uint32_t>(peer)
#undef ADV_OPTS
#define ADV_OPTS(kind, ...) \
	adv_opts_pointer(adv_##kind##_opts{ .size = sizeof(adv_##kind##_opts), __VA_ARGS__ })
#endif
#endif /* ADVERB_H */
