/* The RoCEv2 link, as link.c uses it. Each call does for it what its namesake in link.h says. */
#pragma once

#include "link/interface/host.h"
#include "link/roce/core/core.h"
#include "link/roce/net/port.h"

struct roce_link;

/* What link.c reads on its fast paths and without the lock. */
struct roce_summary {
	bool busy; /* packets have passed lately, so every poll looks at the socket */
	_Atomic bool keeps_some;
};

int roce_open(const struct link_host *host, const struct link_settings *settings,
	      struct qpn_block block, enum port_need need, int held_port_group,
	      struct roce_summary *summary, struct roce_link **out);
void roce_close(struct roce_link *link);
/* For port_join(), until the link is closed. */
int roce_port_group(const struct roce_link *link);
const struct roce_counters *roce_counters(const struct roce_link *link);

uint64_t roce_dropped_by_fault(const struct roce_link *link);
int roce_connect(struct roce_link *link, struct send_queue *sq, const struct route *route,
		 uint32_t expected_psn);
void roce_explain_silence(const struct send_queue *sq, char *text, size_t size);
void roce_halt(struct roce_link *link, struct send_queue *sq);
void roce_disconnect(struct roce_link *link, struct send_queue *sq);
void roce_transmit(struct roce_link *link, struct send_queue *sq);
/* Sends those of a UD QP's new work requests that are for other hosts. It completes none. */
void roce_send_datagrams(struct roce_link *link, struct send_queue *sq);

bool roce_progress(struct roce_link *link);
bool roce_sweep(struct roce_link *link);
/* Takes every packet that has arrived, and sends all that was kept back. */
void roce_collect(struct roce_link *link);
void roce_set_poll_state(struct roce_link *link, enum poll_state poll_state);

int roce_join(struct roce_link *link, const union ibv_gid *gid);
void roce_leave(struct roce_link *link, const union ibv_gid *gid);
