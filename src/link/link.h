/*
 * The calls that the device makes into its link, which carries work requests to peers. link.c
 * passes each call on to the shm link or the RoCEv2 link. Every call is made under the shard's
 * lock. Failures are a negative errno, with a sentence in util/error.h.
 */
#pragma once

#include "link/interface/host.h"

struct link;

/*
 * `first` is NULL, or the link of the context's first shard, which must be closed last. A later
 * link shares the first one's settings and UDP port, and takes a small block of QP numbers.
 */
int link_open(const struct link_host *host, struct link *first, struct link **out);
/* Disconnect all send queues first. */
void link_close(struct link *link);
/* Frees a link in a forked child, which has none of its descriptors or mappings. */
void link_abandon(struct link *link);

struct qpn_block link_qpn_block(const struct link *link);
struct rights *link_rights(struct link *link);
uint64_t link_domain(const struct link *link);
enum link_choice link_choice(const struct link *link);
uint32_t link_shard_limit(const struct link *link);
/* Counts a packet that an injected fault has taken from the shm link. */
void link_count_fault(struct link *link);
/* Returns how many counters there are. */
size_t link_counters(const struct link *link, struct counter counters[LINK_COUNTERS_MAX]);
enum ibv_mtu link_active_mtu(const struct link *link, uint32_t interface);

/* Opens the UDP port if it can, so that other hosts may send first. */
int link_listen(struct link *link);
/* Opens the UDP port if the context's first link has. */
int link_follow_first(struct link *link);
/* Checks a route to another host, and opens the UDP port. An MTU of 0 becomes the route's. */
int link_set_route(struct link *link, struct route *route);

/* Does not wait for the peer. If the peer does not exist, the send queue's first WQE fails. */
int link_connect(struct link *link, struct send_queue *sq, const struct route *route,
		 uint32_t expected_psn);
/*
 * Whether the send queue's peer is running and has yet to answer the first call. Until the peer
 * answers, both ends still need free descriptors.
 */
bool link_expects_answer(const struct send_queue *sq);
/* Forgets whatever the send queue has in flight: no upcall follows for it. */
void link_halt(struct send_queue *sq);
void link_disconnect(struct send_queue *sq);
/*
 * Sends work up to sq->limit, now or as room appears. Returns true if it stopped only to keep the
 * call short: the caller must then see that link_progress() follows.
 */
bool link_transmit(struct send_queue *sq);
/*
 * Sends these bytes as the WQE at sq->next, if that can be done quickly, and otherwise does
 * nothing. The WQE is a plain send with these IBV_SEND flags, and no work may be waiting before it.
 * No upcall is made.
 */
bool link_send_at_once(struct send_queue *sq, const void *bytes, uint32_t length, uint8_t flags);
/* Completes all work that the peer has acknowledged. Do not call it from an upcall. */
void link_collect(struct send_queue *sq);
/* Whether some work is waiting only for a peer to answer the first call. */
bool link_is_dialling(struct link *link);
/* Asks the peer to acknowledge all that has been sent, signalled or not. */
void link_await(struct send_queue *sq);
void link_view(const struct send_queue *sq, struct link_view *view);
const char *link_fabric(const struct link *link);
/* The likely reason that work goes unanswered. False if the link knows of none. */
bool link_explain_silence(const struct send_queue *sq, char *text, size_t size);

/*
 * These do a bounded amount of work, and return whether there was any. link_progress() is quick and
 * may pass over an idle peer; link_sweep() looks at every peer.
 */
bool link_progress(struct link *link);
bool link_sweep(struct link *link);
/* Set POLL_STATE_ASLEEP anew before each sleep, and sleep only if a sweep then finds nothing. */
void link_set_poll_state(struct link *link, enum poll_state poll_state);

/* Whether a sweep would send something that has been kept back. It needs no lock. */
bool link_keeps_some(const struct link *link);

/* Stops peers' direct copies. Call after withdrawing a key or a QP's rights in the tables. */
void link_fence_key(struct link *link, uint32_t key);
void link_fence_qp(struct link *link, uint32_t qpn);
/* Stops all direct copies. One that is still allowed starts again through the ring. */
void link_fence_all(struct link *link);

/* Starts or stops bringing a multicast group's datagrams to this shard. */
int link_join(struct link *link, const union ibv_gid *gid);
void link_leave(struct link *link, const union ibv_gid *gid);

/* Tells the peers that have mapped this dead key's memory to let go of it. */
void link_retire_segment(struct link *link, uint32_t key);
