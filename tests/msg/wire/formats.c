/* The bytes on the wire, spelled out, and the decoders under mutation. */
#include "msg/wire/blobs.h"
#include "msg/wire/frame.h"
#include "msg/wire/record.h"
#include "rig/rig.h"
#include "wire/soundness.h"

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

#define AFTER_CHECKSUM "24232221 34333231 5857565554535251 "
#define EAGER "ad 02 01 00 02000000 14131211 00000000 " AFTER_CHECKSUM "6869"
#define SEALED "ad 02 01 00 02000000 14131211 f708ce65 " AFTER_CHECKSUM "6869"
#define REQUEST_FIELDS \
	"0807060504030201 1817161514131211 0000004001000000 24232221 00000000 3837363534333231"
#define ACCEPT_FIELDS \
	"0807060504030201 0010000000000000 0c00000000000000 " \
	"1817161514131211 0500000000000000 24232221 3837363534333231 0700000000000000 44434241"
#define CREDIT_FIELDS "0100000000000000 0200000000000000 0300000000000000"
#define ATOMIC_FIELDS "0807060504030201 1000000000000000 0c00 0500 01000000 "

static const char *const golden_frames[] = {
	EAGER,
	SEALED,
	"ad 02 02 03 28000000 14131211 00000000 " AFTER_CHECKSUM REQUEST_FIELDS,
	"ad 02 03 00 40000000 14131211 00000000 " AFTER_CHECKSUM ACCEPT_FIELDS,
	"ad 02 06 02 00000000 14131211 00000000 " AFTER_CHECKSUM,
	"ad 02 08 00 18000000 14131211 00000000 " AFTER_CHECKSUM CREDIT_FIELDS,
	"ad 02 0e 00 1c000000 14131211 00000000 " AFTER_CHECKSUM ATOMIC_FIELDS "07000000",
};

MSG_TEST(a_frame_header_has_its_golden_bytes)
{
	const struct frame frame = {
		.packet = { .type = PACKET_EAGER, .length = 2, .tag = 0x5152535455565758 },
		.token = 0x11121314,
		.sequence = 0x21222324,
		.ack = 0x31323334,
	};
	uint8_t bytes[FRAME_HEADER + 2] = { [FRAME_HEADER] = 'h', 'i' };

	frame_encode(bytes, &frame);
	expect_bytes(bytes, sizeof(bytes), EAGER);
	frame_seal(bytes);
	expect_bytes(bytes, sizeof(bytes), SEALED);
	for_each(hex, golden_frames) {
		const struct bytes golden = from_hex(*hex);
		const struct frame decoded = frame_peek(golden.at);

		assert_null(frame_check(golden.at));
		assert_null(packet_check(&decoded.packet));
		assert_int_equal(FRAME_HEADER + decoded.packet.length, golden.size);
		frame_encode(bytes, &decoded);
		assert_memory_equal(bytes, golden.at, FRAME_HEADER);
	}
}

MSG_TEST(packet_bodies_have_their_golden_bytes)
{
	const struct large_request request = {
		0x0102030405060708,
		{ 0x1112131415161718, UINT64_C(5) * GIB, 0x21222324 },
		0x3132333435363738,
	};
	const struct accept accept = { .receive_id = 0x0102030405060708,
				       .offset = 4096,
				       .length = 12,
				       .count = 2,
				       .extents = { { 0x1112131415161718, 5, 0x21222324 },
						    { 0x3132333435363738, 7, 0x41424344 } } };
	const struct atomic_request atomic = { 0x0102030405060708, 16, ADV_ATOMIC_XOR, ADV_UINT32,
					       1 };
	uint8_t body[100];

	large_request_encode(body, &request);
	expect_bytes(body, REQUEST_BODY, REQUEST_FIELDS);
	accept_encode(body, &accept);
	expect_bytes(body, accept_size(2), ACCEPT_FIELDS);
	credit_report_encode(body, &(struct credit_report){ 1, 2, 3 });
	expect_bytes(body, CREDIT_BODY, CREDIT_FIELDS);
	atomic_request_encode(body, &atomic);
	expect_bytes(body, ATOMIC_START, ATOMIC_FIELDS);
}

