/*
 * QP1 on the wire: management datagrams, for a connection manager. It holds a share of the host's
 * RoCEv2 port. Each datagram reaches one of the processes that have QP1 open, whichever reads
 * first.
 */
#pragma once

#include "link/interface/ip_info.h"
#include "link/roce/net/port.h"

enum { MAD_SIZE = 256, MANAGEMENT_QPN = 1, MAD_OFFSET = 20, MAD_DATAGRAM_SIZE = 280 };

#define MANAGEMENT_QKEY UINT32_C(0x80010000)

struct management;

/* As it arrived: the BTH and DETH, the MAD, and the ICRC. */
struct mad_datagram {
	struct ip_info ip;
	uint8_t bytes[MAD_DATAGRAM_SIZE];
};

/* The process that it turns out to be for calls management_capture(). */
typedef void management_handler(void *user, const struct mad_datagram *datagram);
/* The network has refused a datagram that was sent to `remote`: ECONNREFUSED, EHOSTUNREACH... */
typedef void management_bounce(void *user, const union ibv_gid *remote, int error);

/* Handlers run inside reactor_dispatch(), and must not close it. Failures have a sentence. */
int management_open(const struct link_settings *settings, struct reactor *reactor,
		    management_handler *handler, management_bounce *bounce, void *user,
		    enum port_need need, struct management **out);
/* One that only sends, and so needs no share of the port. */
int management_open_sender(const struct link_settings *settings, struct reactor *reactor,
			   struct management **out);
void management_close(struct management *management);
/* Does nothing unless this process captures. */
void management_capture(const struct mad_datagram *datagram);
/* `interface` matters only for link-local addresses. */
int management_send(struct management *management, const uint8_t mad[MAD_SIZE],
		    const union ibv_gid *local, const union ibv_gid *remote, uint32_t interface);
