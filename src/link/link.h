/*
 * What the device asks of its link, which carries work requests to peers. Every call is made under
 * its shard's lock. Failures are a negative errno, with a sentence in util/error.h.
 */
#pragma once

#include "link/flow.h"
#include "link/settings.h"
#include "util/reactor.h"
#include "util/timer.h"

#include <sys/types.h>

struct shard;
struct link;

/* What the link borrows from its shard. */
struct link_host {
	struct shard *shard;
	struct reactor *reactor; /* run by the engine */
	struct timers *timers;
	int wake_fd; /* an eventfd that wakes the engine */
	int device;  /* its number, which faults go by */
};

/* What peers may expect of this shard. */
enum attention {
	ATTENTION_ASLEEP,  /* they must wake the engine */
	ATTENTION_WATCHED, /* the program polls; falling asleep is cheap, at a fence per message */
	ATTENTION_POLLED,  /* the program polls; messages are cheap, falling asleep is not */
};

enum { LINK_COUNTERS_MAX = 24 };

/* A connected flow's way to its peer. */
struct link_view {
	const char *link, *copy_path, *reason;
	uint64_t retransmits;
	/* Of a peer on this host, where they are known. The tables are input. */
	pid_t pid;
	const struct rights *rights;
	const struct qp_rights *qp;
};

struct counter {
	const char *name;
	uint64_t value;
};

/* `first` is NULL, or the link of the context's first shard, which must be closed last. A later
 * link has its settings, reaches as far, and takes a small block of QP numbers. */
int link_open(const struct link_host *host, struct link *first, struct link **out);
/* No flow may be connected. */
void link_close(struct link *link);
/* In a forked child, which has none of its descriptors or mappings. */
void link_abandon(struct link *link);

struct qpn_block link_qpn_block(const struct link *link);
struct rights *link_rights(struct link *link);
uint64_t link_domain(const struct link *link);
enum link_choice link_choice(const struct link *link);
uint32_t link_shard_limit(const struct link *link);
/* Counts a packet that an injected fault has taken from the shm link. */
void link_count_fault(struct link *link);
/* Returns how many there are. */
size_t link_counters(const struct link *link, struct counter counters[LINK_COUNTERS_MAX]);
enum ibv_mtu link_active_mtu(const struct link *link, uint32_t interface);

/* Lets other hosts call first, if the UDP port can be had. */
int link_listen(struct link *link);
/* Opens the UDP port if the context's first link has. */
int link_follow_first(struct link *link);
/* Checks the route of a remote course and opens the UDP port. An MTU of 0 becomes the route's. */
int link_set_course(struct link *link, struct course *course);

/* Does not wait for the peer. One that does not exist fails the flow's first work. */
int link_connect(struct link *link, struct flow *flow, const struct course *course,
		 uint32_t expected_psn);
/* Whether the flow's peer is running and has yet to answer its first call. Until it has, either
 * end still needs free descriptors. */
bool link_expects_answer(const struct flow *flow);
/* Forgets whatever the flow has in flight: no upcall follows for it. */
void link_halt(struct flow *flow);
void link_disconnect(struct flow *flow);
/* Sends work up to flow->limit, now or as room appears. Returns true if it stopped only to keep
 * the call short, and so needs link_progress() without anything else happening. */
bool link_transmit(struct flow *flow);
/* Sends these bytes as the work at flow->next, a plain send with these IBV_SEND flags, if that
 * is quick; otherwise does nothing. No work is waiting before it, and no upcall is made. */
bool link_send_at_once(struct flow *flow, const void *bytes, uint32_t length, uint8_t flags);
/* Completes what the peer has acknowledged, asked for or not. Not from within an upcall. */
void link_collect(struct flow *flow);
/* Whether some work is waiting only for a peer to answer the first call. */
bool link_is_dialling(struct link *link);
/* Asks to hear of the end of all that has been sent, signalled or not. */
void link_await(struct flow *flow);
void link_view(const struct flow *flow, struct link_view *view);
const char *link_fabric(const struct link *link);
/* The likely reason that work goes unanswered. False if the link knows of none. */
bool link_explain_silence(const struct flow *flow, char *text, size_t size);

/* A bounded amount of work; these return whether there was any. link_progress() is quick and may
 * put off a peer that has been idle; link_sweep() looks at every one. */
bool link_progress(struct link *link);
bool link_sweep(struct link *link);
/* Set ATTENTION_ASLEEP anew before each sleep, and sleep only if a sweep then finds nothing. */
void link_set_attention(struct link *link, enum attention attention);

/* Whether a sweep would send something that has been kept back. It needs no lock. */
bool link_keeps_some(const struct link *link);

/* After a key or a QP's rights were withdrawn in the tables: ends peers' direct copies. */
void link_fence_key(struct link *link, uint32_t key);
void link_fence_qp(struct link *link, uint32_t qpn);
/* The same for whatever key. A copy that is still allowed starts again by the ring. */
void link_fence_all(struct link *link);

/* Starts or stops bringing a multicast group's datagrams to this context. */
int link_join(struct link *link, const union ibv_gid *gid);
void link_leave(struct link *link, const union ibv_gid *gid);

/* Tells the peers that have mapped this dead key's memory to let go of it. */
void link_retire_segment(struct link *link, uint32_t key);
