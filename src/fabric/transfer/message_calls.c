/* libfabric's calls for messages, tagged or not, put in one form. */
#include "fabric/transfer/message.h"
#include "fabric/transfer/transfer.h"

static ALWAYS_INLINE ssize_t send_vector(struct fid_ep *fid, uint64_t kind, const struct iovec *iov,
					 size_t count, fi_addr_t to, uint64_t tag, uint64_t data,
					 void *context, uint64_t flags)
{
	const struct fi_msg_tagged message = { .msg_iov = iov,
					       .iov_count = count,
					       .addr = to,
					       .tag = tag,
					       .context = context,
					       .data = data };
	struct endpoint *ep = endpoint_of(fid);
	DOMAIN_LOCK(ep->domain);

	return endpoint_result(ep, message_send(ep, kind, &message, flags));
}

static ALWAYS_INLINE ssize_t receive_vector(struct fid_ep *fid, uint64_t kind,
					    const struct iovec *iov, size_t count, fi_addr_t from,
					    uint64_t tag, uint64_t ignore, void *context,
					    uint64_t flags)
{
	const struct fi_msg_tagged message = { .msg_iov = iov,
					       .iov_count = count,
					       .addr = from,
					       .tag = tag,
					       .ignore = ignore,
					       .context = context };
	struct endpoint *ep = endpoint_of(fid);
	DOMAIN_LOCK(ep->domain);

	return endpoint_result(ep, message_receive(ep, kind, &message, flags));
}

/* The flags of the calls that take none. */
#define TX (endpoint_of(fid)->tx.op_flags & TX_OP_FLAGS)
#define RX (endpoint_of(fid)->rx.op_flags & RX_OP_FLAGS)
#define TAGGED_RX (endpoint_of(fid)->rx.op_flags & FI_COMPLETION)

static ssize_t untagged_recv(struct fid_ep *fid, void *buf, size_t len, UNUSED void *desc,
			     fi_addr_t from, void *context)
{
	return receive_vector(fid, FI_MSG, ONE_PIECE(buf, len), from, UNTAGGED, 0, context, RX);
}

static ssize_t untagged_recvv(struct fid_ep *fid, const struct iovec *iov, UNUSED void **desc,
			      size_t count, fi_addr_t from, void *context)
{
	return receive_vector(fid, FI_MSG, iov, count, from, UNTAGGED, 0, context, RX);
}

static ssize_t untagged_recvmsg(struct fid_ep *fid, const struct fi_msg *msg, uint64_t flags)
{
	return receive_vector(fid, FI_MSG, msg->msg_iov, msg->iov_count, msg->addr, UNTAGGED, 0,
			      msg->context, flags);
}

static ssize_t untagged_send(struct fid_ep *fid, const void *buf, size_t len, UNUSED void *desc,
			     fi_addr_t to, void *context)
{
	return send_vector(fid, FI_MSG, ONE_PIECE(buf, len), to, UNTAGGED, 0, context, TX);
}

static ssize_t untagged_sendv(struct fid_ep *fid, const struct iovec *iov, UNUSED void **desc,
			      size_t count, fi_addr_t to, void *context)
{
	return send_vector(fid, FI_MSG, iov, count, to, UNTAGGED, 0, context, TX);
}

static ssize_t untagged_sendmsg(struct fid_ep *fid, const struct fi_msg *msg, uint64_t flags)
{
	return send_vector(fid, FI_MSG, msg->msg_iov, msg->iov_count, msg->addr, UNTAGGED,
			   msg->data, msg->context, flags & ~NO_CONTEXT);
}

static ssize_t untagged_inject(struct fid_ep *fid, const void *buf, size_t len, fi_addr_t to)
{
	return send_vector(fid, FI_MSG, ONE_PIECE(buf, len), to, UNTAGGED, 0, NULL, INJECT_CALL);
}

static ssize_t untagged_senddata(struct fid_ep *fid, const void *buf, size_t len, UNUSED void *desc,
				 uint64_t data, fi_addr_t to, void *context)
{
	return send_vector(fid, FI_MSG, ONE_PIECE(buf, len), to, UNTAGGED, data, context,
			   TX | FI_REMOTE_CQ_DATA);
}

