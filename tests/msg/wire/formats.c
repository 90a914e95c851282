/* The bytes on the wire, spelled out, and the decoders under mutation. */
#include "msg/wire/ticket.h"
#include "rig/rig.h"

enum { MUTANTS = 20000 };

struct bytes {
	uint8_t at[1024];
	size_t size;
};

static struct bytes from_hex(const char *text)
{
	struct bytes bytes = { 0 };

	for (; *text; text += *text == ' ' ? 1 : 2) {
		if (*text != ' ')
			bytes.at[bytes.size++] =
				(uint8_t)strtoul((char[]){ text[0], text[1], 0 }, NULL, 16);
	}
	return bytes;
}

static void expect_bytes(const uint8_t *bytes, size_t size, const char *hex)
{
	const struct bytes golden = from_hex(hex);

	assert_int_equal(size, golden.size);
	assert_memory_equal(bytes, golden.at, size);
}

#define AFTER_CHECKSUM "24232221 3231 4241 5857565554535251 "
#define EAGER "ad 01 01 01 02000000 14131211 00000000 " AFTER_CHECKSUM "6869"
#define SEALED "ad 01 01 01 02000000 14131211 2ef4cde5 " AFTER_CHECKSUM "6869"
#define REQUEST_FIELDS "0807060504030201 1817161514131211 0000004001000000 24232221 01000000"
#define GRANT_FIELDS \
	"0807060504030201 0010000000000000 " \
	"1817161514131211 0500000000000000 24232221 3837363534333231 0700000000000000 44434241"

static const char *const golden_packets[] = {
	EAGER,
	SEALED,
	"ad 01 03 00 20000000 14131211 00000000 " AFTER_CHECKSUM REQUEST_FIELDS,
	"ad 01 04 00 38000000 14131211 00000000 " AFTER_CHECKSUM GRANT_FIELDS,
	"ad 01 06 02 00000000 14131211 00000000 " AFTER_CHECKSUM,
	"ad 01 0a 00 18000000 14131211 00000000 " AFTER_CHECKSUM
	"0700000000000000 0200000000000000 6869000000000000",
};

MSG_TEST(a_packet_header_has_its_golden_bytes)
{
	const struct packet packet = { .type = PACKET_EAGER,
				       .flags = PACKET_ACK_NOW,
				       .length = 2,
				       .token = 0x11121314,
				       .sequence = 0x21222324,
				       .ack = 0x3132,
				       .credit = 0x4142,
				       .tag = 0x5152535455565758 };
	uint8_t bytes[PACKET_HEADER + 2] = { [PACKET_HEADER] = 'h', 'i' };

	packet_encode(bytes, &packet);
	expect_bytes(bytes, sizeof(bytes), EAGER);
	packet_seal(bytes);
	expect_bytes(bytes, sizeof(bytes), SEALED);
	for_each(hex, golden_packets) {
		const struct bytes golden = from_hex(*hex);
		const struct packet decoded = packet_peek(golden.at);

		assert_null(packet_check(golden.at, golden.size));
		packet_encode(bytes, &decoded);
		assert_memory_equal(bytes, golden.at, PACKET_HEADER);
	}
}

MSG_TEST(requests_and_grants_have_their_golden_bytes)
{
	const struct large_request request = {
		0x0102030405060708, { 0x1112131415161718, UINT64_C(5) * GIB, 0x21222324 }, true
	};
	const struct grant grant = { .receive_id = 0x0102030405060708,
				     .offset = 4096,
				     .count = 2,
				     .extents = { { 0x1112131415161718, 5, 0x21222324 },
						  { 0x3132333435363738, 7, 0x41424344 } } };
	uint8_t body[100];

	large_request_encode(body, &request);
	expect_bytes(body, REQUEST_BODY, REQUEST_FIELDS);
	grant_encode(body, &grant);
	expect_bytes(body, grant_size(2), GRANT_FIELDS);
}

MSG_TEST(any_flipped_bit_of_a_sealed_packet_is_caught)
{
	struct bytes sealed = from_hex(SEALED);

	for (size_t bit = 0; bit < 8 * sealed.size; bit++) {
		sealed.at[bit / 8] ^= (uint8_t)(1 << bit % 8);
		assert_non_null(packet_check(sealed.at, sealed.size));
		sealed.at[bit / 8] ^= (uint8_t)(1 << bit % 8);
	}
}

// clang-format off
#define QP { 0x111213, 0x212223, 0x3132, 5, 16, { 0xfe, [15] = 1 } }
// clang-format on
#define QP_FIELDS "13121100 23222100 3231 05 10 fe000000000000000000000000000001 "
#define NO_DEVICE "00 0000000000000000 00000000000000000000000000000000 "

