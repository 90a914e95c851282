#include "support/pattern.h"
#include "util/bytes.h"

#include <stdlib.h>

TEST(copy_is_exact_at_every_length_and_alignment)
{
	enum { LONGEST = 130, MARGIN = 16, SOURCE = 1, AROUND = 2 };
	uint8_t to[MARGIN + LONGEST + MARGIN];

	for (size_t length = 0; length <= LONGEST; length++) {
		for (size_t start = 1; start <= MARGIN; start++) {
			/* It ends where the copy must, so that a sanitizer sees a read too far. */
			uint8_t *from = malloc(start / 2 + 1 + length);
			const size_t end = start + length;

			pattern_fill(from + start / 2 + 1, length, SOURCE, 0);
			pattern_fill(to, sizeof(to), AROUND, 0);
			copy_bytes(to + start, from + start / 2 + 1, length);
			free(from);
			assert_pattern(to, start, AROUND, 0);
			assert_pattern(to + start, length, SOURCE, 0);
			assert_pattern(to + end, sizeof(to) - end, AROUND, end);
		}
	}
}

TEST(fields_are_little_endian_at_any_alignment)
{
	static const uint8_t expected[] = { 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14 };
	uint8_t bytes[sizeof(expected)] = { 0 };

	put_le16(bytes + 1, 0x0201);
	put_le32(bytes + 3, 0x06050403);
	put_le64(bytes + 7, 0x0e0d0c0b0a090807);
	assert_memory_equal(bytes, expected, sizeof(expected));
	assert_int_equal(get_le16(expected + 1), 0x0201);
	assert_int_equal(get_le32(expected + 3), 0x06050403);
	assert_int_equal(get_le64(expected + 7), 0x0e0d0c0b0a090807);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(copy_is_exact_at_every_length_and_alignment),
		cmocka_unit_test(fields_are_little_endian_at_any_alignment),
	};

	return run_test_program(argc, argv, tests);
}
