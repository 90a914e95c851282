/*
 * An interface is the state that all files of ipoib/ work on, on one thread. This header also
 * declares their calls to each other.
 */
#pragma once

#include "diagnose/status.h"
#include "ipoib/channel.h"
#include "ipoib/counters.h"
#include "ipoib/ipoib.h"
#include "ipoib/neighbour.h"
#include "util/compiler.h"
#include "util/reactor.h"

enum {
	SMALL_FRAME = 4096, /* up to this size a frame is copied, and its large buffer used again */
	GROUP_ROUTES = 16,
	RECEIVER_MARKS = 4096,
};

struct group_route {
	struct ip_address group;
	struct ibv_ah *ah;
};

struct interface {
	struct ipoib_settings settings;
	struct host host;
	struct ipoib_counters counters;
	struct status_source status;
	struct reactor reactor;
	struct timers timers;
	struct watch news, completions, device_events, manager, stop;
	bool is_stopping;
	int failure;
	const char *cause;

	const struct adv_verbs *verbs;
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_comp_channel *cq_events;
	struct ibv_cq *cq;
	uint32_t cq_entries, own_receives; /* its size, less and for the receives of connections */
	bool is_armed;
	int64_t spin_until;
	struct pool small, large;      /* to send */
	struct pool datagrams, shared; /* to receive: on the UD QP, and in the SRQ */
	struct timer repost;

	struct link_address address;
	uint32_t mtu, datagram_mtu; /* of IP packets */
	struct sender datagram_sender;
	bool datagrams_have_failed, groups_go_over_ipv4;
	struct ip_set joined, announced;
	struct group_route group_routes[GROUP_ROUTES];

	struct neighbours neighbours;
	struct packet *blocked; /* read from the host; while there is one, no other is */
	bool is_paused;

	struct list channels, draining, unflushed;
	uint32_t listeners[2], accepted_count;
	struct timer sweep;
	bool has_received[RECEIVER_MARKS]; /* by QP number, since the last sweep */
};

/* interface.c */
void interface_fail(struct interface *interface, int error, const char *cause);

/* port.c: the device, and all that is not a connection's. */
int port_open(struct interface *interface);
void port_close(struct interface *interface);
/* Describes the device's last failure. */
int port_fail(const char *action);
/* Takes the UD QP to RTS, from RESET or after an error. */
int port_start_datagrams(struct interface *interface);
void port_take_event(struct watch *watch);

/* datagram.c. These take the packet. */
void datagram_send(struct interface *interface, struct neighbour *neighbour, struct packet *packet);
void datagram_send_to_group(struct interface *interface, const struct ip_address *group,
			    struct packet *packet);
void datagram_forget_route(struct interface *interface, struct ibv_ah **ah);
/* Joins and leaves groups, as the host has. */
int datagram_follow_host(struct interface *interface);
void datagram_leave_all(struct interface *interface);

/* output.c: from the host to the link. */
/* Returns whether there was any packet. */
bool output_read_host(struct interface *interface);
/* Sends a frame that had to wait, and takes the packet. */
void output_resend(struct interface *interface, struct packet *packet);
void output_flush(struct interface *interface);

/* input.c: completions, and from the link to the host. */
/* Returns how many completions it has taken; INPUT_BATCH means that there may be more. */
enum { INPUT_BATCH = 16 };
int input_poll(struct interface *interface);
/* What the device refuses is tried again shortly. */
void input_repost(struct interface *interface, struct pool *pool);
