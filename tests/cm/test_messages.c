/* The codec, against messages that Linux sent, and against noise. */
#include "cm/core/message.h"
#include "support/harness.h"
#include "support/prng.h"

#include <stdlib.h>
#include <string.h>

/* Captured from Soft-RoCE, without their trailing zeroes. */
static const char *const captured[CM_TYPE_COUNT] = {
	[CM_REQ] = "0107020300000000000000042a53d136001000000000000036d1532a00000000"
		   "0000000001061f3f000000fffe00000100000000000000000000180100000001"
		   "000000a0c86640a7ffff37f0ffffffff00000000000000000000ffffc6336401"
		   "00000000000000000000ffffc633640237079000004000980000000000000000"
		   "0000000000000000000000000000000000000000000000000000000000000000"
		   "0000000000409f86000000000000000000000000c63364010000000000000000"
		   "00000000c6336402",
	[CM_REJ] = "0107020300000000000000042a53d13600120000000000000000000036d1532a00000008",
	[CM_REP] = "0107020300000000000000042a53d130001300000000000031d1532a30d1532a"
		   "00000000000017000000000061fd0d00010178e0000000fffe000002",
	[CM_RTU] = "0107020300000000000000042a53d130001400000000000030d1532a31d1532a",
	[CM_DREQ] = "0107020300000000000000042a53d130001500000000000030d1532a31d1532a000017",
	[CM_DREP] = "0107020300000000000000042a53d130001600000000000031d1532a30d1532a",
	[CM_SIDR_REQ] = "0107020300000000000000042a53d135001700000000000035d1532affff0000"
			"0000000001111c0600408478000000000000000000000000c633640100000000"
			"0000000000000000c6336402",
	[CM_SIDR_REP] = "0107020300000000000000042a53d135001800000000000035d1532a00000000"
			"000018000000000001111c0601234567",
};

static struct cm_message decode_captured(enum cm_type type, uint8_t mad[CM_MAD_SIZE])
{
	const char *hex = captured[type];
	struct cm_message message;

	memset(mad, 0, CM_MAD_SIZE);
	for (size_t i = 0; hex[2 * i]; i++)
		mad[i] = (uint8_t)strtoul((char[]){ hex[2 * i], hex[2 * i + 1], 0 }, NULL, 16);
	assert_true(cm_decode(mad, CM_MAD_SIZE, &message));
	assert_int_equal(message.type, type);
	return message;
}

TEST(the_kernels_messages_decode)
{
	uint8_t mad[CM_MAD_SIZE];
	struct cm_message message = decode_captured(CM_REQ, mad);

	assert_int_equal(message.service_id, 0x01060000 + 7999);
	assert_int_equal(message.terms.qpn, 0x18);
	assert_int_equal(message.terms.psn, 0xc86640);
	assert_int_equal(message.terms.retry_count, 7);
	assert_int_equal(message.timeout, 20);
	assert_int_equal(message.max_retries, 15);
	assert_int_equal(message.path.mtu, IBV_MTU_1024);
	assert_int_equal(message.path.ack_timeout, 19);
	assert_int_equal(message.path.destination.raw[15], 2);
	assert_int_equal(message.private_data[1], 0x40);

	message = decode_captured(CM_REP, mad);
	assert_int_equal(message.terms.qpn, 0x17);
	assert_int_equal(message.terms.psn, 0x61fd0d);
	assert_int_equal(message.terms.responder_resources, 1);
	assert_int_equal(message.terms.rnr_retry_count, 7);
	assert_int_equal(decode_captured(CM_REJ, mad).reason, CM_REJ_NO_LISTENER);
	assert_int_equal(decode_captured(CM_SIDR_REP, mad).terms.qkey, 0x01234567);
}

TEST(the_kernels_messages_encode_to_the_same_bytes)
{
	enum { TARGET_ACK_DELAY_AT = 24 + 26 };
	uint8_t theirs[CM_MAD_SIZE], ours[CM_MAD_SIZE];

	for (enum cm_type type = CM_REQ; type < CM_TYPE_COUNT; type++) {
		if (!captured[type])
			continue;

		struct cm_message message = decode_captured(type, theirs);

		if (type == CM_REP)
			theirs[TARGET_ACK_DELAY_AT] = 0; /* we promise no delay */
		cm_encode(&message, ours);
		assert_memory_equal(ours, theirs, CM_MAD_SIZE);
	}
}

TEST(any_body_survives_a_round_trip)
{
	struct prng prng = prng_seeded();
	uint8_t mad[CM_MAD_SIZE], again[CM_MAD_SIZE];

	for (int round = 0; round < 2000; round++) {
		struct cm_message message = { .type = prng_between(&prng, CM_REQ, CM_SIDR_REP) };
		const size_t size = cm_private_size(message.type), at = CM_MAD_SIZE - size;

		cm_encode(&message, mad);
		prng_fill(&prng, mad + 24, CM_MAD_SIZE - 24);
		assert_true(cm_decode(mad, sizeof(mad), &message));
		assert_memory_equal(message.private_data, mad + at, size);
		cm_encode(&message, mad);
		assert_true(cm_decode(mad, sizeof(mad), &message));
		cm_encode(&message, again);
		assert_memory_equal(mad, again, sizeof(mad));
	}
}

TEST(other_datagrams_are_refused)
{
	uint8_t mad[CM_MAD_SIZE + 1];
	struct cm_message message = decode_captured(CM_RTU, mad);

	assert_false(cm_decode(mad, CM_MAD_SIZE - 1, &message));
	assert_false(cm_decode(mad, CM_MAD_SIZE + 1, &message));
	for (int i = 0; i < 4; i++) {
		mad[i] ^= 0x10;
		assert_false(cm_decode(mad, CM_MAD_SIZE, &message));
		mad[i] ^= 0x10;
	}
	for (unsigned attribute = 0; attribute <= UINT8_MAX; attribute++) {
		mad[17] = (uint8_t)attribute;
		assert_int_equal(cm_decode(mad, CM_MAD_SIZE, &message),
				 attribute >= 0x10 && attribute <= 0x18);
	}
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_kernels_messages_decode),
		cmocka_unit_test(the_kernels_messages_encode_to_the_same_bytes),
		cmocka_unit_test(any_body_survives_a_round_trip),
		cmocka_unit_test(other_datagrams_are_refused),
	};

	return run_test_program(argc, argv, tests);
}
