/* Atomics on a peer's memory. Their few bytes pass through the operation's bounce buffer. */
#include "fabric/transfer/control.h"
#include "fabric/transfer/transfer.h"

#include <assert.h>
#include <string.h>

struct pieces {
	const struct fi_ioc *each;
	size_t count;
};

struct request {
	const struct fi_msg_atomic *message;
	uint64_t form; /* 0, FI_FETCH_ATOMIC or FI_COMPARE_ATOMIC */
	struct pieces compare, result;
};

struct operands {
	uint8_t operand[ADV_ATOMIC_MAX_BYTES], expect[ADV_ATOMIC_MAX_BYTES];
	uint8_t old[ADV_ATOMIC_MAX_BYTES];
	struct iovec results[IOV_LIMIT];
	size_t result_count;
};

static_assert(sizeof(struct operands) <= BOUNCE_SIZE, "operands fit in a bounce buffer");

static const struct {
	enum adv_type type;
	size_t size;
} types[] = {
	[FI_INT8] = { ADV_INT8, 1 },   [FI_UINT8] = { ADV_UINT8, 1 },
	[FI_INT16] = { ADV_INT16, 2 }, [FI_UINT16] = { ADV_UINT16, 2 },
	[FI_INT32] = { ADV_INT32, 4 }, [FI_UINT32] = { ADV_UINT32, 4 },
	[FI_INT64] = { ADV_INT64, 8 }, [FI_UINT64] = { ADV_UINT64, 8 },
	[FI_FLOAT] = { ADV_FLOAT, 4 }, [FI_DOUBLE] = { ADV_DOUBLE, 8 },
};

static const enum adv_atomic_op operators[] = {
	[FI_MIN] = ADV_ATOMIC_MIN,
	[FI_MAX] = ADV_ATOMIC_MAX,
	[FI_SUM] = ADV_ATOMIC_SUM,
	[FI_PROD] = ADV_ATOMIC_PRODUCT,
	[FI_LOR] = ADV_ATOMIC_LOGICAL_OR,
	[FI_LAND] = ADV_ATOMIC_LOGICAL_AND,
	[FI_BOR] = ADV_ATOMIC_OR,
	[FI_BAND] = ADV_ATOMIC_AND,
	[FI_LXOR] = ADV_ATOMIC_LOGICAL_XOR,
	[FI_BXOR] = ADV_ATOMIC_XOR,
	[FI_ATOMIC_READ] = ADV_ATOMIC_READ,
	[FI_ATOMIC_WRITE] = ADV_ATOMIC_WRITE,
	[FI_CSWAP] = ADV_ATOMIC_COMPARE_SWAP,
};

static int max_count(enum fi_datatype type, enum fi_op op, uint64_t form, size_t *count)
{
	const bool is_bitwise = op == FI_BOR || op == FI_BAND || op == FI_BXOR;

	if (type >= ARRAY_SIZE(types) || op >= ARRAY_SIZE(operators) ||
	    (op == FI_CSWAP) != (form == FI_COMPARE_ATOMIC) || (op == FI_ATOMIC_READ && !form) ||
	    (is_bitwise && (type == FI_FLOAT || type == FI_DOUBLE)))
		return -FI_EOPNOTSUPP;
	*count = ADV_ATOMIC_MAX_BYTES / types[type].size;
	return 0;
}

int atomic_query(UNUSED struct fid_domain *domain, enum fi_datatype type, enum fi_op op,
		 struct fi_atomic_attr *attr, uint64_t flags)
{
	if (flags & FI_TAGGED)
		return -FI_EOPNOTSUPP;
	if (flags && flags != FI_FETCH_ATOMIC && flags != FI_COMPARE_ATOMIC)
		return -FI_EBADFLAGS;

	int ret = max_count(type, op, flags, &attr->count);

	if (ret == 0)
		attr->size = types[type].size;
	return ret;
}

/* SIZE_MAX if there are too many. */
static size_t count_elements(struct pieces pieces)
{
	size_t sum = 0;

	for (size_t i = 0; i < pieces.count; i++) {
		if (i == IOV_LIMIT || pieces.each[i].count > ADV_ATOMIC_MAX_BYTES)
			return SIZE_MAX;
		sum += pieces.each[i].count;
	}
	return sum;
}

static struct pieces operands_of(const struct request *request)
{
	return (struct pieces){ request->message->msg_iov, request->message->iov_count };
}