static ssize_t untagged_injectdata(struct fid_ep *fid, const void *buf, size_t len, uint64_t data,
				   fi_addr_t to)
{
	return send_vector(fid, FI_MSG, ONE_PIECE(buf, len), to, UNTAGGED, data, NULL,
			   INJECT_CALL | FI_REMOTE_CQ_DATA);
}

struct fi_ops_msg message_ops = {
	.size = sizeof(message_ops),
	.recv = untagged_recv,
	.recvv = untagged_recvv,
	.recvmsg = untagged_recvmsg,
	.send = untagged_send,
	.sendv = untagged_sendv,
	.sendmsg = untagged_sendmsg,
	.inject = untagged_inject,
	.senddata = untagged_senddata,
	.injectdata = untagged_injectdata,
};

static HOT_PATH ssize_t tagged_recv(struct fid_ep *fid, void *buf, size_t len, UNUSED void *desc,
				    fi_addr_t from, uint64_t tag, uint64_t ignore, void *context)
{
	return receive_vector(fid, FI_TAGGED, ONE_PIECE(buf, len), from, tag, ignore, context,
			      TAGGED_RX);
}

static ssize_t tagged_recvv(struct fid_ep *fid, const struct iovec *iov, UNUSED void **desc,
			    size_t count, fi_addr_t from, uint64_t tag, uint64_t ignore,
			    void *context)
{
	return receive_vector(fid, FI_TAGGED, iov, count, from, tag, ignore, context, TAGGED_RX);
}

static ssize_t tagged_recvmsg(struct fid_ep *fid, const struct fi_msg_tagged *msg, uint64_t flags)
{
	return receive_vector(fid, FI_TAGGED, msg->msg_iov, msg->iov_count, msg->addr, msg->tag,
			      msg->ignore, msg->context, flags);
}

static HOT_PATH ssize_t tagged_send(struct fid_ep *fid, const void *buf, size_t len,
				    UNUSED void *desc, fi_addr_t to, uint64_t tag, void *context)
{
	return send_vector(fid, FI_TAGGED, ONE_PIECE(buf, len), to, tag, 0, context, TX);
}

static ssize_t tagged_sendv(struct fid_ep *fid, const struct iovec *iov, UNUSED void **desc,
			    size_t count, fi_addr_t to, uint64_t tag, void *context)
{
	return send_vector(fid, FI_TAGGED, iov, count, to, tag, 0, context, TX);
}

static ssize_t tagged_sendmsg(struct fid_ep *fid, const struct fi_msg_tagged *msg, uint64_t flags)
{
	return send_vector(fid, FI_TAGGED, msg->msg_iov, msg->iov_count, msg->addr, msg->tag,
			   msg->data, msg->context, flags & ~NO_CONTEXT);
}

static HOT_PATH ssize_t tagged_inject(struct fid_ep *fid, const void *buf, size_t len, fi_addr_t to,
				      uint64_t tag)
{
	return send_vector(fid, FI_TAGGED, ONE_PIECE(buf, len), to, tag, 0, NULL, INJECT_CALL);
}

static HOT_PATH ssize_t tagged_senddata(struct fid_ep *fid, const void *buf, size_t len,
					UNUSED void *desc, uint64_t data, fi_addr_t to,
					uint64_t tag, void *context)
{
	return send_vector(fid, FI_TAGGED, ONE_PIECE(buf, len), to, tag, data, context,
			   TX | FI_REMOTE_CQ_DATA);
}

static HOT_PATH ssize_t tagged_injectdata(struct fid_ep *fid, const void *buf, size_t len,
					  uint64_t data, fi_addr_t to, uint64_t tag)
{
	return send_vector(fid, FI_TAGGED, ONE_PIECE(buf, len), to, tag, data, NULL,
			   INJECT_CALL | FI_REMOTE_CQ_DATA);
}

struct fi_ops_tagged tagged_ops = {
	.size = sizeof(tagged_ops),
	.recv = tagged_recv,
	.recvv = tagged_recvv,
	.recvmsg = tagged_recvmsg,
	.send = tagged_send,
	.sendv = tagged_sendv,
	.sendmsg = tagged_sendmsg,
	.inject = tagged_inject,
	.senddata = tagged_senddata,
	.injectdata = tagged_injectdata,
};
