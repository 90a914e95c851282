/*
 * Hosts on a network in virtual time. A host sends and takes bytes at a finite rate, and what it
 * has not yet taken waits in a bounded queue.
 */
#pragma once

#include "roce/rig/host.h"
#include "support/prng.h"

enum { HOST_MEMORY = 16 * MIB };

/* Chances are in thousandths, for each packet or for each burst that travels whole. */
struct weather {
	unsigned loss, repeats, damage;
	unsigned detours; /* these take up to `longest_detour` more, and so are overtaken */
	unsigned stalls;  /* the receiver does nothing for up to `longest_stall` */
	int64_t latency, longest_detour, longest_stall;
	uint32_t marking_queue; /* if not 0, what joins a longer queue is marked as congested */
	bool cuts_bursts;	/* as a real wire does, and veth does not */
	uint32_t bytes_per_microsecond, queue_size;
};

struct network_options {
	struct weather weather;
	uint32_t hosts, window_limit;
	bool ipv6, segments;
};

struct network {
	struct prng prng;
	struct weather weather;
	struct timers timers;
	int64_t now;
	int64_t dark_until; /* all that is sent before then is lost */
};

extern struct network network;

/* Set network.prng first. */
void network_open(struct network_options options);
void network_close(void);
struct shard *network_host(uint32_t number);
/* Makes a QP on each host. `options` is for the first; the peer is filled in. */
void network_connect(uint32_t first, uint32_t second, struct qp_options options, struct qp *qps[2]);

/* These two enclose a use of a host's core. */
void network_enter(struct shard *host);
void network_leave(struct shard *host);
/* Runs the next event. Returns false if there is none. */
bool network_step(void);