static const struct golden_record {
	struct record record;
	const char *hex;
} golden_records[] = {
	{ { RECORD_HELLO, .hello = { .incarnation = 0x0102030405060708,
				     .peer_incarnation = 0x1112131415161718,
				     .token = 0x21222324,
				     .flags = HELLO_CHECKSUM | HELLO_SYMMETRIC,
				     .user_id = 1000,
				     .depth = 128,
				     .eager = 8192,
				     .fragments = 32,
				     .dialler_nic = 1,
				     .nic_count = 2,
				     .peer_token = 0x41424344,
				     .attempt = 3,
				     .version = 2,
				     .nics = { { 7, 0x3132333435363738, { 0xfe, [15] = 1 } },
					       { .flags = 8, .domain = 2 } },
				     .address = "h:7" } },
	  "6164766d 01 01 9f00 0807060504030201 1817161514131211 24232221 03000000 e8030000 "
	  "80000000 00200000 20000000 01 00 02 03 44434241 03000000 02000000 "
	  "07 3837363534333231 fe000000000000000000000000000001 "
	  "08 0200000000000000 00000000000000000000000000000000 " NO_DEVICE NO_DEVICE "683a37" },
	{ { RECORD_OFFER, .offer = { LANE_BULK, 2, 0x01020304, QP } },
	  "6164766d 01 03 2800 01000000 02000000 04030201 " QP_FIELDS },
	{ { RECORD_WELCOME, .hello = { .incarnation = 1,
				       .flags = HELLO_SHARING,
				       .depth = 1,
				       .eager = 1024,
				       .fragments = 1,
				       .nic_count = 1,
				       .version = 1,
				       .xrc_domains = { 0x0102030405060708 },
				       .address = "h" } },
	  "6164766d 01 02 a500 0100000000000000 0000000000000000 00000000 08000000 00000000 "
	  "01000000 00040000 01000000 00 00 01 01 00000000 00000000 01000000 " NO_DEVICE NO_DEVICE
		  NO_DEVICE NO_DEVICE "68 0807060504030201" },
	{ { RECORD_OFFER, .offer = { LANE_CONTROL, 1, 0, QP, { 0x414243, 0x515253, 0x61626364 } } },
	  "6164766d 01 03 3400 00000000 01000000 00000000 " QP_FIELDS
	  "43424100 53525100 64636261" },
	{ { RECORD_TRUNK, .offer.qp = QP },
	  "6164766d 01 06 2800 00000000 00000000 00000000 " QP_FIELDS },
	{ { RECORD_TARGET, .offer = { .epoch = 0x717273, .qp = QP } },
	  "6164766d 01 07 2800 00000000 73727100 00000000 " QP_FIELDS },
	{ { RECORD_READY, .offer = { LANE_CONTROL, 7 } }, "6164766d 01 04 0800 00000000 07000000" },
	{ { RECORD_GOODBYE, .goodbye = { FAREWELL_STALE, 0x01020304, 0x11121314, "no" } },
	  "6164766d 01 05 0f00 04000000 04030201 14131211 02 6e6f" },
};

static void expect_decoded_as(const struct bytes *bytes, size_t given, const char *hex)
{
	uint8_t again[RECORD_MAX];
	struct record decoded;

	assert_int_equal(record_decode(bytes->at, given, &decoded), bytes->size);
	expect_bytes(again, record_encode(again, &decoded), hex);
}

MSG_TEST(set_up_records_have_their_golden_bytes_and_may_grow)
{
	for_each(golden, golden_records) {
		struct bytes bytes = from_hex(golden->hex);
		uint8_t encoded[RECORD_MAX];
		struct record decoded;

		expect_bytes(encoded, record_encode(encoded, &golden->record), golden->hex);
		for (size_t size = 0; size < bytes.size; size++)
			assert_int_equal(record_decode(bytes.at, size, &decoded), 0);
		expect_decoded_as(&bytes, bytes.size, golden->hex);
		expect_decoded_as(&bytes, bytes.size + 9, golden->hex);
		bytes.at[6] += 4;
		bytes.size += 4;
		expect_decoded_as(&bytes, bytes.size, golden->hex);
	}
}

#define KEY \
	"ad6b 01 00 03000000 0807060504030201 1817161514131211 0010000000000000 " \
	"24232221 02000000 00000000 00000000 0500000000000000 0000000000000000"
#define BLOB "ad62 01 03 0807060504030201 683a37"

MSG_TEST(keys_and_blobs_have_their_golden_bytes)
{
	const struct remote_key remote = { 0x0102030405060708, 0x1112131415161718, 4096,
					   READ_WRITE,	       { 0x21222324, 2 },  5 };
	uint8_t blob[ADV_ADDR_MAX];
	struct adv_key key;

	key_encode(&key, &remote);
	expect_bytes(key.bytes, sizeof(key), KEY);
	expect_bytes(blob, blob_encode(blob, &(struct address_blob){ 0x0102030405060708, "h:7" }),
		     BLOB);
}

