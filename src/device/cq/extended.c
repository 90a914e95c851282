#include "device/cq/extended.h"

#include "diagnose/finding.h"
#include "diagnose/outcome.h"

enum {
	STAMPS =
		IBV_WC_EX_WITH_COMPLETION_TIMESTAMP | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK,
	FIELDS = IBV_WC_STANDARD_FLAGS | STAMPS,
};

static struct cq *cq_of_extended(struct ibv_cq_ex *extended)
{
	return container_of(extended, struct cq, extended);
}

static const struct ibv_wc *current(struct ibv_cq_ex *extended)
{
	return &cq_of_extended(extended)->reader.current;
}

static int next_poll(struct ibv_cq_ex *extended)
{
	struct cq *cq = cq_of_extended(extended);
	int count = ibv_poll_cq(&cq->ibv, 1, &cq->reader.current);

	if (count <= 0)
		return count == 0 ? ENOENT : -count;
	extended->wr_id = cq->reader.current.wr_id;
	extended->status = cq->reader.current.status;
	return 0;
}

static void end_poll(struct ibv_cq_ex *extended)
{
	pthread_mutex_unlock(&cq_of_extended(extended)->reader.mutex);
}

static int start_poll(struct ibv_cq_ex *extended, struct ibv_poll_cq_attr *attr)
{
	if (attr && attr->comp_mask)
		return outcome_status(CALL_ibv_poll_cq,
				      -fail(EINVAL, "unknown attributes %#x", attr->comp_mask),
				      "CQ %p", (void *)extended);
	pthread_mutex_lock(&cq_of_extended(extended)->reader.mutex);

	int ret = next_poll(extended);

	if (ret)
		end_poll(extended);
	return ret;
}

static void check_field(struct ibv_cq_ex *extended, uint64_t flag, const char *name)
{
	if (instrument_is_on(INSTRUMENT_CHECK) && flag &&
	    !(cq_of_extended(extended)->reader.fields & flag))
		finding(FINDING_WC_FLAGS,
			"CQ %p: a completion's %s is read, which its wc_flags did not ask for",
			(void *)extended, name);
}

#define READER(type, field, flag) \
	static type read_##field(struct ibv_cq_ex *extended) \
	{ \
		check_field(extended, flag, #field); \
		return current(extended)->field; \
	}

READER(enum ibv_wc_opcode, opcode, 0)
READER(uint32_t, vendor_err, 0)
READER(uint32_t, byte_len, IBV_WC_EX_WITH_BYTE_LEN)
READER(__be32, imm_data, IBV_WC_EX_WITH_IMM)
READER(uint32_t, qp_num, IBV_WC_EX_WITH_QP_NUM)
READER(uint32_t, src_qp, IBV_WC_EX_WITH_SRC_QP)
READER(unsigned, wc_flags, 0)
READER(uint32_t, slid, IBV_WC_EX_WITH_SLID)
READER(uint8_t, sl, IBV_WC_EX_WITH_SL)
READER(uint8_t, dlid_path_bits, IBV_WC_EX_WITH_DLID_PATH_BITS)

static uint64_t read_stamp(struct ibv_cq_ex *extended)
{
	check_field(extended, STAMPS, "timestamp");
	return (uint64_t)cq_of_extended(extended)->last_stamp;
}

static uint64_t read_wall_clock(struct ibv_cq_ex *extended)
{
	return read_stamp(extended) + (uint64_t)(clock_read(CLOCK_REALTIME) - clock_now());
}

struct ibv_cq_ex *cq_create_extended(struct ibv_context *context, struct ibv_cq_init_attr_ex *init)
{
	struct ibv_pd *domain =
		init->comp_mask & IBV_CQ_INIT_ATTR_MASK_PD ? init->parent_domain : NULL;

	if (init->comp_mask & ~(uint32_t)(IBV_CQ_INIT_ATTR_MASK_FLAGS | IBV_CQ_INIT_ATTR_MASK_PD) ||
	    (init->comp_mask & IBV_CQ_INIT_ATTR_MASK_FLAGS &&
	     init->flags & ~(uint32_t)IBV_CREATE_CQ_ATTR_SINGLE_THREADED))
		return fail_null(EOPNOTSUPP,
				 "a CQ cannot ignore overruns, and has no further attributes");
	if (init->comp_mask & IBV_CQ_INIT_ATTR_MASK_PD &&
	    (!domain || domain->context != context || !pd_of(domain)->parent.pd))
		return fail_null(EINVAL,
				 "a CQ's parent_domain must be a parent domain of its context");
	if (init->wc_flags & ~(uint64_t)FIELDS)
		return fail_null(EOPNOTSUPP, "completions do not have the fields %#llx",
				 (unsigned long long)(init->wc_flags & ~(uint64_t)FIELDS));

	struct cq *cq = cq_make(context, (int)min_u32(init->cqe, INT32_MAX), init->cq_context,
				init->channel, (int)min_u32(init->comp_vector, INT32_MAX));

	if (!cq)
		return NULL;

	struct ibv_cq_ex *extended = &cq->extended;

	if (domain && context_enter(cq->context)) {
		cq->domain = pd_of(domain);
		cq->domain->users++;
		context_leave(cq->context);
	}
	cq->reader.fields = init->wc_flags;
	cq->stamped = init->wc_flags & STAMPS;
	extended->start_poll = start_poll;
	extended->next_poll = next_poll;
	extended->end_poll = end_poll;
	extended->read_opcode = read_opcode;
	extended->read_vendor_err = read_vendor_err;
	extended->read_byte_len = read_byte_len;
	extended->read_imm_data = read_imm_data;
	extended->read_qp_num = read_qp_num;
	extended->read_src_qp = read_src_qp;
	extended->read_wc_flags = read_wc_flags;
	extended->read_slid = read_slid;
	extended->read_sl = read_sl;
	extended->read_dlid_path_bits = read_dlid_path_bits;
	extended->read_completion_ts = read_stamp;
	extended->read_completion_wallclock_ns = read_wall_clock;
	return extended;
}
