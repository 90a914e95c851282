/*
 * adverb messaging: tagged messages, put/get and atomics over RDMA verbs.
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
 * Options, keys and iovec arrays are copied by the call.
 *
 * BACK-PRESSURE. Every queue is bounded and no event is ever dropped. -EAGAIN
 * means "no credit or no free operation": ADV_EV_READY follows for that peer
 * (or for ADV_ANY_PEER) when a retry is worthwhile. A slow peer uses up only
 * its own credit.
 *
 * THREADS. One thread uses an endpoint at a time; it may be handed over under
 * the caller's own lock. Endpoints are independent: open one per thread, or
 * pay for a mutex with ADV_EP_LOCKED. adv_wake() is safe from anywhere.
 * Connecting, redialling, matching, large transfers and deadlines advance only
 * inside calls on the endpoint. A child of fork() must not use its parent's endpoints.
 *
 * FAST PATH. On an established connection, small sends, receives and a
 * non-blocking poll allocate nothing once their pools have grown to the load,
 * and this layer makes no system call per message. A long, quick run of short
 * sends to one peer shares packets; the last of them leave with the next poll,
 * or within about 2 ms by a thread that the library starts for that alone.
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
 *                one has handed it to a receive. The peer must be polling.
 *   ADV_SYNC     The peer has received or freed this message.
 *   None means "processed" or "durable"; only the peer's reply can say so.
 *
 * WHAT SURVIVES A FAILURE
 * An adv_peer names one connection to one run (incarnation) of one endpoint.
 * The link under it, a verbs queue pair, may be replaced many times.
 *   1. While the connection lasts, each message not cancelled or timed out
 *      arrives exactly once, whole. Messages from one peer match in the order
 *      sent; a large one may complete after any later one.
 *   2. A broken link is redialled: STALLED, then UP on the same handle. Rule 1
 *      holds across it. A put or get in flight may run again, but never after
 *      it has reported success. An atomic is never repeated: it fails with
 *      -ECOMM if its outcome cannot be known.
 *   3. When the connection ends, every pending operation bound to it completes
 *      with -ECONNRESET; then comes exactly one DOWN or RESTARTED. Later posts
 *      get -ENOTCONN. Receives for ADV_ANY_PEER not yet matched stay posted.
 *   4. A completed send that no flush or ADV_SYNC confirmed may then be lost;
 *      of the small ones the peer has a prefix, with no gaps. Messages that
 *      arrived here whole can still be received, despite rule 3.
 *   5. Nothing crosses connections. No message is replayed to a new run, and a
 *      late reply to a dead client cannot reach its successor. RESTARTED goes
 *      only to the caller of adv_connect(), and only if the new run answers
 *      before it gives up (see ADV_PEER_PERSIST). A server sees a restarted
 *      client as a new peer, possibly before the old one's DOWN.
 *   6. DOWN does not prove the peer dead: it may be cut off, and it may still
 *      hold keys. Release the memory to fence it. A peer whose device answers
 *      is never declared down for not polling; use deadlines to catch a hang.
 * Peers are neither authenticated nor encrypted, as with verbs itself.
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

/* Handles carry a generation: a stale one is an error, never a wild pointer.
 * An adv_op keeps its sign, and stays non-zero, if narrowed to int. */
typedef uint64_t adv_peer;
typedef uint64_t adv_msg;
typedef int64_t adv_op;

#define ADV_ANY_PEER ((adv_peer)0)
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

