/* Sends packets, for the link and QP1. Its sockets are private, and receive only ICMP errors. */
#pragma once

#include "link/common/settings.h"
#include "link/roce/net/tap.h"
#include "util/reactor.h"

/* A receiver may merge packets with equal ports, so different processes get different ones. */
enum { UDP_TX_PORTS = 16 };

struct udp_tx_socket {
	struct watch watch;
	struct udp_tx *udp_tx;
	uint16_t port;
};

/* This host or the network has refused a packet. */
struct bounce {
	union ibv_gid destination;
	int error;
	uint32_t
		widest; /* the largest packet that would pass, if that is the reason and is known */
};

struct udp_tx {
	void (*bounced)(struct udp_tx *udp_tx, const struct bounce *bounce);
	const struct link_settings *settings;
	struct reactor *reactor;
	struct udp_tx_socket sockets[2 * UDP_TX_PORTS]; /* IPv4, then IPv6 */
	struct tap tap;
};

void udp_tx_init(struct udp_tx *udp_tx, const struct link_settings *settings,
		 struct reactor *reactor, int device,
		 void (*bounced)(struct udp_tx *udp_tx, const struct bounce *bounce));
void udp_tx_close(struct udp_tx *udp_tx);
/* Fills in the ports, for packets to that QP. */
int udp_tx_prepare(struct udp_tx *udp_tx, struct ip_info *ip, uint32_t qpn);
/* What cannot be sent is lost, as on a network. Turns the batch's GSO off if the path lacks it. */
void udp_tx_send(struct udp_tx *udp_tx, struct batch *batch);
