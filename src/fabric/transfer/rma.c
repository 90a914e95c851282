/* Reads and writes of a peer's memory. Each completes only when the peer has carried it out. */
#include "fabric/transfer/control.h"
#include "fabric/transfer/transfer.h"

static adv_op start(struct endpoint *ep, struct operation *op, const struct iovec *iov,
		    size_t count, const struct fi_rma_iov *remote)
{
	const bool writes = op->direction == WRITING;
	struct target target;
	struct iovec copy;
	int ret = key_find_target(ep, op->addr, remote->key, remote->addr,
				  writes ? ADV_REMOTE_WRITE : ADV_REMOTE_READ, &target);

	if (ret)
		return ret;
	if (writes && op->flags & FI_INJECT) {
		ret = operation_copy_in(ep, op, iov, count, &copy);
		if (ret)
			return ret;
		iov = &copy;
		count = 1;
	}
	op->peer = target.peer;
	return from_library((writes ? adv_put : adv_get)(ep->adv, target.peer, target.key,
							 target.offset, iov, count, op, NULL));
}

static int post(struct endpoint *ep, enum direction direction, const struct fi_msg_rma *message,
		uint64_t flags)
{
	const bool writes = direction == WRITING;
	int ret = check_post(ep, message->iov_count, flags, TX_CALL_FLAGS);

	if (ret)
		return ret;

	const size_t length = iov_length(message->msg_iov, message->iov_count);

	if (message->rma_iov_count != 1 || message->rma_iov->len < length)
		return fail(FI_EINVAL, "the remote side must be one piece of at least %zu bytes",
			    length);

	struct operation *op = operation_new(ep, direction, FI_RMA | (writes ? FI_WRITE : FI_READ),
					     message->context, tx_flags(ep, flags));

	if (!op)
		return -FI_ENOMEM;
	op->addr = message->addr;
	op->entry.len = length;
	op->entry.data = message->data;
	return operation_posted(
		ep, op, start(ep, op, message->msg_iov, message->iov_count, message->rma_iov),
		writes ? control_written : operation_done);
}

static ssize_t post_message(struct fid_ep *fid, enum direction direction,
			    const struct fi_msg_rma *message, uint64_t flags)
{
	struct endpoint *ep = endpoint_of(fid);
	DOMAIN_LOCK(ep->domain);

	return endpoint_result(ep, post(ep, direction, message, flags));
}

static ssize_t post_vector(struct fid_ep *fid, enum direction direction, const struct iovec *iov,
			   size_t count, fi_addr_t peer, uint64_t address, uint64_t key,
			   uint64_t data, void *context, uint64_t flags)
{
	const struct fi_msg_rma message = {
		.msg_iov = iov,
		.iov_count = count,
		.addr = peer,
		.rma_iov = &(struct fi_rma_iov){ address, SIZE_MAX, key },
		.rma_iov_count = 1,
		.context = context,
		.data = data,
	};

	return post_message(fid, direction, &message,
			    flags & NO_CONTEXT ? flags : flags | endpoint_of(fid)->tx.op_flags);
}

static ssize_t rma_read(struct fid_ep *fid, void *buf, size_t len, UNUSED void *desc,
			fi_addr_t from, uint64_t address, uint64_t key, void *context)
{
	return post_vector(fid, READING, ONE_PIECE(buf, len), from, address, key, 0, context, 0);
}

static ssize_t rma_readv(struct fid_ep *fid, const struct iovec *iov, UNUSED void **desc,
			 size_t count, fi_addr_t from, uint64_t address, uint64_t key,
			 void *context)
{
	return post_vector(fid, READING, iov, count, from, address, key, 0, context, 0);
}

static ssize_t rma_readmsg(struct fid_ep *fid, const struct fi_msg_rma *message, uint64_t flags)
{
	return post_message(fid, READING, message, flags);
}

static ssize_t rma_write(struct fid_ep *fid, const void *buf, size_t len, UNUSED void *desc,
			 fi_addr_t to, uint64_t address, uint64_t key, void *context)
{
	return post_vector(fid, WRITING, ONE_PIECE(buf, len), to, address, key, 0, context, 0);
}

static ssize_t rma_writev(struct fid_ep *fid, const struct iovec *iov, UNUSED void **desc,
			  size_t count, fi_addr_t to, uint64_t address, uint64_t key, void *context)
{
	return post_vector(fid, WRITING, iov, count, to, address, key, 0, context, 0);
}

static ssize_t rma_writemsg(struct fid_ep *fid, const struct fi_msg_rma *message, uint64_t flags)
{
	return post_message(fid, WRITING, message, flags);
}

static ssize_t rma_inject(struct fid_ep *fid, const void *buf, size_t len, fi_addr_t to,
			  uint64_t address, uint64_t key)
{
	return post_vector(fid, WRITING, ONE_PIECE(buf, len), to, address, key, 0, NULL,
			   INJECT_CALL);
}

static ssize_t rma_writedata(struct fid_ep *fid, const void *buf, size_t len, UNUSED void *desc,
			     uint64_t data, fi_addr_t to, uint64_t address, uint64_t key,
			     void *context)
{
	return post_vector(fid, WRITING, ONE_PIECE(buf, len), to, address, key, data, context,
			   FI_REMOTE_CQ_DATA);
}

static ssize_t rma_injectdata(struct fid_ep *fid, const void *buf, size_t len, uint64_t data,
			      fi_addr_t to, uint64_t address, uint64_t key)
{
	return post_vector(fid, WRITING, ONE_PIECE(buf, len), to, address, key, data, NULL,
			   INJECT_CALL | FI_REMOTE_CQ_DATA);
}

struct fi_ops_rma rma_ops = {
	.size = sizeof(rma_ops),
	.read = rma_read,
	.readv = rma_readv,
	.readmsg = rma_readmsg,
	.write = rma_write,
	.writev = rma_writev,
	.writemsg = rma_writemsg,
	.inject = rma_inject,
	.writedata = rma_writedata,
	.injectdata = rma_injectdata,
};
