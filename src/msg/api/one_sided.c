/* The calls of adverb.h that put, get and do atomics. */
#include "msg/api/post.h"
#include "msg/core/rma.h"

/* Checks all but the buffers and their ranges. */
static int begin(struct call *call, adv_peer peer, const struct adv_key *key, void *user,
		 const struct adv_op_opts *opts, struct rma_post *work)
{
	static const struct {
		uint32_t access;
		const char *name;
	} needs[] = { [OP_PUT] = { ADV_REMOTE_WRITE, "put" },
		      [OP_GET] = { ADV_REMOTE_READ, "get" },
		      [OP_ATOMIC] = { ADV_REMOTE_ATOMIC, "atomics" } };
	int ret = post_begin(call->ep, opts, ADV_MORE | ADV_FENCE, user, &work->post);

	if (ret == 0)
		ret = post_address(call, peer, &work->post);
	if (ret)
		return ret;
	if (!key || !key_decode(key, &work->key))
		return fail(EINVAL, "the key is not from adv_mem_key() of this release");
	if (!(work->key.access & needs[work->kind].access))
		return fail(EACCES, "the key does not allow %s", needs[work->kind].name);

	const uint64_t incarnation = work->post.peer->incarnation;

	if (incarnation && incarnation != work->key.incarnation)
		return fail(ESTALE, "the key is not from this run of %s",
			    conn_of(work->post.peer)->address);
	return 0;
}

static int check_range(const struct remote_key *key, uint64_t offset, uint64_t length)
{
	return likely(range_fits(offset, length, key->length))
		       ? 0
		       : fail(ERANGE, "%llu bytes at offset %llu do not fit a region of %llu",
			      (unsigned long long)length, (unsigned long long)offset,
			      (unsigned long long)key->length);
}

static adv_op transfer(struct adv_ep *ep, enum op_kind kind, adv_peer peer,
		       const struct adv_key *key, uint64_t offset, const struct iovec *iov,
		       size_t count, void *user, const struct adv_op_opts *opts)
{
	struct call call = call_begin_post(ep);
	struct rma_post work;
	uint64_t length;

	work.kind = kind;

	int ret = begin(&call, peer, key, user, opts, &work);

	if (ret == 0)
		ret = post_measure(&work.post, iov, count, &length);
	if (ret == 0)
		ret = check_range(&work.key, offset, length);
	return post_end(&call, ret ? ret : rma_post(&work, offset, iov, count));
}

HOT_PATH EXPORT adv_op adv_put(struct adv_ep *ep, adv_peer to, const struct adv_key *key,
			       uint64_t offset, const struct iovec *iov, size_t n, void *user,
			       const struct adv_op_opts *opts)
{
	return transfer(ep, OP_PUT, to, key, offset, iov, n, user, opts);
}

HOT_PATH EXPORT adv_op adv_get(struct adv_ep *ep, adv_peer from, const struct adv_key *key,
			       uint64_t offset, const struct iovec *iov, size_t n, void *user,
			       const struct adv_op_opts *opts)
{
	return transfer(ep, OP_GET, from, key, offset, iov, n, user, opts);
}

static int check_batch(const struct rma_post *work, const struct adv_range *ranges, size_t count)
{
	uint64_t total = 0;
	int ret = 0;

	if (count > ADV_IOV_MAX || (count > 0 && !ranges))
		return fail(EINVAL, "a batch is an array of up to %d ranges", ADV_IOV_MAX);
	for (const struct adv_range *range = ranges; ret == 0 && range < ranges + count; range++) {
		ret = buffer_measure(range->buf, range->len, &total);
		if (ret == 0)
			ret = check_range(&work->key, range->offset, range->len);
		if (ret == 0 && work->post.options.mem)
			ret = post_check_memory(&work->post, range->buf, range->len);
	}
	return ret;
}