/* Gives each mutant an allocation of its exact size, so that AddressSanitizer sees overruns. */
static void mutate(const char *hex, bool (*accepts)(const uint8_t *bytes, size_t size))
{
	const struct bytes original = from_hex(hex);
	struct prng prng = prng_seeded();
	unsigned accepted = 0;

	for (int i = 0; i < MUTANTS; i++) {
		struct bytes mutant = original;

		if (prng_one_in(&prng, 4))
			mutant.size = prng_below(&prng, prng_one_in(&prng, 4) ? sizeof(mutant.at)
									      : original.size);
		for (uint64_t edits = prng_below(&prng, 4); edits > 0; edits--) {
			const size_t at = prng_below(&prng, original.size);

			if (prng_one_in(&prng, 3))
				memset(mutant.at + at, prng_one_in(&prng, 2) ? 0 : 0xff, 8);
			else
				mutant.at[at] = (uint8_t)prng_next(&prng);
		}
		accepted += accepts(memcpy(buffer_blank(mutant.size), mutant.at, mutant.size),
				    mutant.size);
		buffers_free();
	}
	assert_in_range(accepted, 1, MUTANTS - 1);
}

static bool accepts_grant(const uint8_t *body, uint32_t length)
{
	struct grant grant;
	uint64_t left;

	if (grant_decode(body, length, &grant))
		return false;
	assert_in_range(grant.count, 1, GRANT_EXTENTS_MAX);
	left = grant.length;
	for (uint32_t i = 0; i < grant.count; i++) {
		assert_in_range(grant.extents[i].length, 1, left);
		assert_true(
			range_fits(grant.extents[i].address, grant.extents[i].length, UINT64_MAX));
		left -= grant.extents[i].length;
	}
	assert_int_equal(left, 0);
	return true;
}

static bool accepts_packet(const uint8_t *bytes, size_t size)
{
	const char *fault = packet_check(bytes, size);
	struct large_request request;

	assert_ptr_equal(fault, packet_check_fully(bytes, size));
	if (fault)
		return false;

	const struct packet packet = packet_peek(bytes);

	assert_int_equal(PACKET_HEADER + packet.length, size);
	assert_in_range(packet.type, PACKET_EAGER, PACKET_OLD_VALUE);
	if (packet.type == PACKET_GRANT)
		return accepts_grant(bytes + PACKET_HEADER, packet.length);
	if (packet.type == PACKET_REQUEST &&
	    !large_request_decode(bytes + PACKET_HEADER, &request)) {
		assert_true(range_fits(request.source.address, request.source.length, UINT64_MAX));
		assert_true(request.source.length <= INT64_MAX);
	}
	return true;
}

MSG_TEST(a_mutated_packet_is_refused_or_sound)
{
	for_each(hex, golden_packets)
		mutate(*hex, accepts_packet);
}

static bool accepts_record(const uint8_t *bytes, size_t size)
{
	struct record record;
	const int used = record_decode(bytes, size, &record);

	if (used <= 0) {
		/* A full buffer that is still incomplete would be waited on for ever. */
		assert_true(used < 0 || size < RECORD_MAX);
		return false;
	}
	assert_in_range(used, RECORD_HEADER, min_u64(size, RECORD_MAX));
	assert_in_range(record.type, RECORD_HELLO, RECORD_TARGET);
	if (record.type == RECORD_GOODBYE) {
		assert_in_range(record.goodbye.reason, 0, FAREWELL_KINDS - 1);
	} else if (record.type >= RECORD_OFFER) {
		assert_in_range(record.offer.lane, 0, LANE_KINDS - 1);
	} else {
		assert_true(record.hello.depth && record.hello.fragments);
		assert_true(record.hello.eager >= ADV_SMALL);
		assert_in_range(record.hello.nic_count, 0, NICS_MAX);
		assert_in_range(record.hello.dialler_nic | record.hello.acceptor_nic, 0,
				NICS_MAX - 1);
		assert_non_null(memchr(record.hello.address, 0, ADV_ADDR_MAX));
	}
	return true;
}

MSG_TEST(a_mutated_record_is_refused_or_sound)
{
	for_each(golden, golden_records)
		mutate(golden->hex, accepts_record);
}

static bool accepts_key(const uint8_t *bytes, size_t size)
{
	struct adv_key key = { 0 };
	struct remote_key remote;

	memcpy(&key, bytes, min_u64(size, sizeof(key)));
	if (!key_decode(&key, &remote))
		return false;
	assert_true(range_fits(remote.address, remote.length, UINT64_MAX));
	return true;
}

static bool accepts_blob(const uint8_t *bytes, size_t size)
{
	struct address_blob blob;

	if (!blob_decode(bytes, size, &blob))
		return false;
	assert_int_not_equal(blob.incarnation, 0);
	assert_true(strnlen(blob.address, ADV_ADDR_MAX) < min_u64(size, ADV_ADDR_MAX));
	return true;
}

MSG_TEST(a_mutated_key_or_blob_is_refused_or_sound)
{
	mutate(KEY, accepts_key);
	mutate(BLOB, accepts_blob);
}