static int check(const struct request *request, size_t *count)
{
	const struct fi_msg_atomic *message = request->message;
	size_t limit;

	if (max_count(message->datatype, message->op, request->form, &limit))
		return fail(FI_EOPNOTSUPP, "this call has no atomic operation %u on datatype %u",
			    message->op, message->datatype);
	*count = count_elements(request->form ? request->result : operands_of(request));
	if (*count == 0 || *count > limit)
		return fail(FI_EINVAL, "an atomic takes 1 to %zu elements of this datatype", limit);
	if (message->rma_iov_count != 1 || message->rma_iov->count < *count ||
	    (message->op != FI_ATOMIC_READ && count_elements(operands_of(request)) != *count) ||
	    (message->op == FI_CSWAP && count_elements(request->compare) != *count))
		return fail(FI_EINVAL,
			    "each side of this atomic must have %zu elements, and the "
			    "remote one must be one piece",
			    *count);
	return 0;
}

static void gather(uint8_t *to, struct pieces from, size_t size)
{
	for (size_t i = 0; i < from.count; i++) {
		if (from.each[i].count > 0)
			to = mempcpy(to, from.each[i].addr, from.each[i].count * size);
	}
}

static void changed(struct endpoint *ep, struct operation *op, const struct adv_event *event)
{
	const struct operands *operands = op->bounce;
	const uint8_t *old = operands->old;

	for (size_t i = 0; event->status == 0 && i < operands->result_count; i++) {
		if (operands->results[i].iov_len > 0)
			memcpy(operands->results[i].iov_base, old, operands->results[i].iov_len);
		old += operands->results[i].iov_len;
	}
	control_written(ep, op, event);
}

static adv_op start(struct endpoint *ep, struct operation *op, const struct request *request,
		    size_t count)
{
	const struct fi_msg_atomic *message = request->message;
	const size_t size = types[message->datatype].size;
	struct target target;
	int ret =
		key_find_target(ep, op->addr, message->rma_iov->key, message->rma_iov->addr,
				ADV_REMOTE_ATOMIC | (request->form ? ADV_REMOTE_READ : 0), &target);

	if (ret || (ret = operation_add_bounce(ep, op)))
		return ret;

	struct operands *operands = op->bounce;
	const struct adv_atomic_args args = {
		.op = (uint16_t)operators[message->op],
		.type = (uint16_t)types[message->datatype].type,
		.count = (uint32_t)count,
		.operand = operands->operand,
		.expect = operands->expect,
		.old = request->form ? operands->old : NULL,
	};

	if (message->op != FI_ATOMIC_READ)
		gather(operands->operand, operands_of(request), size);
	gather(operands->expect, request->compare, size);
	operands->result_count = request->result.count;
	for (size_t i = 0; i < request->result.count; i++)
		operands->results[i] = (struct iovec){ request->result.each[i].addr,
						       request->result.each[i].count * size };
	op->peer = target.peer;
	op->entry.len = count * size;
	return from_library(
		adv_atomic(ep->adv, target.peer, target.key, target.offset, &args, op, NULL));
}

static int post(struct endpoint *ep, const struct request *request, uint64_t flags)
{
	const struct fi_msg_atomic *message = request->message;
	size_t count = 0;
	int ret = check_post(ep, message->iov_count, flags, TX_CALL_FLAGS);

	if (ret || (ret = check(request, &count)))
		return ret;

	struct operation *op = operation_new(ep, request->form ? READING : WRITING,
					     FI_ATOMIC | (request->form ? FI_READ : FI_WRITE),
					     message->context, tx_flags(ep, flags));

	if (!op)
		return -FI_ENOMEM;
	op->addr = message->addr;
	op->entry.data = message->data;
	return operation_posted(ep, op, start(ep, op, request, count), changed);
}

static ssize_t post_request(struct fid_ep *fid, const struct request *request, uint64_t flags)
{
	struct endpoint *ep = endpoint_of(fid);
	DOMAIN_LOCK(ep->domain);

	return endpoint_result(ep, post(ep, request, flags));
}

/* From the arguments that the calls without a message all name alike. */
#define MESSAGE(pieces, piece_count, context) \
	(&(const struct fi_msg_atomic){ (pieces), NULL, (piece_count), to, \
					&(struct fi_rma_ioc){ address, SIZE_MAX, key }, 1, type, \
					op, (context), 0 })
#define ELEMENTS(buffer) (&(struct fi_ioc){ (void *)(buffer), count })
#define TX (endpoint_of(fid)->tx.op_flags)

static ssize_t update_message(struct fid_ep *fid, const struct fi_msg_atomic *message,
			      uint64_t flags)
{
	return post_request(fid, &(struct request){ .message = message }, flags);
}

static ssize_t update_vector(struct fid_ep *fid, const struct fi_ioc *iov, UNUSED void **desc,
			     size_t count, fi_addr_t to, uint64_t address, uint64_t key,
			     enum fi_datatype type, enum fi_op op, void *context)
{
	return update_message(fid, MESSAGE(iov, count, context), TX);
}

