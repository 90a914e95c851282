#include "device/send/builder.h"

#include "device/send/post.h"
#include "device/send/wqe.h"
#include "diagnose/finding.h"
#include "diagnose/outcome.h"
#include "diagnose/terms.h"

#include <stdlib.h>

struct builder {
	pthread_mutex_t mutex; /* from start to complete or abort */
	uint8_t *staged;
	uint32_t count;
	uint64_t operations; /* that the program has asked for */
	int error;
	bool building; /* `wr` has been begun and not yet staged */
	struct ibv_send_wr wr;
	struct ibv_sge sges[MAX_SGE];
	uint8_t inline_bytes[];
};

static struct qp *qp_of_extended(struct ibv_qp_ex *extended)
{
	return container_of(extended, struct qp, extended);
}

static void note_error(struct builder *builder, int error)
{
	if (builder->error == 0)
		builder->error = error;
}

/* Under the QP's lock. */
static void stage(struct qp *qp)
{
	struct builder *builder = qp->builder;

	if (builder->building && builder->error == 0 && builder->count == qp->cap.max_send_wr)
		builder->error = fail(ENOMEM, "more work requests than the send queue holds");
	if (builder->building && builder->error == 0)
		builder->error = wqe_encode(
			qp, &builder->wr,
			(void *)(builder->staged + (size_t)builder->count++ * qp->sq.stride));
	builder->building = false;
}

static struct ibv_send_wr *begin(struct ibv_qp_ex *extended, enum ibv_wr_opcode opcode)
{
	struct qp *qp = qp_of_extended(extended);
	struct builder *builder = qp->builder;
	struct shard *leader = builder->building ? shard_enter(&qp->shard->ref) : NULL;

	if (leader) {
		stage(qp);
		shard_leave(leader);
	}
	if (instrument_is_on(INSTRUMENT_CHECK) &&
	    opcode_operation_bit(opcode) & ~builder->operations)
		finding(FINDING_SEND_OPS,
			"QP %#x: the %s is posted, which its send_ops_flags did not ask for",
			qp->sq.qpn, opcode_phrase(opcode));
	builder->building = true;
	/* Only the setters of inline data make a request inline. */
	builder->wr = (struct ibv_send_wr){ .wr_id = extended->wr_id,
					    .sg_list = builder->sges,
					    .opcode = opcode,
					    .send_flags = extended->wr_flags &
							  ~(unsigned)IBV_SEND_INLINE };
	return &builder->wr;
}

static void start(struct ibv_qp_ex *extended)
{
	struct builder *builder = qp_of_extended(extended)->builder;

	pthread_mutex_lock(&builder->mutex);
	builder->count = 0;
	builder->error = 0;
	builder->building = false;
}

static void abort_all(struct ibv_qp_ex *extended)
{
	pthread_mutex_unlock(&qp_of_extended(extended)->builder->mutex);
}

static int complete(struct ibv_qp_ex *extended)
{
	struct qp *qp = qp_of_extended(extended);
	struct builder *builder = qp->builder;
	struct shard *leader = context_admits(qp->ibv.context, CALL_ibv_post_send)
				       ? shard_enter(&qp->shard->ref)
				       : NULL;
	int ret = leader ? 0 : errno;

	if (leader) {
		stage(qp);
		if (builder->error == 0)
			builder->error =
				requester_post_encoded(qp, builder->staged, builder->count);
		ret = shard_leave_with(leader, builder->error);
	}
	outcome_status(CALL_ibv_post_send, ret, "QP %#x, %u requests by ibv_wr_complete",
		       qp->sq.qpn, builder->count);
	pthread_mutex_unlock(&builder->mutex);
	return ret;
}

static void send_plain(struct ibv_qp_ex *extended)
{
	begin(extended, IBV_WR_SEND);
}

static void send_immediate(struct ibv_qp_ex *extended, __be32 immediate)
{
	begin(extended, IBV_WR_SEND_WITH_IMM)->imm_data = immediate;
}

static void send_invalidate(struct ibv_qp_ex *extended, uint32_t rkey)
{
	begin(extended, IBV_WR_SEND_WITH_INV)->invalidate_rkey = rkey;
}

static void send_segmented(struct ibv_qp_ex *extended, void *header, uint16_t size, uint16_t mss)
{
	(void)header, (void)size, (void)mss;
	begin(extended, IBV_WR_TSO); /* refused when it is staged */
}

