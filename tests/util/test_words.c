#include "support/harness.h"
#include "util/items.h"
#include "util/number.h"
#include "util/words.h"

#include <errno.h>

TEST(sizes_take_binary_units)
{
	static const struct {
		const char *text;
		uint64_t size;
	} cases[] = {
		{ "0", 0 },
		{ "010", 10 },
		{ "12B", 12 },
		{ "4k", 4 * KIB },
		{ "4KB", 4 * KIB },
		{ " 4 KiB ", 4 * KIB },
		{ "4Ki", 4 * KIB },
		{ "1M", MIB },
		{ "1.5M", 3 * MIB / 2 },
		{ ".5 kib", 512 },
		{ "0.1k", 102 },
		{ "8.0", 8 },
		{ "5g", UINT64_C(5) * GIB },
		{ "16777215T", UINT64_C(16777215) << 40 },
		{ "18446744073709551615", UINT64_MAX },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		uint64_t size = 1;

		require(word_size(cases[i].text, &size) == 0, "\"%s\" was refused", cases[i].text);
		assert_int_equal(size, cases[i].size);
	}
}

TEST(bad_sizes_leave_the_result_alone)
{
	static const char *const cases[] = {
		"",	     " ",
		"k",	     "-1",
		"+1",	     "1.5",
		".k",	     "1.2.3k",
		"1,5k",	     "16777215.9999999999999T",
		"0x10",	     "4kk",
		"4ib",	     "4 4",
		"16777216T", "18446744073709551616",
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		uint64_t size = 7;

		require(word_size(cases[i], &size) == -EINVAL, "\"%s\" was accepted", cases[i]);
		assert_int_equal(size, 7);
	}
}

TEST(counts_are_decimal_unless_they_say_otherwise)
{
	static const struct {
		const char *text;
		uint64_t count;
	} cases[] = { { "7", 7 }, { "1k", 1000 }, { " 2.3 M", 2300000 }, { "1Ki", 1024 } };
	uint64_t count = 0;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		require(word_count(cases[i].text, &count) == 0, "\"%s\" was refused",
			cases[i].text);
		assert_int_equal(count, cases[i].count);
	}
	assert_false(word_count("1kB", &count) == 0 || word_count("2.5", &count) == 0);
	assert_false(word_count("18446745T", &count) == 0);
}

TEST(switches_take_the_usual_words)
{
	static const char *const words[][2] = {
		{ "off", "on" }, { "No", "YES" }, { " false", "true " }, { "0", "1" }
	};
	bool on = false;

	for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
		assert_true(word_switch(words[i][1], &on) == 0 && on);
		assert_true(word_switch(words[i][0], &on) == 0 && !on);
	}
	assert_false(word_switch("", &on) == 0);
	assert_false(word_switch("only", &on) == 0);
	assert_false(word_switch("10", &on) == 0);
}

TEST(times_need_a_unit_unless_they_are_zero)
{
	static const struct {
		const char *text;
		int64_t time;
	} cases[] = { { "0", 0 },
		      { "500ns", 500 },
		      { " 0.3 MS", 300 * MICROSECOND },
		      { "1.1s", 1100 * MILLISECOND },
		      { "2min", 120 * SECOND } };
	int64_t time;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_int_equal(word_duration(cases[i].text, &time), 0);
		assert_int_equal(time, cases[i].time);
	}
	assert_int_equal(word_duration("5", &time), -EINVAL);
	assert_int_equal(word_duration("8761h", &time), -EINVAL);
}

TEST(lists_skip_empty_items)
{
	char text[] = " one ,, \t,two words,3,", *list = text;

	assert_string_equal(item_next(&list), "one");
	assert_string_equal(item_next(&list), "two words");
	assert_string_equal(item_next(&list), "3");
	assert_null(item_next(&list));
	assert_null(item_next(&list));
}

TEST(settings_are_cut_at_the_first_equals_sign)
{
	char text[] = " depth = 4 ,, clear,path=a=b", *list = text;
	const char *value;

	assert_string_equal(item_next_setting(&list, &value), "depth");
	assert_string_equal(value, "4");
	assert_string_equal(item_next_setting(&list, &value), "clear");
	assert_string_equal(value, "");
	assert_string_equal(item_next_setting(&list, &value), "path");
	assert_string_equal(value, "a=b");
	assert_null(item_next_setting(&list, &value));
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(sizes_take_binary_units),
		cmocka_unit_test(bad_sizes_leave_the_result_alone),
		cmocka_unit_test(counts_are_decimal_unless_they_say_otherwise),
		cmocka_unit_test(switches_take_the_usual_words),
		cmocka_unit_test(times_need_a_unit_unless_they_are_zero),
		cmocka_unit_test(lists_skip_empty_items),
		cmocka_unit_test(settings_are_cut_at_the_first_equals_sign),
	};

	return run_test_program(argc, argv, tests);
}
