/* Writing RoCEv2 to the capture file: the wire's own packets, and made-up ones for shared memory.
 */
#pragma once

#include "diagnose/instruments.h"
#include "link/interface/upcalls.h"

/* These are for when INSTRUMENT_CAPTURE is on. `bytes` is a UDP payload. */
void capture_departure(const struct ip_info *ip, const uint8_t *bytes, uint32_t size);
/* Unless its sender has written it to the same file. */
void capture_arrival(struct ip_info ip, const uint8_t *bytes, uint32_t size);

/* A sender on the shm link that captures says so for its block of QPs; a receiver asks. */
void capture_claim_qp(uint32_t qpn);
bool capture_has_qp(uint32_t qpn);

/* From a requester to a responder. */
struct capture_way {
	struct ip_info ip;
	uint8_t transport; /* the requester's enum ibv_qp_type */
	uint32_t from_qpn, to_qpn, srq_number;
	uint32_t mtu;
	uint32_t psn;	   /* of the message's first packet */
	uint32_t messages; /* that the responder has had, with this one */
};

/* The packets that carry this part of a request. For an atomic, `data` has the operands. */
void capture_request(const struct capture_way *way, const struct request *request,
		     const void *data);
/* Those that answer it, if any do. `data` has what was fetched. */
void capture_answer(const struct capture_way *way, const struct request *request, enum ack_code ack,
		    const void *data);
/* A management datagram between two processes at this address. */
void capture_management(const union ibv_gid *gid, const uint8_t *mad, uint32_t size);