static void invalidate(struct ibv_qp_ex *extended, uint32_t rkey)
{
	begin(extended, IBV_WR_LOCAL_INV)->invalidate_rkey = rkey;
}

static void bind_window(struct ibv_qp_ex *extended, struct ibv_mw *window, uint32_t rkey,
			const struct ibv_mw_bind_info *info)
{
	struct ibv_send_wr *wr = begin(extended, IBV_WR_BIND_MW);

	wr->bind_mw.mw = window;
	wr->bind_mw.rkey = rkey;
	wr->bind_mw.bind_info = *info;
}

static struct ibv_send_wr *begin_rdma(struct ibv_qp_ex *extended, enum ibv_wr_opcode opcode,
				      uint32_t rkey, uint64_t address)
{
	struct ibv_send_wr *wr = begin(extended, opcode);

	wr->wr.rdma.rkey = rkey;
	wr->wr.rdma.remote_addr = address;
	return wr;
}

static void rdma_read(struct ibv_qp_ex *extended, uint32_t rkey, uint64_t address)
{
	begin_rdma(extended, IBV_WR_RDMA_READ, rkey, address);
}

static void rdma_write(struct ibv_qp_ex *extended, uint32_t rkey, uint64_t address)
{
	begin_rdma(extended, IBV_WR_RDMA_WRITE, rkey, address);
}

static void rdma_write_immediate(struct ibv_qp_ex *extended, uint32_t rkey, uint64_t address,
				 __be32 immediate)
{
	begin_rdma(extended, IBV_WR_RDMA_WRITE_WITH_IMM, rkey, address)->imm_data = immediate;
}

static void begin_atomic(struct ibv_qp_ex *extended, enum ibv_wr_opcode opcode, uint32_t rkey,
			 uint64_t address, uint64_t compare_add, uint64_t swap)
{
	struct ibv_send_wr *wr = begin(extended, opcode);

	wr->wr.atomic.remote_addr = address;
	wr->wr.atomic.compare_add = compare_add;
	wr->wr.atomic.swap = swap;
	wr->wr.atomic.rkey = rkey;
}

static void compare_and_swap(struct ibv_qp_ex *extended, uint32_t rkey, uint64_t address,
			     uint64_t compare, uint64_t swap)
{
	begin_atomic(extended, IBV_WR_ATOMIC_CMP_AND_SWP, rkey, address, compare, swap);
}

static void fetch_and_add(struct ibv_qp_ex *extended, uint32_t rkey, uint64_t address, uint64_t add)
{
	begin_atomic(extended, IBV_WR_ATOMIC_FETCH_AND_ADD, rkey, address, add, 0);
}

static void flush(struct ibv_qp_ex *extended, uint32_t rkey, uint64_t address, size_t length,
		  uint8_t type, uint8_t level)
{
	struct builder *builder = qp_of_extended(extended)->builder;

	begin_atomic(extended, OPCODE_FLUSH, rkey, address, length, 0);
	builder->wr.send_flags |= SEND_FROM_BUILDER;
	builder->wr.imm_data = type | (uint32_t)level << FLUSH_LEVEL_SHIFT;
	if (type == 0 || type & ~FLUSH_TYPES || level > 1 || length > MAX_MESSAGE)
		note_error(builder,
			   fail(EINVAL, "a FLUSH has a bad type or level, or is over 2 GiB"));
}

static void set_sges(struct ibv_qp_ex *extended, size_t count, const struct ibv_sge *sges)
{
	struct builder *builder = qp_of_extended(extended)->builder;

	if (count > MAX_SGE) {
		note_error(builder, fail(EINVAL, "a send has %zu SGEs, over the limit of %d", count,
					 MAX_SGE));
	} else if (builder->wr.opcode != IBV_WR_ATOMIC_WRITE) { /* which brought its own bytes */
		for (size_t i = 0; i < count; i++)
			builder->sges[i] = sges[i];
		builder->wr.num_sge = (int)count;
	}
}

static void set_sge(struct ibv_qp_ex *extended, uint32_t lkey, uint64_t address, uint32_t length)
{
	set_sges(extended, 1, &(struct ibv_sge){ address, length, lkey });
}

