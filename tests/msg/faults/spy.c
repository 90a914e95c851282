#include "faults/spy.h"

#include "rig/rig.h"

#include <dlfcn.h>

struct spy spy;

static _Atomic bool is_on;
static struct adv_verbs real;
static struct ibv_mr *open_regions[256];
static int (*real_post_send)(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad);

static void stop(void)
{
	is_on = false;
	spy = (struct spy){ 0 };
}

void spy_start(void)
{
	const char *tune = getenv("ADVERB_TUNE");
	char without_threads[256];

	spy.calls = 0;
	spy.failed_verb = NULL;
	if (is_on)
		return;
	snprintf(without_threads, sizeof(without_threads), "%s,progress=off", tune ? tune : "");
	set_variable("ADVERB_TUNE", without_threads + (tune ? 0 : 1));
	at_test_end(stop);
	is_on = true;
}

void spy_start_on_verbs(void)
{
	skip_unless(on_verbs(), "it tests the use of a verbs device");
	spy_start();
}

struct ibv_qp_attr spy_query(struct ibv_qp *qp)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	assert_int_equal(real.query_qp(qp, &attr, ~0, &init), 0);
	return attr;
}

void spy_break(struct ibv_qp *qp)
{
	struct ibv_qp_attr error = { .qp_state = IBV_QPS_ERR };

	assert_int_equal(real.modify_qp(qp, &error, IBV_QP_STATE), 0);
}

static bool fails(const char *verb)
{
	if (!is_on || ++spy.calls != spy.faults.failing_call)
		return false;
	spy.failed_verb = verb;
	errno = ENOMEM;
	return true;
}

static void *count_new(void *object)
{
	if (is_on && object)
		spy.live_objects++;
	return object;
}

static int count_gone(int result)
{
	require(result == 0, "an object was destroyed while in use: %s", strerror(result));
	if (is_on)
		spy.live_objects--;
	return 0;
}

#define CREATE(verb, ...) (fails(#verb) ? NULL : count_new(real.verb(__VA_ARGS__)))
#define CALL(verb, ...) (fails(#verb) ? ENOMEM : real.verb(__VA_ARGS__))

static struct ibv_device **get_device_list(int *count)
{
	struct ibv_device **list = fails("get_device_list") ? NULL : real.get_device_list(count);

	if (!list || !spy.faults.no_device)
		return list;
	list[0] = NULL;
	if (count)
		*count = 0;
	return list;
}

static void look_at(struct ibv_qp *qp, const struct ibv_send_wr *wr)
{
	const uint32_t length = wr->num_sge ? wr->sg_list->length : 0;
	const uint32_t longest = wr->opcode != IBV_WR_SEND && spy.faults.longest_rdma
					 ? spy.faults.longest_rdma
					 : spy.faults.longest_work;

	if (wr->opcode != IBV_WR_SEND)
		spy.rdma_bytes += length;
	else if (spy.faults.on_send && length)
		spy.faults.on_send(pointer_from(wr->sg_list->addr), length);
	if (longest && length > longest)
		spy_break(qp);
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *first, struct ibv_send_wr **bad)
{
	for (struct ibv_send_wr *wr = first; wr; wr = wr->next)
		look_at(qp, wr);
	return real_post_send(qp, first, bad);
}

static int query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr)
{
	const int ret = CALL(query_port, context, port, attr);

	if (spy.faults.port_down)
		attr->state = IBV_PORT_DOWN;
	return ret;
}

/* The inline ibv_query_port() goes through the context instead. */
static int query_port_sized(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr,
			    size_t size)
{
	assert_int_equal(size, sizeof(*attr));
	return query_port(context, port, attr);
}

static struct ibv_context *open_device(struct ibv_device *device)
{
	struct ibv_context *context = CREATE(open_device, device);

	if (context && is_on) {
		real_post_send = context->ops.post_send;
		context->ops.post_send = post_send;
		verbs_get_ctx(context)->query_port = query_port_sized;
		spy.latest_context = context;
	}
	return context;
}

static int close_device(struct ibv_context *context)
{
	return count_gone(real.close_device(context));
}

static int query_device(struct ibv_context *context, struct ibv_device_attr *attr)
{
	const int ret = CALL(query_device, context, attr);

	if (spy.faults.no_xrc)
		attr->device_cap_flags &= ~(unsigned)IBV_DEVICE_XRC;
	return ret;
}

static int query_gid_ex(struct ibv_context *context, uint32_t port, uint32_t index,
			struct ibv_gid_entry *entry, uint32_t flags)
{
	const int ret = real.query_gid_ex(context, port, index, entry, flags);

	/* Most of the table is empty, and one such entry is like another. */
	return ret == 0 && fails("query_gid_ex") ? ENOMEM : ret;
}

static struct ibv_pd *alloc_pd(struct ibv_context *context)
{
	return CREATE(alloc_pd, context);
}

static int dealloc_pd(struct ibv_pd *pd)
{
	return count_gone(real.dealloc_pd(pd));
}