/* Options in place, in C: ADV_OPTS(op, .flags = ADV_SYNC). */
#define ADV_OPTS(kind, ...) \
	(&(const struct adv_##kind##_opts){ .size = sizeof(struct adv_##kind##_opts), __VA_ARGS__ })

/* The running library: major << 16 | minor << 8 | patch. */
uint32_t adv_version(void);
/* Why this thread's last failed call failed; valid until its next failure. */
const char *adv_last_error(void);
/* CLOCK_MONOTONIC, the clock of deadlines. */
int64_t adv_now(void);

/* ---- Endpoints ---------------------------------------------------------- */

#define ADV_EP_LOCKED (1U << 0) /* any thread may call, adv_close() aside */

struct adv_ep_opts {
	uint32_t size;
	uint32_t flags;
	uint32_t max_ops;     /* operations pending at once; default 65536 */
	uint32_t max_peers;   /* further callers are refused; default 4096 */
	uint64_t max_held;    /* bytes of messages not yet received or freed; default 64 MiB */
	int64_t peer_timeout; /* how long a link may take to come up, or back; default 30 s */
	/* Devices in order of preference, separated by commas: "adverb0" (built in),
	 * "system:NAME" (through libibverbs) or "system" (its first active port). Each must open.
	 * Default: $ADVERB_DEVICE, else "adverb0" and every adapter that opens. */
	const char *device;
	/* Speed and pace only, e.g. "eager=4k,depth=8"; applied on top of $ADVERB_TUNE. */
	const char *tune;
};

/* `listen` is "host:port" or "[v6]:port"; port 0 picks one. With NULL the
 * endpoint only dials out. */
int adv_open(const char *listen, const struct adv_ep_opts *opts, struct adv_ep **ep);
/* Wait up to `linger` for completed sends to arrive, abandon the rest and free
 * everything, adv_mem included, even on failure. Negative if such a send may
 * have been lost on a connection whose DOWN had not been reported. */
int adv_close(struct adv_ep *ep, int64_t linger);
/* The listening address, as text or as a byte-order-neutral blob for PMIx-style
 * exchange. Both return its length, -ENOSPC, or -EDESTADDRREQ if not listening. */
int adv_address(struct adv_ep *ep, char *text, size_t len);
int adv_address_blob(struct adv_ep *ep, void *blob, size_t len);
/* Counter number `i` and its static name; -ENOENT past the last. Names are
 * stable, numbers are not. */
int adv_counter(struct adv_ep *ep, unsigned i, const char **name, uint64_t *value);
/* Change settings, written as for the option `tune`, on a running endpoint and its connections:
 * peer_timeout, backoff, keepalive, checksum, split and bundle. On failure none changes. */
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
	char address[ADV_ADDR_MAX];
	char device[64]; /* ours that reaches it; empty until chosen */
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

struct adv_op_opts {
	uint32_t size;
	uint32_t flags;
	int64_t deadline;    /* adv_now() time; acts as cancel, with -ETIMEDOUT. 0: none */
	uint64_t ignore;     /* receives: tag bits that need not match */
	struct adv_mem *mem; /* holds the buffers: spares put and get a registration */
};

/* Any memory will do, and any length. A small send is copied and returns 0 or
 * an error, never an id, unless QUEUE, SYNC or FENCE is set. A larger one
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

/* ---- Remote memory ------------------------------------------------------ */

#define ADV_REMOTE_READ (1U << 0)
#define ADV_REMOTE_WRITE (1U << 1)
#define ADV_REMOTE_ATOMIC (1U << 2)

/* Plain bytes: put it in a message, use it as it comes. It grants the whole
 * region to any connected peer that has it. */
struct adv_key {
	unsigned char bytes[64];
};

int adv_mem_register(struct adv_ep *ep, void *buf, size_t len, uint32_t access,
		     struct adv_mem **mem);
/* Allocate zeroed memory and register it: peers on this host reach it fastest. */
int adv_mem_alloc(struct adv_ep *ep, size_t len, uint32_t access, void **buf, struct adv_mem **mem);
int adv_mem_key(struct adv_mem *mem, struct adv_key *key);
/* Revoke the key: after success no peer can touch the memory, and memory from
 * adv_mem_alloc() is gone. -EBUSY while an operation names it in its options. */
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
/* On an aligned 64-bit word, else -EINVAL; the event has the `old` value. Atomic against other
 * peers' atomics, not against the target's CPU. If the target's endpoint has several devices, or
 * one without atomics, its library carries them out, so it must be polling. */
adv_op adv_fetch_add(struct adv_ep *ep, adv_peer at, const struct adv_key *key, uint64_t offset,
		     uint64_t add, void *user, const struct adv_op_opts *opts);
adv_op adv_compare_swap(struct adv_ep *ep, adv_peer at, const struct adv_key *key, uint64_t offset,
			uint64_t expect, uint64_t value, void *user,
			const struct adv_op_opts *opts);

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
	/* MESSAGE: the bytes, until freed or received; NULL if it is large and still
	 * with the sender. */
	const void *data;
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
 * has taken the event already. */
int adv_wait(struct adv_ep *ep, adv_op op, struct adv_event *ev);
/* Completes when all sends and one-sided operations posted earlier to `peer`
 * have arrived or reported their own failure. */
adv_op adv_flush(struct adv_ep *ep, adv_peer peer, void *user, const struct adv_op_opts *opts);
/* The event follows without any help from the peer: -ECANCELED, or the real
 * result if that came first. -ENOENT if it has finished. Stopping a transfer
 * never costs the connection; the peer's half of it fails with -ENOMSG, a message
 * not yet matched is withdrawn, and later puts and gets may wait for the peer to poll. */
int adv_cancel(struct adv_ep *ep, adv_op op);
/* A sentence about a failed event from the latest poll or wait; valid until this
 * thread's next adv_explain() or adv_wait(). */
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
/* End the current or next sleep, in adv_poll() or on the fd. Async-signal-safe. */
void adv_wake(struct adv_ep *ep);

#ifdef __cplusplus
}
#endif
#endif /* ADVERB_H */
