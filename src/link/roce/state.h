/* The RoCEv2 link's private state. */
#pragma once

#include "link/roce/net/intake.h"
#include "link/roce/net/outlet.h"
#include "link/roce/roce.h"

struct roce_link {
	struct link_host host;
	const struct link_settings *settings;
	struct qpn_block block;
	struct roce_summary *summary;

	struct port port;
	struct watch relay;
	struct outlet outlet;
	struct list groups;
	struct timer timer; /* the core's earliest */
	uint32_t backlog;   /* the most bytes that may remain of what the socket held earlier */
	bool timers_wait;   /* for the backlog to be read */
	bool witnessed;

	/* Who looks at the socket; see progress.c. */
	enum attention attention;
	uint32_t idle_polls;
	bool lapsed, vigilant;
	int64_t vigil_ends, vigil_span;

	struct roce_core core;
	struct intake intake;
};

/* progress.c: these two enclose every use of the core. */
void roce_begin(struct roce_link *link);
void roce_end(struct roce_link *link, bool send_all);

/* receive.c: hands the intake's first `count` deliveries to the core, or to their contexts. */
void roce_take(struct roce_link *link, uint32_t count, bool may_relay);
