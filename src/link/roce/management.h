/*
 * Sends and receives management datagrams on QP1, for the connection manager. It holds a share of
 * the host's RoCEv2 port. Each datagram reaches whichever process with QP1 open reads first.
 */
#pragma once

#include "link/interface/ip_info.h"
#include "link/roce/net/port.h"

enum { MAD_SIZE = 256, MANAGEMENT_QPN = 1, MAD_OFFSET = 20, MAD_DATAGRAM_SIZE = 280 };

#define MANAGEMENT_QKEY UINT32_C(0x80010000)

struct management;

/* A datagram as it arrived: the BTH and DETH, the MAD, and the ICRC. */
struct mad_datagram {
	struct ip_info ip;
	uint8_t bytes[MAD_DATAGRAM_SIZE];
};

/* Takes a datagram. The process that it turns out to be for calls management_capture(). */
typedef void management_handler(void *user, const struct mad_datagram *datagram);
/* The network has refused a datagram that was sent to `remote`: ECONNREFUSED, EHOSTUNREACH... */
typedef void management_bounce(void *user, const union ibv_gid *remote, int error);

/* Handlers run inside reactor_dispatch(), and must not close QP1. Failures have a sentence. */
int management_open(const struct link_settings *settings, struct reactor *reactor,
		    management_handler *handler, management_bounce *bounce, void *user,
		    enum port_need need, struct management **out);
/* Opens QP1 for sending only, which needs no share of the port. */
int management_open_sender(const struct link_settings *settings, struct reactor *reactor,
			   struct management **out);
void management_close(struct management *management);
/* Does nothing unless this process captures. */
void management_capture(const struct mad_datagram *datagram);
/* `interface` matters only for link-local addresses. */
int management_send(struct management *management, const uint8_t mad[MAD_SIZE],
		    const union ibv_gid *local, const union ibv_gid *remote, uint32_t interface);
