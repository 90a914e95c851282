/* adv_atomic(): each operation on each type, against values worked out here. */
#include "rig/rig.h"

enum { COUNT = 4, OFFSET = 8, ROOM = 2 * OFFSET + ADV_ATOMIC_MAX_BYTES };

static const double before[COUNT] = { 6, 0, 12, 3 }, operands[COUNT] = { 3, 5, 0, 7 },
		    expected[COUNT] = { 6, 1, 12, 4 };
static const double after[][COUNT] = {
	[ADV_ATOMIC_READ] = { 6, 0, 12, 3 },	    [ADV_ATOMIC_WRITE] = { 3, 5, 0, 7 },
	[ADV_ATOMIC_COMPARE_SWAP] = { 3, 0, 0, 3 }, [ADV_ATOMIC_SUM] = { 9, 5, 12, 10 },
	[ADV_ATOMIC_PRODUCT] = { 18, 0, 0, 21 },    [ADV_ATOMIC_MIN] = { 3, 0, 0, 3 },
	[ADV_ATOMIC_MAX] = { 6, 5, 12, 7 },	    [ADV_ATOMIC_LOGICAL_AND] = { 1, 0, 0, 1 },
	[ADV_ATOMIC_LOGICAL_OR] = { 1, 1, 1, 1 },   [ADV_ATOMIC_LOGICAL_XOR] = { 0, 1, 1, 0 },
	[ADV_ATOMIC_AND] = { 2, 0, 0, 3 },	    [ADV_ATOMIC_OR] = { 7, 5, 12, 7 },
	[ADV_ATOMIC_XOR] = { 5, 5, 12, 4 },
};

static size_t width_of(unsigned type)
{
	return type == ADV_FLOAT ? 4 : type == ADV_DOUBLE ? 8 : 1U << type / 2;
}

/* The values are whole. A negative one wraps in an unsigned type. */
static void *array_of(unsigned type, const double values[COUNT])
{
	void *array = buffer_blank(COUNT * sizeof(uint64_t));

	for (size_t i = 0; i < COUNT; i++) {
		const int64_t whole = (int64_t)values[i];

		if (type == ADV_FLOAT)
			((float *)array)[i] = (float)whole;
		else if (type == ADV_DOUBLE)
			((double *)array)[i] = values[i];
		else if (width_of(type) == 1)
			((int8_t *)array)[i] = (int8_t)whole;
		else if (width_of(type) == 2)
			((int16_t *)array)[i] = (int16_t)whole;
		else if (width_of(type) == 4)
			((int32_t *)array)[i] = (int32_t)whole;
		else
			((int64_t *)array)[i] = whole;
	}
	return array;
}

static adv_op post(struct node *user, const struct region *region, uint64_t offset,
		   struct adv_atomic_args args)
{
	return adv_atomic(user->ep, user->peer, &region->key, offset, &args, NULL, NULL);
}

static void expect_change(struct node *user, const struct region *region, uint16_t op,
			  uint16_t type, const double *operand, const double *result)
{
	const size_t length = COUNT * width_of(type);
	const struct adv_atomic_args args = { op,
					      type,
					      COUNT,
					      array_of(type, operand),
					      array_of(type, expected),
					      buffer_blank(length + 1) };

	memset(region->bytes, BLANK, ROOM);
	memcpy(region->bytes + OFFSET, array_of(type, before), length);
	assert_int_equal(expect_done(user, post(user, region, OFFSET, args), 0).len, length);
	assert_memory_equal(args.old, array_of(type, before), length);
	assert_memory_equal(region->bytes + OFFSET, array_of(type, result), length);
	assert_true(buffer_is_blank((uint8_t *)args.old + length, 1) &&
		    buffer_is_blank(region->bytes, OFFSET) &&
		    buffer_is_blank(region->bytes + OFFSET + length, OFFSET));
}

PAIR_TEST(each_atomic_operation_works_on_each_type)
{
	for_each(kind, memory_kinds) {
		const struct region region =
			region_make(b, *kind, ROOM, READ_WRITE | ADV_REMOTE_ATOMIC);

		for (unsigned type = ADV_INT8; type <= ADV_DOUBLE; type++) {
			const unsigned last =
				type < ADV_FLOAT ? ADV_ATOMIC_XOR : ADV_ATOMIC_LOGICAL_XOR;

			for (unsigned op = 0; op <= last; op++)
				expect_change(a, &region, (uint16_t)op, (uint16_t)type, operands,
					      after[op]);
		}
	}
}

PAIR_TEST(the_minimum_knows_signed_types_from_unsigned)
{
	static const double negative[COUNT] = { -1, -2, -3, -4 };
	const struct region region = region_make(b, REGISTERED, ROOM, ADV_REMOTE_ATOMIC);

	for (unsigned type = ADV_INT8; type <= ADV_DOUBLE; type++)
		expect_change(a, &region, ADV_ATOMIC_MIN, (uint16_t)type, negative,
			      type < ADV_FLOAT && type % 2 ? before : negative);
}

PAIR_TEST(an_atomic_that_makes_no_sense_is_refused)
{
	const struct region region = region_make(b, REGISTERED, ROOM, ADV_REMOTE_ATOMIC);
	const void *ones = buffer_blank(ROOM);
	const struct adv_atomic_args senseless[] = {
		{ ADV_ATOMIC_XOR, ADV_FLOAT, 1, .operand = ones },
		{ ADV_ATOMIC_XOR + 1, ADV_INT8, 1, .operand = ones },
		{ ADV_ATOMIC_SUM, ADV_DOUBLE + 1, 1, .operand = ones },
		{ ADV_ATOMIC_SUM, ADV_INT8, 0, .operand = ones },
		{ ADV_ATOMIC_SUM, ADV_INT8, ADV_ATOMIC_MAX_BYTES + 1, .operand = ones },
		{ ADV_ATOMIC_SUM, ADV_INT64, 1U << 29, .operand = ones },
		{ ADV_ATOMIC_SUM, ADV_INT8, 1, .operand = NULL },
		{ ADV_ATOMIC_COMPARE_SWAP, ADV_INT8, 1, .operand = ones },
	};
	const struct adv_atomic_args sum = { ADV_ATOMIC_SUM, ADV_INT32, 2, .operand = ones };

	for_each(args, senseless)
		expect_refusal(post(a, &region, 0, *args), -EINVAL, "");
	expect_refusal(post(a, &region, 2, sum), -EINVAL, "aligned to 4");
	expect_refusal(post(a, &region, ROOM - 4, sum), -ERANGE, "fit");
	pass_message(a, b, 0);
	assert_true(buffer_is_blank(region.bytes, ROOM));
}

/* The first ones go as packets, and later ones may find the memory mapped. */
PAIR_TEST(atomics_take_effect_in_the_order_posted)
{
	enum { WRITES = 200 };

	for_each(kind, memory_kinds) {
		const struct region region =
			region_make(b, *kind, 1, READ_WRITE | ADV_REMOTE_ATOMIC);
		uint8_t values[WRITES], olds[WRITES];
		adv_op ops[WRITES];

		for (size_t i = 0; i < WRITES; i++) {
			values[i] = (uint8_t)i;
			ops[i] = post(a, &region, 0,
				      (struct adv_atomic_args){ ADV_ATOMIC_WRITE, ADV_UINT8, 1,
								&values[i], NULL, &olds[i] });
			poll_by_turns(a, b, (int)(i % 3));
		}
		for (size_t i = 0; i < WRITES; i++) {
			expect_done(a, ops[i], 0);
			assert_int_equal(olds[i], i ? i - 1 : BLANK);
		}
	}
}
