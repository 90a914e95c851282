/* Our decoders, encoder and ICRC against the kernel's packets. CAPTURES names their folder. */
#include "cm/core/message.h"
#include "link/roce/core/icrc.h"
#include "link/roce/core/packet.h"
#include "support/harness.h"
#include "util/bytes.h"

#include <net/ethernet.h>
#include <pcap/pcap.h>
#include <stdlib.h>

enum { FRAMES_MAX = 64, IPV4_SIZE = 20, UDP_SIZE = 8, MIGRATED_BIT = 0x40 };

static struct frame {
	struct ip_info ip;
	uint32_t size;
	uint8_t bytes[PACKET_MAX];
	struct packet packet;
} frames[FRAMES_MAX];

static void unwrap(const uint8_t *ip, size_t size, struct frame *frame)
{
	const bool is_ipv4 = ip[0] >> 4 == 4;
	const size_t ip_size = is_ipv4 ? IPV4_SIZE : GRH_SIZE;
	const uint8_t *udp = ip + ip_size;
	uint8_t grh[GRH_SIZE] = { 0 };

	memcpy(grh + GRH_SIZE - ip_size, ip, ip_size);
	frame->ip = grh_read(grh);
	frame->ip.ipv4_id = is_ipv4 ? (uint16_t)(get_be32(ip + 4) >> 16) : 0;
	frame->ip.source_port = (uint16_t)(get_be32(udp) >> 16);
	frame->ip.port = (uint16_t)get_be32(udp);
	frame->size = (get_be32(udp + 4) >> 16) - UDP_SIZE;
	assert_in_range(frame->size, 0, min_u64(PACKET_MAX, size - ip_size - UDP_SIZE));
	memcpy(frame->bytes, udp + UDP_SIZE, frame->size);
	assert_int_equal(packet_decode(frame->bytes, frame->size, &frame->packet), PACKET_GOOD);
}

static size_t load(const char *name)
{
	char path[4096], error[PCAP_ERRBUF_SIZE];
	struct pcap_pkthdr *header;
	const uint8_t *bytes;
	size_t count = 0;

	snprintf(path, sizeof(path), "%s/%s.pcap", getenv("CAPTURES"), name);

	pcap_t *file = pcap_open_offline(path, error);

	require(file, "%s", error);
	while (pcap_next_ex(file, &header, &bytes) == 1) {
		assert_true(count < FRAMES_MAX);
		unwrap(bytes + ETHER_HDR_LEN, header->caplen - ETHER_HDR_LEN, &frames[count++]);
	}
	pcap_close(file);
	assert_true(count > 0);
	return count;
}

static void expect_same_encoding(const struct frame *frame)
{
	uint8_t ours[PACKET_MAX];

	assert_int_equal(packet_size(&frame->packet), frame->size);
	memcpy(packet_encode(&frame->packet, ours), frame->packet.payload, frame->packet.length);
	ours[1] ^= (ours[1] ^ frame->bytes[1]) & MIGRATED_BIT; /* Soft-RoCE leaves it clear */
	assert_memory_equal(ours, frame->bytes, frame->size - ICRC_SIZE);
}

static void expect_icrc(const struct frame *frame, bool has_right_id)
{
	struct frame ours = *frame;

	icrc_seal(&frame->ip, ours.bytes, frame->size);
	assert_int_equal(memcmp(ours.bytes, frame->bytes, frame->size) == 0, has_right_id);
	ours.ip.ipv4_id = 0; /* a socket does not see it */
	assert_true(icrc_check(&ours.ip, frame->bytes, frame->size));
	assert_int_equal(ours.ip.ipv4_id == frame->ip.ipv4_id, has_right_id);
}

TEST(every_packet_is_decoded_and_made_again)
{
	static const char *const names[] = {
		"socket-rc-bad-icrc", "socket-rc-ipv6", "socket-rping", "cm-reject",
		"cm-rping",	      "cm-sidr",	"rc-naks",	"rc-ops",
		"uc-ud-ops",	      "ud-multicast"
	};

	for (size_t file = 0; file < ARRAY_SIZE(names); file++) {
		for (size_t i = 0, count = load(names[file]); i < count; i++) {
			expect_same_encoding(&frames[i]);
			expect_icrc(&frames[i], file > 0 || i > 0);
		}
	}
}

/* The values are those that tshark shows. */
TEST(fields_mean_what_they_should)
{
	assert_int_equal(load("rc-ops"), 34);
	assert_int_equal(frames[2].packet.length, 13);
	assert_true(frames[2].packet.solicited && frames[2].packet.wants_ack);
	assert_int_equal(frames[3].packet.syndrome, SYNDROME_ACK);
	assert_int_equal(frames[8].packet.immediate, htobe32(0x01020304));
	assert_int_equal(frames[15].packet.operation, OP_WRITE_FIRST);
	assert_int_equal(frames[15].packet.psn, 265);
	assert_int_equal(frames[15].packet.address, 0x5591f8e25000);
	assert_int_equal(frames[15].packet.total, 2501);
	assert_int_equal(frames[30].packet.operation, OP_FETCH_ADD);
	assert_int_equal(frames[30].packet.operands[0], 1);
	assert_int_equal(frames[32].packet.operation, OP_COMPARE_SWAP);
	assert_int_equal(frames[32].packet.operands[0], 0x0706050403020101);
	assert_int_equal(frames[32].packet.operands[1], 0x1122334455667788);
}

/* Returns a bit for each type. */
static unsigned cm_types_in(const char *name)
{
	unsigned types = 0;

	for (size_t i = 0, count = load(name); i < count; i++) {
		const struct packet *packet = &frames[i].packet;
		struct cm_message message;

		if (packet->qpn != 1)
			continue;
		assert_true(cm_decode(packet->payload, packet->length, &message));
		types |= 1U << message.type;
	}
	return types;
}

TEST(management_datagrams_are_understood)
{
	assert_int_equal(cm_types_in("cm-rping"),
			 1 << CM_REQ | 1 << CM_REP | 1 << CM_RTU | 1 << CM_DREQ | 1 << CM_DREP);
	assert_int_equal(cm_types_in("cm-reject"), 1 << CM_REQ | 1 << CM_REJ);
	assert_int_equal(cm_types_in("cm-sidr"), 1 << CM_SIDR_REQ | 1 << CM_SIDR_REP);
}

TEST(solving_for_the_id_lets_no_single_wrong_bit_pass)
{
	enum { UNCOVERED_BYTE = 4 };
	struct frame *frame = &frames[0];

	load("rc-ops");
	icrc_seal(&frame->ip, frame->bytes, PACKET_MAX);
	for (uint32_t bit = 0; bit < 8 * PACKET_MAX; bit++) {
		struct ip_info ip = frame->ip;

		frame->bytes[bit / 8] ^= (uint8_t)(1 << bit % 8);
		assert_int_equal(icrc_check(&ip, frame->bytes, PACKET_MAX),
				 bit / 8 == UNCOVERED_BYTE);
		frame->bytes[bit / 8] ^= (uint8_t)(1 << bit % 8);
	}
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_packet_is_decoded_and_made_again),
		cmocka_unit_test(fields_mean_what_they_should),
		cmocka_unit_test(management_datagrams_are_understood),
		cmocka_unit_test(solving_for_the_id_lets_no_single_wrong_bit_pass),
	};

	return run_test_program(argc, argv, tests);
}
