/*
 * The RoCEv2 transport, with no I/O and no clock. The link and the tests' simulator drive it: they
 * set `now`, hand in packets and work, and take packets from `batch` and the next deadline from
 * `timers`.
 */
#pragma once

#include "link/interface/send_queue.h"
#include "link/roce/core/batch.h"
#include "link/roce/core/icrc.h"
#include "util/timer.h"

struct shard;

#define ROCE_COUNTERS(X) \
	X(bytes_udp) \
	X(bytes_sent) \
	X(bytes_received) \
	X(packets_sent) \
	X(packets_received) \
	X(packets_forwarded) \
	X(packets_held) \
	X(congestion_notifications) \
	X(retransmits) \
	X(duplicates) \
	X(dropped_malformed) \
	X(dropped_bad_icrc) \
	X(dropped_misaddressed) \
	X(dropped_out_of_sequence)

struct roce_counters {
#define MEMBER(name) uint64_t name;
	ROCE_COUNTERS(MEMBER)
#undef MEMBER
};

struct roce_core {
	struct shard *shard;
	/* Fills in the ports, for packets to that QP. */
	int (*prepare)(struct roce_core *core, struct ip_info *ip, uint32_t qpn);
	uint32_t window_limit; /* bytes */
	int64_t now;

	struct timers timers;
	struct list paths;
	struct list stirred, deferred; /* paths with work to send now, and soon */
	struct list owing;	       /* connections that owe an acknowledgement */
	bool carried;		       /* whether any request has gone out or been taken */
	uint32_t held_bytes;	       /* of early packets */
	struct icrc_senders senders;
	struct roce_counters counters;
	struct batch batch;
};

int core_connect(struct roce_core *core, struct send_queue *sq, const struct route *route,
		 uint32_t expected_psn);
void core_halt(struct send_queue *sq);
void core_disconnect(struct send_queue *sq);

/* Small work behind work in flight is kept, to go in one burst with whatever follows. */
void core_transmit(struct send_queue *sq);
/* Sends one work request of a UD QP. Returns the status that it is to complete with. */
enum ibv_wc_status core_send_datagram(struct roce_core *core, const struct send_queue *sq,
				      const struct wqe *wqe);
/*
 * Checks and takes one packet. The IPv4 ID in `ip` is a guess, which this corrects. Returns NULL,
 * or what is wrong with the packet's bytes.
 */
const char *core_receive(struct roce_core *core, struct ip_info *ip, const uint8_t *bytes,
			 uint32_t size);

/*
 * Follow each of the calls above, and timers_run(), with one of these two. core_send_urgent() keeps
 * back small work, and an acknowledgement that is likely to ride with an answer. The other sends
 * everything.
 */
void core_send_urgent(struct roce_core *core);
void core_send_all(struct roce_core *core);

static inline bool core_keeps_some(const struct roce_core *core)
{
	return !list_empty(&core->deferred) || !list_empty(&core->owing) ||
	       !list_empty(&core->stirred);
}

/* The network has refused a packet for that address, with this errno. */
void core_bounced(struct roce_core *core, const union ibv_gid *destination, int error);
/* The network takes no packet of more than `widest` bytes for that address. */
void core_narrowed(struct roce_core *core, const union ibv_gid *destination, uint32_t widest,
		   int64_t now);
uint64_t core_retransmits(const struct send_queue *sq);
/* The send queue's addresses if neither its peer nor the network has ever answered, else NULL. */
const struct ip_info *core_unanswered_ends(const struct send_queue *sq);
/* The likely reason that the send queue's peer does not answer. */
void core_explain_silence(const struct send_queue *sq, char *text, size_t size);