static ssize_t update(struct fid_ep *fid, const void *buf, size_t count, UNUSED void *desc,
		      fi_addr_t to, uint64_t address, uint64_t key, enum fi_datatype type,
		      enum fi_op op, void *context)
{
	return update_message(fid, MESSAGE(ELEMENTS(buf), 1, context), TX);
}

static ssize_t inject(struct fid_ep *fid, const void *buf, size_t count, fi_addr_t to,
		      uint64_t address, uint64_t key, enum fi_datatype type, enum fi_op op)
{
	return update_message(fid, MESSAGE(ELEMENTS(buf), 1, NULL), INJECT_CALL);
}

static ssize_t fetch_message(struct fid_ep *fid, const struct fi_msg_atomic *message,
			     struct fi_ioc *results, UNUSED void **result_desc, size_t result_count,
			     uint64_t flags)
{
	const struct request request = { message, FI_FETCH_ATOMIC,
					 .result = { results, result_count } };

	return post_request(fid, &request, flags);
}

static ssize_t fetch_vector(struct fid_ep *fid, const struct fi_ioc *iov, UNUSED void **desc,
			    size_t count, struct fi_ioc *results, UNUSED void **result_desc,
			    size_t result_count, fi_addr_t to, uint64_t address, uint64_t key,
			    enum fi_datatype type, enum fi_op op, void *context)
{
	return fetch_message(fid, MESSAGE(iov, count, context), results, NULL, result_count, TX);
}

static ssize_t fetch(struct fid_ep *fid, const void *buf, size_t count, UNUSED void *desc,
		     void *result, UNUSED void *result_desc, fi_addr_t to, uint64_t address,
		     uint64_t key, enum fi_datatype type, enum fi_op op, void *context)
{
	return fetch_message(fid, MESSAGE(ELEMENTS(buf), 1, context), ELEMENTS(result), NULL, 1,
			     TX);
}

static ssize_t compare_message(struct fid_ep *fid, const struct fi_msg_atomic *message,
			       const struct fi_ioc *expected, UNUSED void **expected_desc,
			       size_t expected_count, struct fi_ioc *results,
			       UNUSED void **result_desc, size_t result_count, uint64_t flags)
{
	const struct request request = {
		message, FI_COMPARE_ATOMIC, { expected, expected_count }, { results, result_count }
	};

	return post_request(fid, &request, flags);
}

static ssize_t compare_vector(struct fid_ep *fid, const struct fi_ioc *iov, UNUSED void **desc,
			      size_t count, const struct fi_ioc *expected,
			      UNUSED void **expected_desc, size_t expected_count,
			      struct fi_ioc *results, UNUSED void **result_desc,
			      size_t result_count, fi_addr_t to, uint64_t address, uint64_t key,
			      enum fi_datatype type, enum fi_op op, void *context)
{
	return compare_message(fid, MESSAGE(iov, count, context), expected, NULL, expected_count,
			       results, NULL, result_count, TX);
}

static ssize_t compare(struct fid_ep *fid, const void *buf, size_t count, UNUSED void *desc,
		       const void *expected, UNUSED void *expected_desc, void *result,
		       UNUSED void *result_desc, fi_addr_t to, uint64_t address, uint64_t key,
		       enum fi_datatype type, enum fi_op op, void *context)
{
	return compare_message(fid, MESSAGE(ELEMENTS(buf), 1, context), ELEMENTS(expected), NULL, 1,
			       ELEMENTS(result), NULL, 1, TX);
}

static int can_update(UNUSED struct fid_ep *fid, enum fi_datatype type, enum fi_op op,
		      size_t *count)
{
	return max_count(type, op, 0, count);
}

static int can_fetch(UNUSED struct fid_ep *fid, enum fi_datatype type, enum fi_op op, size_t *count)
{
	return max_count(type, op, FI_FETCH_ATOMIC, count);
}

static int can_compare(UNUSED struct fid_ep *fid, enum fi_datatype type, enum fi_op op,
		       size_t *count)
{
	return max_count(type, op, FI_COMPARE_ATOMIC, count);
}

struct fi_ops_atomic atomic_ops = {
	.size = sizeof(atomic_ops),
	.write = update,
	.writev = update_vector,
	.writemsg = update_message,
	.inject = inject,
	.readwrite = fetch,
	.readwritev = fetch_vector,
	.readwritemsg = fetch_message,
	.compwrite = compare,
	.compwritev = compare_vector,
	.compwritemsg = compare_message,
	.writevalid = can_update,
	.readwritevalid = can_fetch,
	.compwritevalid = can_compare,
};