static adv_op batch(struct adv_ep *ep, enum op_kind kind, adv_peer peer, const struct adv_key *key,
		    const struct adv_range *ranges, size_t count, void *user,
		    const struct adv_op_opts *opts)
{
	struct call call = call_begin_post(ep);
	struct rma_post work = { .kind = kind };
	int ret = begin(&call, peer, key, user, opts, &work);

	if (ret == 0)
		ret = check_batch(&work, ranges, count);
	return post_end(&call, ret ? ret : rma_post_batch(&work, ranges, count));
}

EXPORT adv_op adv_put_batch(struct adv_ep *ep, adv_peer to, const struct adv_key *key,
			    const struct adv_range *ranges, size_t n, void *user,
			    const struct adv_op_opts *opts)
{
	return batch(ep, OP_PUT, to, key, ranges, n, user, opts);
}

EXPORT adv_op adv_get_batch(struct adv_ep *ep, adv_peer from, const struct adv_key *key,
			    const struct adv_range *ranges, size_t n, void *user,
			    const struct adv_op_opts *opts)
{
	return batch(ep, OP_GET, from, key, ranges, n, user, opts);
}

static int check_elements(const struct remote_key *key, const struct atomic_request *request)
{
	const uint32_t width = atomic_width(request);
	const int ret = check_range(key, request->offset, atomic_bytes(request));

	if (ret == 0 && (key->skew + request->offset) % width != 0)
		return fail(EINVAL, "the word at offset %llu is not aligned to %u bytes",
			    (unsigned long long)request->offset, width);
	return ret;
}

/* The request's operation, type and count go together. */
static adv_op post_atomic(struct adv_ep *ep, adv_peer peer, const struct adv_key *key,
			  struct atomic_work *atomic, void *user, const struct adv_op_opts *opts)
{
	struct call call = call_begin_post(ep);
	struct rma_post work = { .kind = OP_ATOMIC };
	int ret = begin(&call, peer, key, user, opts, &work);

	if (ret == 0)
		ret = check_elements(&work.key, &atomic->request);
	atomic->request.region = work.key.region;
	return post_end(&call, ret ? ret : rma_post_atomic(&work, atomic));
}

EXPORT adv_op adv_fetch_add(struct adv_ep *ep, adv_peer at, const struct adv_key *key,
			    uint64_t offset, uint64_t add, void *user,
			    const struct adv_op_opts *opts)
{
	struct atomic_work atomic = { { 0, offset, ADV_ATOMIC_SUM, ADV_UINT64, 1 },
				      .words = { add } };

	return post_atomic(ep, at, key, &atomic, user, opts);
}

EXPORT adv_op adv_compare_swap(struct adv_ep *ep, adv_peer at, const struct adv_key *key,
			       uint64_t offset, uint64_t expect, uint64_t value, void *user,
			       const struct adv_op_opts *opts)
{
	struct atomic_work atomic = { { 0, offset, ADV_ATOMIC_COMPARE_SWAP, ADV_UINT64, 1 },
				      .words = { value, expect } };

	return post_atomic(ep, at, key, &atomic, user, opts);
}

EXPORT adv_op adv_atomic(struct adv_ep *ep, adv_peer at, const struct adv_key *key, uint64_t offset,
			 const struct adv_atomic_args *args, void *user,
			 const struct adv_op_opts *opts)
{
	if (!args)
		return fail(EINVAL, "the atomic's arguments are NULL");

	struct atomic_work atomic = { { 0, offset, args->op, args->type, args->count },
				      .operand = args->operand,
				      .expect = args->expect,
				      .old = args->old };
	const char *fault = atomic_request_check(&atomic.request);

	if (fault)
		return fail(EINVAL, "%s", fault);

	const uint32_t arrays = atomic_arrays(&atomic.request);

	if ((arrays > 0 && !args->operand) || (arrays > 1 && !args->expect))
		return fail(EINVAL, "this atomic needs %s",
			    args->operand ? "`expect`" : "an operand");
	return post_atomic(ep, at, key, &atomic, user, opts);
}