static void set_inline_list(struct ibv_qp_ex *extended, size_t count,
			    const struct ibv_data_buf *pieces)
{
	struct qp *qp = qp_of_extended(extended);
	struct builder *builder = qp->builder;
	uint32_t length = 0;

	for (size_t i = 0; i < count; i++) {
		if (!range_fits(length, pieces[i].length, qp->cap.max_inline_data)) {
			note_error(builder, fail(EINVAL, "inline data is over the QP's %u bytes",
						 qp->cap.max_inline_data));
			return;
		}
		copy_bytes(builder->inline_bytes + length, pieces[i].addr, pieces[i].length);
		length += (uint32_t)pieces[i].length;
	}
	builder->sges[0] =
		(struct ibv_sge){ .addr = (uintptr_t)builder->inline_bytes, .length = length };
	builder->wr.num_sge = 1;
	builder->wr.send_flags |= IBV_SEND_INLINE;
}

static void set_inline(struct ibv_qp_ex *extended, void *address, size_t length)
{
	set_inline_list(extended, 1, &(struct ibv_data_buf){ address, length });
}

static void atomic_write(struct ibv_qp_ex *extended, uint32_t rkey, uint64_t address,
			 const void *bytes)
{
	begin_rdma(extended, IBV_WR_ATOMIC_WRITE, rkey, address);
	set_inline(extended, (void *)bytes, ATOMIC_SIZE);
}

static void set_destination(struct ibv_qp_ex *extended, struct ibv_ah *ah, uint32_t qpn,
			    uint32_t qkey)
{
	struct ibv_send_wr *wr = &qp_of_extended(extended)->builder->wr;

	wr->wr.ud.ah = ah;
	wr->wr.ud.remote_qpn = qpn;
	wr->wr.ud.remote_qkey = qkey;
}

static void set_srq_number(struct ibv_qp_ex *extended, uint32_t number)
{
	qp_of_extended(extended)->builder->wr.qp_type.xrc.remote_srqn = number;
}

int builder_create(struct qp *qp, uint64_t wanted)
{
	uint64_t unknown = wanted & ~operations_of(qp->ibv.qp_type);

	if (unknown)
		return fail(EOPNOTSUPP, "a QP of type %s does not offer the operations %#llx",
			    qp_type_name(qp->ibv.qp_type), (unsigned long long)unknown);
	qp->builder = calloc(1, sizeof(struct builder) + qp->cap.max_inline_data);
	if (qp->builder) {
		pthread_mutex_init(&qp->builder->mutex, NULL);
		qp->builder->operations = wanted;
		qp->builder->staged = malloc((size_t)(qp->sq.mask + 1) * qp->sq.stride);
	}
	if (!qp->builder || !qp->builder->staged)
		return fail(ENOMEM, "no memory to stage %u sends", qp->cap.max_send_wr);
	qp->extended = (struct ibv_qp_ex){
		.qp_base = qp->ibv,
		.wr_atomic_cmp_swp = compare_and_swap,
		.wr_atomic_fetch_add = fetch_and_add,
		.wr_atomic_write = atomic_write,
		.wr_bind_mw = bind_window,
		.wr_local_inv = invalidate,
		.wr_rdma_read = rdma_read,
		.wr_rdma_write = rdma_write,
		.wr_rdma_write_imm = rdma_write_immediate,
		.wr_send = send_plain,
		.wr_send_imm = send_immediate,
		.wr_send_inv = send_invalidate,
		.wr_send_tso = send_segmented,
		.wr_set_ud_addr = set_destination,
		.wr_set_xrc_srqn = set_srq_number,
		.wr_set_inline_data = set_inline,
		.wr_set_inline_data_list = set_inline_list,
		.wr_set_sge = set_sge,
		.wr_set_sge_list = set_sges,
		.wr_start = start,
		.wr_complete = complete,
		.wr_abort = abort_all,
	};
	qp->newer.wr_flush = flush;
	return 0;
}

void builder_free(struct qp *qp)
{
	if (!qp->builder)
		return;
	pthread_mutex_destroy(&qp->builder->mutex);
	free(qp->builder->staged);
	free(qp->builder);
}

struct ibv_qp_ex *builder_of(struct ibv_qp *ibv_qp)
{
	struct qp *qp = qp_of(ibv_qp);

	return qp->builder ? &qp->extended
			   : fail_null(EOPNOTSUPP, "the QP was created without send_ops_flags");
}
