#include "link/roce/net/tap.h"

#include "link/common/capture.h"
#include "link/roce/core/icrc.h"

#include <string.h>

struct lone_packet {
	struct ip_info ip;
	uint32_t size;
	uint8_t bytes[PACKET_MAX];
};

static void depart(struct delay_line *line, const void *held)
{
	struct tap *tap = container_of(line, struct tap, line);
	const struct lone_packet *packet = held;

	if (instrument_is_on(INSTRUMENT_CAPTURE))
		capture_departure(&packet->ip, packet->bytes, packet->size);
	tap->send(tap, &packet->ip, packet->bytes, packet->size);
}

void tap_init(struct tap *tap, struct reactor *reactor, int device,
	      void (*send)(struct tap *tap, const struct ip_info *ip, const uint8_t *bytes,
			   uint32_t size))
{
	*tap = (struct tap){ .send = send, .line = { .reactor = reactor, .deliver = depart } };
	for (uint32_t i = 0; i < TAP_STREAMS; i++)
		tap->streams[i] = (struct packet_stream){ .device = device, .number = i };
}

void tap_close(struct tap *tap)
{
	delay_line_close(&tap->line, true);
}

static enum tap_stream stream_of(const uint8_t *bytes)
{
	if (bytes[0] >> SERVICE_SHIFT == SERVICE_UD)
		return TAP_DATAGRAMS;
	return operation_is_response(bytes[0] % OP_COUNT) ? TAP_RESPONSES : TAP_REQUESTS;
}

/* Flips one bit. The ICRC always catches that, in every byte that it covers. */
static void damage(struct lone_packet *packet, uint64_t noise)
{
	const uint32_t at = (uint32_t)(noise / 8 % packet->size);

	packet->bytes[at + (at == BTH_VARIANT_BYTE)] ^= (uint8_t)(1U << noise % 8);
}

static void disturb(struct tap *tap, const struct ip_info *ip, const uint8_t *bytes, uint32_t size)
{
	const struct fate fate = rules_fate(&tap->streams[stream_of(bytes)]);
	struct lone_packet packet;

	if (fate.suffers[MISHAP_LOSS]) {
		tap->dropped++;
		return;
	}
	packet.ip = *ip;
	packet.ip.ipv4_id = 0;
	packet.size = size;
	memcpy(packet.bytes, bytes, size);
	icrc_seal(&packet.ip, packet.bytes, size);
	if (fate.suffers[MISHAP_CORRUPT])
		damage(&packet, fate.noise);
	delay_line_pass(&tap->line, &fate, &packet, offsetof(struct lone_packet, bytes) + size);
}

COLD bool tap_take(struct tap *tap, const struct batch *batch)
{
	const bool disturbs = rules_touch_packets(tap->streams[0].device);

	if (!disturbs && !instrument_is_on(INSTRUMENT_CAPTURE))
		return false;
	for (const struct burst *burst = batch->bursts; burst < batch->bursts + batch->count;
	     burst++) {
		struct ip_info ip = burst->ip;

		ip.ipv4_id = 0;
		for (uint32_t at = 0; at < burst->size; at += burst->packet_size, ip.ipv4_id++) {
			const uint8_t *bytes = batch->bytes + burst->start + at;
			const uint32_t size = min_u32(burst->packet_size, burst->size - at);

			if (disturbs)
				disturb(tap, &ip, bytes, size);
			else
				capture_departure(&ip, bytes, size);
		}
	}
	return disturbs;
}
