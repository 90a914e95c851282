/*
 * Writes RoCEv2 packets to the capture file. The RoCEv2 link passes its real packets. The device
 * and the connection manager have packets made up for what goes through shared memory.
 */
#pragma once

#include "diagnose/instruments.h"
#include "link/interface/upcalls.h"

/* Call these only while INSTRUMENT_CAPTURE is on. `bytes` is a UDP payload. */
void capture_departure(const struct ip_info *ip, const uint8_t *bytes, uint32_t size);
/* Does nothing if the packet's sender has written it to the same file. */
void capture_arrival(struct ip_info ip, const uint8_t *bytes, uint32_t size);

/*
 * On the shm link, a sender that captures claims its block of QPs, and a receiver checks the claim.
 */
void capture_claim_qp(uint32_t qpn);
bool capture_has_qp(uint32_t qpn);

/* The way from a requester to a responder. */
struct capture_way {
	struct ip_info ip;
	uint8_t transport; /* the requester's enum ibv_qp_type */
	uint32_t from_qpn, to_qpn, srq_number;
	uint32_t mtu;
	uint32_t psn;	   /* of the message's first packet */
	uint32_t messages; /* that the responder has had, with this one */
};

/* Writes the packets that carry this part of a request. For an atomic, `data` has the operands. */
void capture_request(const struct capture_way *way, const struct request *request,
		     const void *data);
/* Writes the packets that answer a request, if any do. `data` has what was fetched. */
void capture_answer(const struct capture_way *way, const struct request *request, enum ack_code ack,
		    const void *data);
/* A management datagram between two processes at this address. */
void capture_management(const union ibv_gid *gid, const uint8_t *mad, uint32_t size);
