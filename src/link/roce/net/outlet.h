/* The sockets that packets leave by. They are private, and hear only the network's complaints. */
#pragma once

#include "link/roce/net/tap.h"
#include "link/settings.h"
#include "util/reactor.h"

/* A receiver may merge packets with equal ports, so different processes get different ones. */
enum { OUTLET_PORTS = 16 };

struct outlet_socket {
	struct watch watch;
	struct outlet *outlet;
	uint16_t port;
};

/* This host or the network has refused a packet. */
struct bounce {
	union ibv_gid destination;
	int error;
	uint32_t
		widest; /* the largest packet that would pass, if that is the reason and is known */
};

struct outlet {
	void (*bounced)(struct outlet *outlet, const struct bounce *bounce);
	const struct link_settings *settings;
	struct reactor *reactor;
	struct outlet_socket sockets[2 * OUTLET_PORTS]; /* IPv4, then IPv6 */
	struct tap tap;
};

void outlet_init(struct outlet *outlet, const struct link_settings *settings,
		 struct reactor *reactor, int device,
		 void (*bounced)(struct outlet *outlet, const struct bounce *bounce));
void outlet_close(struct outlet *outlet);
/* Fills in the ports, for packets to that QP. */
int outlet_prepare(struct outlet *outlet, struct ends *ends, uint32_t qpn);
/* What cannot be sent is lost, as on a network. Turns the batch's GSO off if the path lacks it. */
void outlet_send(struct outlet *outlet, struct batch *batch);
