#include "msg/core/atomic.h"

#include <stdatomic.h>

/* An element of any type. Only the member of its width is set. */
union element {
	uint8_t u8;
	uint16_t u16;
	uint32_t u32;
	uint64_t u64;
	float single;
	double twice;
};

static bool is_signed(enum adv_type type)
{
	return type == ADV_INT8 || type == ADV_INT16 || type == ADV_INT32 || type == ADV_INT64;
}

static uint64_t bits_of(union element element, uint32_t width)
{
	if (width <= 2)
		return width == 1 ? element.u8 : element.u16;
	return width == 4 ? element.u32 : element.u64;
}

static union element from_bits(uint64_t bits, uint32_t width)
{
	switch (width) {
	case 1:
		return (union element){ .u8 = (uint8_t)bits };
	case 2:
		return (union element){ .u16 = (uint16_t)bits };
	case 4:
		return (union element){ .u32 = (uint32_t)bits };
	default:
		return (union element){ .u64 = bits };
	}
}

static bool logical(enum adv_atomic_op op, bool a, bool b)
{
	if (op == ADV_ATOMIC_LOGICAL_XOR)
		return a != b;
	return op == ADV_ATOMIC_LOGICAL_AND ? a && b : a || b;
}

/* Flipping `sign` in both makes an unsigned comparison a signed one. */
static uint64_t combine_integers(enum adv_atomic_op op, uint64_t a, uint64_t b, uint64_t sign)
{
	switch (op) {
	case ADV_ATOMIC_SUM:
		return a + b;
	case ADV_ATOMIC_PRODUCT:
		return a * b;
	case ADV_ATOMIC_MIN:
		return (b ^ sign) < (a ^ sign) ? b : a;
	case ADV_ATOMIC_MAX:
		return (b ^ sign) > (a ^ sign) ? b : a;
	case ADV_ATOMIC_AND:
		return a & b;
	case ADV_ATOMIC_OR:
		return a | b;
	case ADV_ATOMIC_XOR:
		return a ^ b;
	default:
		return logical(op, a != 0, b != 0);
	}
}

/* A double holds a sum or product of floats so closely that rounding again changes nothing. */
static double combine_reals(enum adv_atomic_op op, double a, double b)
{
	switch (op) {
	case ADV_ATOMIC_SUM:
		return a + b;
	case ADV_ATOMIC_PRODUCT:
		return a * b;
	case ADV_ATOMIC_MIN:
		return b < a ? b : a;
	case ADV_ATOMIC_MAX:
		return b > a ? b : a;
	default:
		return logical(op, a != 0, b != 0);
	}
}

static union element combine(const struct atomic_request *request, union element old,
			     union element operand)
{
	const uint32_t width = atomic_width(request);

	if (request->op == ADV_ATOMIC_WRITE || request->op == ADV_ATOMIC_COMPARE_SWAP)
		return operand;
	if (request->type == ADV_FLOAT)
		return (union element){ .single = (float)combine_reals(request->op, old.single,
								       operand.single) };
	if (request->type == ADV_DOUBLE)
		return (union element){ .twice = combine_reals(request->op, old.twice,
							       operand.twice) };
	return from_bits(combine_integers(request->op, bits_of(old, width), bits_of(operand, width),
					  (uint64_t)is_signed(request->type) << (8 * width - 1)),
			 width);
}

/* On failure *old becomes what is there. */
static bool compare_swap(void *target, union element *old, union element new, uint32_t width)
{
	switch (width) {
	case 1:
		return atomic_compare_exchange_strong((_Atomic uint8_t *)target, &old->u8, new.u8);
	case 2:
		return atomic_compare_exchange_strong((_Atomic uint16_t *)target, &old->u16,
						      new.u16);
	case 4:
		return atomic_compare_exchange_strong((_Atomic uint32_t *)target, &old->u32,
						      new.u32);
	default:
		return atomic_compare_exchange_strong((_Atomic uint64_t *)target, &old->u64,
						      new.u64);
	}
}

static union element element_at(const void *array, size_t at, uint32_t width)
{
	union element element = { .u64 = 0 };

	if (array)
		memcpy(&element, (const uint8_t *)array + at, width);
	return element;
}

void atomic_apply(const struct atomic_request *request, void *target, const void *operand,
		  const void *expect, void *old)
{
	const uint32_t width = atomic_width(request);
	const bool reads = request->op == ADV_ATOMIC_READ;
	const bool compares = request->op == ADV_ATOMIC_COMPARE_SWAP;

	for (size_t at = 0; at < atomic_bytes(request); at += width) {
		const union element given = element_at(reads ? NULL : operand, at, width);
		union element was = element_at(compares ? expect : NULL, at, width);

		/* A first guess that is wrong fetches the value, and so serves as the read. */
		while (!compare_swap((uint8_t *)target + at, &was,
				     reads ? was : combine(request, was, given), width) &&
		       !reads && !compares)
			continue;
		if (old)
			memcpy((uint8_t *)old + at, &was, width);
	}
}

void atomic_copy_for_wire(void *to, const void *from, const struct atomic_request *request)
{
	const size_t reversal = BYTE_ORDER == LITTLE_ENDIAN ? 0 : atomic_width(request) - 1;

	for (size_t i = 0; i < atomic_bytes(request); i++)
		((uint8_t *)to)[i] = ((const uint8_t *)from)[i ^ reversal];
}