MSG_TEST(any_flipped_bit_of_a_sealed_frame_is_caught_except_in_its_token)
{
	struct bytes sealed = from_hex(SEALED);

	for (size_t bit = 0; bit < 8 * sealed.size; bit++) {
		const bool is_token = bit / 8 >= 8 && bit / 8 < 12;

		sealed.at[bit / 8] ^= (uint8_t)(1 << bit % 8);
		assert_int_equal(is_whole_frame(sealed.at, sealed.size) &&
					 frame_is_intact(sealed.at),
				 is_token);
		sealed.at[bit / 8] ^= (uint8_t)(1 << bit % 8);
	}
}

// clang-format off
#define QP { 0x111213, 0x212223, 0x3132, 5, 16, { 0xfe, [15] = 1 } }
// clang-format on
#define GID "fe000000000000000000000000000001 "
#define QP_FIELDS "13121100 23222100 3231 05 10 " GID
#define ZERO_WORD "0000000000000000 "
#define NOT_SHARED "00000000 00000000 00000000"

static const struct golden_record {
	struct record record;
	const char *hex;
} golden_records[] = {
	{ { RECORD_HELLO,
	    .hello = { .incarnation = 0x0102030405060708,
		       .peer_incarnation = 0x1112131415161718,
		       .fabric = 0x5152535455565758,
		       .secret = 0x6162636465666768,
		       .token = 0x21222324,
		       .flags = HELLO_CHECKSUM | HELLO_SYMMETRIC,
		       .peer_token = 0x41424344,
		       .attempt = 3,
		       .depth = 128,
		       .window = 65536,
		       .version = 2,
		       .reach_count = 2,
		       .reaches = { { 7, 4791, 8192, 0x3132333435363738, 9, { 0xfe, [15] = 1 } },
				    { .flags = REACH_TCP, .eager = 1024 } },
		       .address = "h:7",
		       .cause = "no" } },
	  "6164766d 02 01 9300 0807060504030201 1817161514131211 5857565554535251 "
	  "6867666564636261 24232221 03000000 44434241 03000000 80000000 00000100 02 00 00 02 "
	  "07 00 b712 00200000 3837363534333231 0900000000000000 " GID
	  "20 00 0000 00040000 " ZERO_WORD ZERO_WORD ZERO_WORD ZERO_WORD "03 683a37 02 6e6f" },
	{ { RECORD_WELCOME, .hello = { .incarnation = 1,
				       .flags = HELLO_HAS_NEXT,
				       .depth = 1,
				       .window = 2,
				       .version = 2,
				       .dialler_choice = 3,
				       .acceptor_choice = 4 } },
	  "6164766d 02 02 3e00 0100000000000000 " ZERO_WORD ZERO_WORD ZERO_WORD
	  "00000000 10000000 00000000 00000000 01000000 02000000 02 03 04 00 00 00" },
	{ { RECORD_OFFER, .offer = { LANE_BULK, 2, 0x01020304, QP } },
	  "6164766d 02 03 3400 01000000 02000000 04030201 " QP_FIELDS NOT_SHARED },
	{ { RECORD_OFFER, .offer = { LANE_CONTROL, 1, 0, QP, { 0x414243, 0x515253, 0x61626364 } } },
	  "6164766d 02 03 3400 00000000 01000000 00000000 " QP_FIELDS
	  "43424100 53525100 64636261" },
	{ { RECORD_READY, .offer = { LANE_CONTROL, 7 } }, "6164766d 02 04 0800 00000000 07000000" },
	{ { RECORD_GOODBYE, .goodbye = { FAREWELL_STALE, 0x01020304, 0x11121314, "no" } },
	  "6164766d 02 05 1700 04000000 0403020100000000 1413121100000000 02 6e6f" },
	{ { RECORD_TRUNK, .offer.qp = QP },
	  "6164766d 02 06 3400 00000000 00000000 00000000 " QP_FIELDS NOT_SHARED },
	{ { RECORD_TARGET, .offer = { .epoch = 0x717273, .qp = QP } },
	  "6164766d 02 07 3400 00000000 73727100 00000000 " QP_FIELDS NOT_SHARED },
	{ { RECORD_UNFIT, .goodbye = { .reason = FAREWELL_FAILED, .cause = "no" } },
	  "6164766d 02 08 1700 09000000 " ZERO_WORD ZERO_WORD "02 6e6f" },
	{ { RECORD_CONFIRM, .offer.epoch = 1 }, "6164766d 02 09 0800 00000000 01000000" },
};

