/* Put, get and atomics. */
#include "msg/rma.h"

#include "msg/endpoint.h"
#include "msg/mem.h"

static int check_owner(const struct conn *conn, const struct remote_key *key)
{
	if (conn->incarnation == 0 || key->incarnation == conn->incarnation)
		return 0;
	return fail(ESTALE, "the key is not from this run of %s", conn->address);
}

/* op->key has been narrowed to the operation's own range. */
static void start(struct op *op)
{
	struct conn *conn = op->conn;
	bool is_read = op->kind == OP_GET;
	const struct extent remote = { op->key.address,
				       op->kind == OP_ATOMIC ? ATOMIC_WORD : op->buffer.length,
				       op->key.rkeys[conn->peer_nic_index] };
	int ret = check_owner(conn, &op->key);

	if (ret == 0 && remote.length == 0) {
		op_finish(op->ep, op, 0);
		return;
	}
	if (ret == 0 && op->kind == OP_ATOMIC)
		ret = op->atomic.region ? 0 : bulk_prepare_atomics(conn);
	else if (ret == 0 && op->mem)
		buffer_borrow_mr(&op->buffer, op->mem->region.mrs[conn->nic_index]);
	else if (ret == 0)
		ret = bounce_or_register(op, remote.length, is_read ? IBV_ACCESS_LOCAL_WRITE : 0);
	if (ret == 0)
		ret = bulk_add(conn, op, is_read, 0, &remote, 1);
	if (ret)
		op_stop(op, ret, false);
}

void rma_start_waiting(struct conn *conn)
{
	list_for_each(struct op, op, &conn->outgoing, outgoing.node)
		if (op_is_one_sided(op))
			start(op);
}

static int check_key(enum op_kind kind, const struct adv_key *bytes, uint64_t offset,
		     uint64_t length, struct remote_key *key)
{
	static const struct {
		uint32_t access;
		const char *name;
	} needs[] = { [OP_PUT] = { ADV_REMOTE_WRITE, "put" },
		      [OP_GET] = { ADV_REMOTE_READ, "get" },
		      [OP_ATOMIC] = { ADV_REMOTE_ATOMIC, "atomics" } };

	if (!bytes || !key_decode(bytes, key))
		return fail(EINVAL, "the key is not from adv_mem_key()");
	if (!(key->access & needs[kind].access))
		return fail(EACCES, "the key does not allow %s", needs[kind].name);
	if (!range_fits(offset, length, key->length))
		return fail(ERANGE, "%llu bytes at offset %llu do not fit a region of %llu",
			    (unsigned long long)length, (unsigned long long)offset,
			    (unsigned long long)key->length);
	key->address += offset;
	if (kind == OP_ATOMIC && key->address % ATOMIC_WORD)
		return fail(EINVAL, "the word at offset %llu is not aligned to 8 bytes",
			    (unsigned long long)offset);
	return 0;
}

/* A put or a get has an iovec, and an atomic its operands. */
struct one_sided {
	enum op_kind kind;
	const struct iovec *iov;
	size_t count;
	struct atomic_request atomic;
};

static adv_op post(struct adv_ep *ep, const struct one_sided *work, adv_peer peer,
		   const struct adv_key *bytes, uint64_t offset, void *user,
		   const struct adv_op_opts *given)
{
	struct adv_op_opts options;
	struct remote_key key;
	uint64_t length;
	struct op *op;
	int ret = op_read_options(ep, given, ADV_MORE | ADV_FENCE, &options);

	if (ret == 0)
		ret = iovec_measure(work->iov, work->count, &length);
	if (ret)
		return ret;

	struct conn *conn = conn_for_posting(ep, peer);

	if (!conn)
		return negative_errno();
	ret = check_key(work->kind, bytes, offset, work->kind == OP_ATOMIC ? ATOMIC_WORD : length,
			&key);
	if (ret == 0)
		ret = check_owner(conn, &key);
	if (ret == 0)
		ret = op_create(ep, work->kind, conn, work->iov, work->count, user, &options, &op);
	if (ret)
		return ret;
	op->key = key;
	op->atomic = work->atomic;
	op->atomic.region = key.region;
	op->atomic.address = key.address;
	op->state = OP_QUEUED;
	if (conn->nic)
		start(op);
	return op_id(op);
}

EXPORT adv_op adv_put(struct adv_ep *ep, adv_peer to, const struct adv_key *key, uint64_t offset,
		      const struct iovec *iov, size_t n, void *user, const struct adv_op_opts *opts)
{
	const struct one_sided work = { OP_PUT, .iov = iov, .count = n };

	endpoint_enter(ep);
	return endpoint_leave(ep, post(ep, &work, to, key, offset, user, opts));
}

EXPORT adv_op adv_get(struct adv_ep *ep, adv_peer from, const struct adv_key *key, uint64_t offset,
		      const struct iovec *iov, size_t n, void *user, const struct adv_op_opts *opts)
{
	const struct one_sided work = { OP_GET, .iov = iov, .count = n };

	endpoint_enter(ep);
	return endpoint_leave(ep, post(ep, &work, from, key, offset, user, opts));
}

EXPORT adv_op adv_fetch_add(struct adv_ep *ep, adv_peer at, const struct adv_key *key,
			    uint64_t offset, uint64_t add, void *user,
			    const struct adv_op_opts *opts)
{
	const struct one_sided work = { OP_ATOMIC, .atomic.operand = add };

	endpoint_enter(ep);
	return endpoint_leave(ep, post(ep, &work, at, key, offset, user, opts));
}

EXPORT adv_op adv_compare_swap(struct adv_ep *ep, adv_peer at, const struct adv_key *key,
			       uint64_t offset, uint64_t expect, uint64_t value, void *user,
			       const struct adv_op_opts *opts)
{
	const struct one_sided work = {
		OP_ATOMIC, .atomic = { .operand = value, .expected = expect, .swaps = true }
	};

	endpoint_enter(ep);
	return endpoint_leave(ep, post(ep, &work, at, key, offset, user, opts));
}
