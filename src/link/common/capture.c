#include "link/common/capture.h"

#include "diagnose/capture_file.h"
#include "link/common/names.h"
#include "link/roce/core/icrc.h"
#include "link/roce/core/packet.h"
#include "link/roce/management.h"
#include "util/random.h"

#include <string.h>

enum {
	UDP_HEADER = 8,
	IPV4_HEADER = 20,
	USUAL_HOP_LIMIT = 64,
	FIRST_SOURCE_PORT = 0xc000,
};

static void append(struct ip_info ip, const uint8_t *bytes, uint32_t size)
{
	uint8_t frame[GRH_SIZE + UDP_HEADER + PACKET_MAX];
	const uint32_t kept = min_u32(size, PACKET_MAX);
	const size_t start = gid_is_ipv4(&ip.destination) ? GRH_SIZE - IPV4_HEADER : 0;

	if (ip.hop_limit == 0)
		ip.hop_limit = USUAL_HOP_LIMIT;
	ip_header_for_udp(frame, &ip, (uint16_t)(UDP_HEADER + size));
	put_be32(frame + GRH_SIZE, (uint32_t)ip.source_port << 16 | ip.port);
	put_be32(frame + GRH_SIZE + 4, (UDP_HEADER + size) << 16); /* RoCE has no UDP checksum */
	memcpy(frame + GRH_SIZE + UDP_HEADER, bytes, kept);
	capture_file_append(frame + start, GRH_SIZE + UDP_HEADER + kept - start);
}

static uint64_t key_of_sender(const struct ip_info *ip)
{
	return digest_add(digest_add(DIGEST_START, &ip->source, sizeof(ip->source)),
			  &ip->source_port, sizeof(ip->source_port));
}

void capture_departure(const struct ip_info *ip, const uint8_t *bytes, uint32_t size)
{
	capture_file_claim(key_of_sender(ip));
	append(*ip, bytes, size);
}

void capture_arrival(struct ip_info ip, const uint8_t *bytes, uint32_t size)
{
	if (capture_file_is_claimed(key_of_sender(&ip)))
		return;
	if (size >= BTH_SIZE + ICRC_SIZE)
		icrc_check(&ip, bytes, size); /* it finds the IPv4 ID */
	append(ip, bytes, size);
}

static uint64_t key_of_block(uint32_t qpn)
{
	const uint32_t first = names_block_of(qpn).first;

	return digest_add(DIGEST_START, &first, sizeof(first));
}

void capture_claim_qp(uint32_t qpn)
{
	capture_file_claim(key_of_block(qpn));
}

bool capture_has_qp(uint32_t qpn)
{
	return capture_file_is_claimed(key_of_block(qpn));
}

static void make_up(struct ip_info ip, uint32_t from_qpn, const struct packet *packet,
		    const uint8_t *payload)
{
	uint8_t bytes[PACKET_MAX];
	uint8_t *room = packet_encode(packet, bytes);

	if (gid_is_ipv4(&ip.source) != gid_is_ipv4(&ip.destination))
		ip.source = ip.destination; /* shared memory lets the versions differ */
	ip.source_port = (uint16_t)(FIRST_SOURCE_PORT | from_qpn);
	ip.port = ROCE_UDP_PORT;
	if (packet->length > 0)
		memcpy(room, payload, packet->length);
	icrc_seal(&ip, bytes, packet_size(packet));
	append(ip, bytes, packet_size(packet));
}

static bool is_reliable(const struct capture_way *way)
{
	return way->transport != IBV_QPT_UC && way->transport != IBV_QPT_UD;
}

static bool has_packets(uint8_t opcode)
{
	return opcode_is_send(opcode) || opcode_is_write(opcode) || opcode_fetches(opcode) ||
	       opcode == IBV_WR_ATOMIC_WRITE || opcode == OPCODE_FLUSH;
}

void capture_request(const struct capture_way *way, const struct request *request, const void *data)
{
	const bool fetches = opcode_fetches(request->opcode);
	struct packet packet = { .service = (uint8_t)service_of(way->transport),
				 .qpn = way->to_qpn,
				 .srq_number = way->srq_number,
				 .source_qpn = way->from_qpn,
				 .key = request->rkey,
				 .total = request->opcode == OPCODE_FLUSH ? request->flush_length
									  : request->total,
				 .address = request->address,
				 .immediate = request->immediate };
	uint32_t done = 0;

	if (!has_packets(request->opcode) || (fetches && request->offset > 0))
		return;
	if (opcode_is_atomic(request->opcode))
		memcpy(packet.operands, data, sizeof(packet.operands));
	do {
		const uint32_t offset = request->offset + done;
		const bool last = fetches || request->total - offset <= way->mtu;

		packet.operation = (uint8_t)operation_for(request->opcode, offset == 0, last);
		packet.solicited = last && request->solicited;
		packet.wants_ack = last && is_reliable(way);
		packet.psn = way->psn + offset / way->mtu;
		packet.length = fetches ? 0 : min_u32(request->length - done, way->mtu);
		make_up(way->ip, way->from_qpn, &packet, (const uint8_t *)data + done);
		done += packet.length;
	} while (!fetches && done < request->length);
}

static void answer_read(const struct capture_way *way, struct ip_info back, struct packet *packet,
			const struct request *request, const uint8_t *data)
{
	uint32_t done = 0;

	do {
		const uint32_t offset = request->offset + done;

		packet->operation = (uint8_t)operation_for_response(
			offset == 0, request->total - offset <= way->mtu);
		packet->psn = way->psn + offset / way->mtu;
		packet->length = min_u32(request->length - done, way->mtu);
		make_up(back, way->to_qpn, packet, data + done);
		done += packet->length;
	} while (done < request->length);
}

void capture_answer(const struct capture_way *way, const struct request *request, enum ack_code ack,
		    const void *data)
{
	struct packet packet = { .service = (uint8_t)service_of(way->transport),
				 .operation = OP_ACKNOWLEDGE,
				 .qpn = way->from_qpn,
				 .psn = way->psn,
				 .syndrome = syndrome_for(ack),
				 .msn = way->messages - (ack != ACK_OK) };
	struct ip_info back = way->ip;

	back.source = way->ip.destination;
	back.destination = way->ip.source;
	if (!is_reliable(way) || ack == ACK_NONE)
		return;
	if (ack == ACK_OK && request->opcode == IBV_WR_RDMA_READ) {
		answer_read(way, back, &packet, request, data);
		return;
	}
	if (ack == ACK_OK && request->offset + request->length < request->total)
		return;
	if (ack == ACK_OK)
		packet.psn += packets_for(request->total, way->mtu) - 1;
	if (ack == ACK_OK && opcode_is_atomic(request->opcode)) {
		packet.operation = OP_ATOMIC_ACKNOWLEDGE;
		memcpy(packet.operands, data, ATOMIC_SIZE);
	}
	make_up(back, way->to_qpn, &packet, NULL);
}

void capture_management(const union ibv_gid *gid, const uint8_t *mad, uint32_t size)
{
	static _Atomic uint32_t psn;
	const struct capture_way way = { .ip = { .source = *gid, .destination = *gid },
					 .transport = IBV_QPT_UD,
					 .from_qpn = MANAGEMENT_QPN,
					 .to_qpn = MANAGEMENT_QPN,
					 .mtu = PAYLOAD_MAX,
					 .psn = psn++ };

	capture_request(&way,
			&(struct request){ .opcode = IBV_WR_SEND,
					   .length = size,
					   .total = size,
					   .rkey = MANAGEMENT_QKEY },
			mad);
}