static void expect_decoded_as(const struct bytes *bytes, size_t given, const char *hex)
{
	uint8_t again[RECORD_MAX];
	struct record decoded;

	assert_int_equal(record_size(bytes->at, given), bytes->size);
	assert_true(record_decode(bytes->at, &decoded));
	expect_bytes(again, record_encode(again, &decoded), hex);
}

MSG_TEST(records_have_their_golden_bytes_and_may_grow)
{
	for_each(golden, golden_records) {
		struct bytes bytes = from_hex(golden->hex);
		uint8_t encoded[RECORD_MAX];

		expect_bytes(encoded, record_encode(encoded, &golden->record), golden->hex);
		for (size_t size = 0; size < bytes.size; size++)
			assert_in_range(record_size(bytes.at, size), size + 1, bytes.size);
		expect_decoded_as(&bytes, bytes.size, golden->hex);
		expect_decoded_as(&bytes, bytes.size + 9, golden->hex);
		bytes.at[6] += 4;
		bytes.size += 4;
		expect_decoded_as(&bytes, bytes.size, golden->hex);
	}
}

MSG_TEST(the_longest_hello_fits_a_record)
{
	struct record record = golden_records[0].record, decoded;
	uint8_t bytes[RECORD_MAX];

	record.hello.reach_count = REACHES_MAX;
	for_each(reach, record.hello.reaches)
		reach->eager = ADV_SMALL;
	memset(record.hello.address, 'a', ADV_ADDR_MAX - 1);
	memset(record.hello.cause, 'c', REASON_MAX - 1);
	assert_in_range(record_encode(bytes, &record), RECORD_HEADER, RECORD_MAX);
	assert_true(record_decode(bytes, &decoded));
	assert_string_equal(decoded.hello.address, record.hello.address);
	assert_string_equal(decoded.hello.cause, record.hello.cause);
}

MSG_TEST(a_text_from_a_peer_cannot_carry_control_characters)
{
	struct record record = { RECORD_GOODBYE, .goodbye.cause = "a\033[2J\n\377" };
	uint8_t bytes[RECORD_MAX];

	record_encode(bytes, &record);
	assert_true(record_decode(bytes, &record));
	assert_string_equal(record.goodbye.cause, "a?[2J??");
}

#define KEY \
	"ad6b 02 00 03000000 0807060504030201 1817161514131211 0010000000000000 " \
	"05 01 000000000000 " ZERO_WORD ZERO_WORD ZERO_WORD
#define BLOB "ad62 02 03 0807060504030201 1211 683a37"

MSG_TEST(keys_and_blobs_have_their_golden_bytes)
{
	const struct remote_key remote = {
		0x0102030405060708, 0x1112131415161718, 4096, READ_WRITE, 5, true
	};
	const struct address_blob blob = { 0x0102030405060708, 0x1112, "h:7" };
	uint8_t bytes[ADV_ADDR_MAX];
	struct adv_key key;

	key_encode(&key, &remote);
	expect_bytes(key.bytes, sizeof(key), KEY);
	expect_bytes(bytes, blob_encode(bytes, &blob), BLOB);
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

MSG_TEST(a_mutated_frame_is_refused_or_sound)
{
	for_each(hex, golden_frames)
		mutate(*hex, try_frame);
}

MSG_TEST(a_mutated_record_is_refused_or_sound)
{
	for_each(golden, golden_records)
		mutate(golden->hex, try_record);
}

MSG_TEST(a_mutated_key_or_blob_is_refused_or_sound)
{
	mutate(KEY, try_key);
	mutate(BLOB, try_blob);
}
