/* The bytes of RFC 4391 and RFC 4755, and of ICMP. */
#include "ipoib/core/discovery.h"
#include "ipoib/core/ip.h"
#include "support/harness.h"
#include "support/pattern.h"
#include "util/bytes.h"

#include <arpa/inet.h>

#define GID 0xfe, 0x80, 0, 0, 0, 0, 0, 0, 1, 2, 3, 4, 5, 6, 7, 8

static const struct link_address link = { true, 0x123456, { .raw = { GID } } };

static struct ip_address ip_of(const char *text)
{
	uint8_t bytes[16];

	if (inet_pton(AF_INET, text, bytes) == 1)
		return ip_from_ipv4(bytes);
	assert_int_equal(inet_pton(AF_INET6, text, bytes), 1);
	return ip_from_ipv6(bytes);
}

static void expect_group(const char *group, uint16_t pkey, const char *mgid)
{
	const struct ip_address address = ip_of(group);

	assert_memory_equal(group_gid(&address, pkey).raw, ip_of(mgid).bytes, 16);
}

TEST(groups_have_their_mgids)
{
	expect_group("224.0.0.2", 0x8000, "ff12:401b:8000::2");
	expect_group("239.1.2.3", 1, "ff12:401b:8001::f01:203");
	expect_group("255.255.255.255", 0xffff, "ff12:401b:ffff::ffff:ffff");
	expect_group("ff02::1:ff00:9", 0xffff, "ff12:601b:ffff::1:ff00:9");
}

TEST(an_arp_request_has_its_golden_bytes)
{
	static const uint8_t golden[] = { 8, 6, 0, 0,	      0,    32,	  8,	0,   20,
					  4, 0, 1, 0x80,      0x12, 0x34, 0x56, GID, 10,
					  0, 0, 1, [56] = 10, 0,    0,	  2 };
	const struct discovery sent = { true, ip_of("10.0.0.1"), ip_of("10.0.0.2"), true, link };
	uint8_t frame[DISCOVERY_FRAME_MAX];
	struct discovery got;

	assert_int_equal(discovery_encode(frame, &sent, NULL), sizeof(golden));
	assert_memory_equal(frame, golden, sizeof(golden));
	frame[2] = frame[3] = 0xff; /* reserved, as are most of the flags */
	frame[12] = 0x7f;
	assert_int_equal(discovery_decode(frame, sizeof(golden), &got), DISCOVERY_VALID);
	assert_true(!got.link.takes_connections && link_address_compare(&got.link, &link) == 0);
	for (size_t length = FRAME_HEADER; length < sizeof(golden); length++)
		assert_int_equal(discovery_decode(frame, length, &got), DISCOVERY_MALFORMED);
}

TEST(a_solicitation_has_a_link_option_of_three_units)
{
	static const uint8_t option[] = { 1, 3, 0, 0, 0x80, 0x12, 0x34, 0x56, GID };
	const struct discovery sent = { true, ip_of("fd00::1"), ip_of("fd00::12:3456"), true,
					link };
	uint8_t frame[DISCOVERY_FRAME_MAX];
	const size_t length = discovery_encode(frame, &sent, NULL);
	struct discovery got;

	assert_memory_equal(frame + FRAME_HEADER + 24, ip_of("ff02::1:ff12:3456").bytes, 16);
	assert_memory_equal(frame + length - sizeof(option), option, sizeof(option));
	assert_int_equal(discovery_decode(frame, length, &got), DISCOVERY_VALID);
	assert_true(got.is_question && ip_equals(&got.target, &sent.target));
	frame[length - 1] ^= 1;
	assert_int_equal(discovery_decode(frame, length, &got), DISCOVERY_MALFORMED);
}

TEST(private_data_has_its_golden_bytes)
{
	uint8_t bytes[TERMS_SIZE];
	struct terms terms;

	terms_encode(bytes, &(struct terms){ 0x123456, 65524 });
	assert_memory_equal(bytes, "\0\x12\x34\x56\0\0\xff\xf4", TERMS_SIZE);
	assert_true(terms_decode(bytes, TERMS_SIZE, &terms));
	assert_false(terms_decode(bytes, TERMS_SIZE - 1, &terms));
}

enum { BIG = 5000, MTU = 2044 };

static void make_ipv4(uint8_t packet[BIG], uint8_t protocol)
{
	static const uint8_t header[] = { 0x45, 0, BIG >> 8, BIG & 0xff, [12] = 10, 0,
					  0,	1, 10,	     0,		 0,	    2 };

	pattern_fill(packet, BIG, 1, 0);
	memcpy(packet, header, sizeof(header));
	packet[9] = protocol;
}

TEST(too_big_quotes_the_headers_and_64_bytes)
{
	uint8_t packet[BIG], error[TOO_BIG_MAX];

	make_ipv4(packet, IPPROTO_UDP);
	assert_int_equal(ip_too_big(packet, MTU, error), 28 + 20 + 64);
	assert_memory_equal(error + 12, "\x0a\0\0\2\x0a\0\0\1\3\4", 10);
	assert_int_equal(get_be16(error + 26), MTU);
	assert_memory_equal(error + 28, packet, 20 + 64);
	make_ipv4(packet, IPPROTO_IPIP);
	packet[20] = 0x46;
	assert_int_equal(ip_too_big(packet, MTU, error), 28 + 20 + 24 + 64);
	packet[16] = 224;
	assert_int_equal(ip_too_big(packet, MTU, error), 0);
}

TEST(fragments_add_up_to_the_packet)
{
	uint8_t packet[BIG], piece[MTU], whole[BIG];
	uint32_t offset = 0;

	make_ipv4(packet, IPPROTO_UDP);
	for (size_t length; (length = ip_fragment(packet, MTU, &offset, piece)) > 0;) {
		const uint16_t field = get_be16(piece + 6);

		assert_int_equal(get_be16(piece + 2), length);
		assert_int_equal(field >> 13, offset < BIG - IPV4_HEADER);
		memcpy(whole + (size_t)(field & 0x1fff) * 8, piece + IPV4_HEADER,
		       length - IPV4_HEADER);
	}
	assert_memory_equal(whole, packet + IPV4_HEADER, BIG - IPV4_HEADER);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(groups_have_their_mgids),
		cmocka_unit_test(an_arp_request_has_its_golden_bytes),
		cmocka_unit_test(a_solicitation_has_a_link_option_of_three_units),
		cmocka_unit_test(private_data_has_its_golden_bytes),
		cmocka_unit_test(too_big_quotes_the_headers_and_64_bytes),
		cmocka_unit_test(fragments_add_up_to_the_packet),
	};

	return run_test_program(argc, argv, tests);
}