static struct ibv_mr *reg_mr_iova2(struct ibv_pd *pd, void *address, size_t length, uint64_t iova,
				   unsigned access)
{
	if (spy.faults.no_locked_memory) {
		errno = ENOMEM;
		return NULL;
	}
	if (address && (address == spy.faults.unpinnable ||
			(address == spy.faults.read_only && access & IBV_ACCESS_LOCAL_WRITE))) {
		errno = EFAULT;
		return NULL;
	}

	struct ibv_mr *mr =
		fails("reg_mr") ? NULL : real.reg_mr_iova2(pd, address, length, iova, access);

	if (mr && is_on) {
		if (access & (IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE)) {
			require(spy.remote_keys < ARRAY_SIZE(open_regions), "keys are piling up");
			open_regions[spy.remote_keys++] = mr;
		}
		spy.all_access |= access;
	}
	return mr;
}

static int dereg_mr(struct ibv_mr *mr)
{
	for (size_t i = 0; is_on && i < spy.remote_keys; i++)
		if (open_regions[i] == mr)
			open_regions[i] = open_regions[--spy.remote_keys];
	return real.dereg_mr(mr);
}

EXPORT struct ibv_mr *adv_device_alloc_mr(struct ibv_pd *pd, size_t length, unsigned access)
{
	__typeof__(&adv_device_alloc_mr) next = dlsym(RTLD_NEXT, "adv_device_alloc_mr");

	return fails("alloc_mr") ? NULL : next(pd, length, access);
}

static struct ibv_comp_channel *create_comp_channel(struct ibv_context *context)
{
	return CREATE(create_comp_channel, context);
}

static int destroy_comp_channel(struct ibv_comp_channel *channel)
{
	return count_gone(real.destroy_comp_channel(channel));
}

static struct ibv_cq *create_cq(struct ibv_context *context, int size, void *cq_context,
				struct ibv_comp_channel *channel, int vector)
{
	struct ibv_cq *cq = CREATE(create_cq, context, size, cq_context, channel, vector);

	if (cq && spy.faults.short_cq)
		cq->cqe = size / 2;
	return cq;
}

static int resize_cq(struct ibv_cq *cq, int size)
{
	return spy.faults.fixed_cq ? ENOMEM : CALL(resize_cq, cq, size);
}

static int destroy_cq(struct ibv_cq *cq)
{
	return count_gone(real.destroy_cq(cq));
}

static struct ibv_srq *create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *attr)
{
	return CREATE(create_srq, pd, attr);
}

static int destroy_srq(struct ibv_srq *srq)
{
	return count_gone(real.destroy_srq(srq));
}

static struct ibv_qp *create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	const uint32_t asked = attr->cap.max_send_wr;
	struct ibv_qp *qp = CREATE(create_qp, pd, attr);

	if (!qp || !is_on)
		return qp;
	require(spy.qp_count < SPY_QPS_MAX, "QPs are piling up");
	spy.qps[spy.qp_count++] = qp;
	if (spy.faults.short_send_queue)
		attr->cap.max_send_wr = asked / 2;
	return qp;
}

/* Only the way up can fail: the library relies on the error state to stop a transfer. */
static int modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	if (attr->qp_state == IBV_QPS_ERR || attr->qp_state == IBV_QPS_RESET)
		return real.modify_qp(qp, attr, mask);
	return CALL(modify_qp, qp, attr, mask);
}

static int destroy_qp(struct ibv_qp *qp)
{
	size_t kept = 0;

	for (size_t i = 0; i < spy.qp_count; i++) {
		if (spy.qps[i] != qp)
			spy.qps[kept++] = spy.qps[i];
	}
	if (is_on)
		spy.qp_count = kept;
	return count_gone(real.destroy_qp(qp));
}

EXPORT const struct adv_verbs *adv_device_verbs(void)
{
	static struct adv_verbs wrapped;

	if (wrapped.open_device)
		return &wrapped;

	__typeof__(&adv_device_verbs) next = dlsym(RTLD_NEXT, "adv_device_verbs");

	wrapped = real = *next();
	wrapped.get_device_list = get_device_list;
	wrapped.open_device = open_device;
	wrapped.close_device = close_device;
	wrapped.query_device = query_device;
	wrapped.query_port = query_port;
	wrapped.query_gid_ex = query_gid_ex;
	wrapped.alloc_pd = alloc_pd;
	wrapped.dealloc_pd = dealloc_pd;
	wrapped.reg_mr_iova2 = reg_mr_iova2;
	wrapped.dereg_mr = dereg_mr;
	wrapped.create_comp_channel = create_comp_channel;
	wrapped.destroy_comp_channel = destroy_comp_channel;
	wrapped.create_cq = create_cq;
	wrapped.resize_cq = resize_cq;
	wrapped.destroy_cq = destroy_cq;
	wrapped.create_srq = create_srq;
	wrapped.destroy_srq = destroy_srq;
	wrapped.create_qp = create_qp;
	wrapped.modify_qp = modify_qp;
	wrapped.destroy_qp = destroy_qp;
	return &wrapped;
}
