/* A reliable datagram endpoint: one endpoint of the library, and the objects bound to it. */
#pragma once

#include "fabric/domain.h"
#include "fabric/name.h"
#include "fabric/peer.h"
#include "fabric/transfer/keys.h"

#include <rdma/fi_endpoint.h>

/* What counters tell apart. */
enum direction { SENDING, RECEIVING, READING, WRITING, DIRECTIONS };

/* The transmit or the receive side. */
struct side {
	struct cq *cq;
	uint64_t op_flags; /* for the calls that take none */
	uint64_t always;   /* FI_COMPLETION, unless completion is selective */
};

struct endpoint {
	struct fid_ep fid;
	struct domain *domain;
	struct adv_ep *adv; /* from fi_getname() or fi_enable() on */
	uint64_t caps;
	struct side tx, rx;
	struct counter *counters[DIRECTIONS];
	struct list pending; /* operations that the library has */
	struct peers peers;
	unsigned armed_waiters; /* queues and counters on which the program may be asleep */
	bool enabled;

	struct list_node in_domain;
	struct av *av;
	struct name name;
	struct peer self;
	struct list registrations;
	struct key_cache keys;
	uint64_t questions; /* asked of peers so far */

	size_t min_multi_recv;
	bool multi_posted;  /* a multi-receive buffer for any source is in use */
	struct list behind; /* untagged receives that wait until it is full */
};

int endpoint_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **out,
		  void *context);

static inline struct endpoint *endpoint_of(struct fid_ep *fid)
{
	return container_of(fid, struct endpoint, fid);
}

/* Once this has returned 0, `ep->peers.by_addr[addr]` has its handles. */
static ALWAYS_INLINE int endpoint_reach(struct endpoint *ep, fi_addr_t addr)
{
	if (likely(addr < ep->peers.count && ep->peers.by_addr[addr].to))
		return 0;
	return peer_resolve(ep, addr);
}
