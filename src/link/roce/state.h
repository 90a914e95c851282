/* The RoCEv2 link's private state, which link.c, progress.c and receive.c in this folder share. */
#pragma once

#include "link/roce/net/udp_rx.h"
#include "link/roce/net/udp_tx.h"
#include "link/roce/roce.h"

struct roce_link {
	struct link_host host;
	const struct link_settings *settings;
	struct qpn_block block;
	struct roce_summary *summary;

	struct port port;
	struct watch relay;
	struct udp_tx udp_tx;
	struct list groups;
	struct timer timer; /* the core's earliest */
	uint32_t backlog;   /* the most bytes that may remain of what the socket held earlier */
	bool timers_wait;   /* for the backlog to be read */
	bool witnessed;

	/* Who looks at the socket; see progress.c. */
	enum poll_state poll_state;
	uint32_t idle_polls;
	bool lapsed, is_watching;
	int64_t watch_ends, watch_span;

	struct roce_core core;
	struct udp_rx udp_rx;
};

/* progress.c: these two enclose every use of the core. */
void roce_begin(struct roce_link *link);
void roce_end(struct roce_link *link, bool send_all);

/* receive.c: hands the first `count` deliveries of `udp_rx` to the core, or to their contexts.
 */
void roce_take(struct roce_link *link, uint32_t count, bool may_relay);
