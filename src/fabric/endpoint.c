#include "fabric/endpoint.h"

#include "fabric/av.h"
#include "fabric/completion/counter.h"
#include "fabric/completion/cq.h"
#include "fabric/info.h"
#include "fabric/region.h"
#include "fabric/transfer/control.h"
#include "fabric/transfer/transfer.h"

#include <rdma/fi_cm.h>
#include <rdma/fi_collective.h>
#include <string.h>

/* How long closing waits for completed sends to arrive. */
#define LINGER (30 * ADV_SEC)

enum { USUAL_MIN_MULTI_RECV = 64 };

static const uint64_t counted_by[DIRECTIONS] = {
	[SENDING] = FI_SEND, [RECEIVING] = FI_RECV, [READING] = FI_READ, [WRITING] = FI_WRITE
};

static struct endpoint *endpoint_of_fid(struct fid *fid)
{
	return container_of(fid, struct endpoint, fid.fid);
}

/* Put off until the name is needed, since fi_setname() may change the address. */
static int listen_once(struct endpoint *ep)
{
	const struct adv_ep_opts opts = { .size = sizeof(opts),
					  .max_ops = OPERATIONS_MAX,
					  .max_peers = PEERS_MAX };
	char address[ADV_ADDR_MAX];
	struct name name;

	if (ep->adv)
		return 0;

	int ret = ep->name.kind == NAME_NONE ? name_resolve(NULL, NULL, true, 0, &ep->name) : 0;

	if (ret == 0)
		ret = name_address(&ep->name, address);
	if (ret == 0)
		ret = (int)from_library(adv_open(address, &opts, &ep->adv));
	if (ret)
		return ret;
	ret = name_of_endpoint(ep->adv, &name);
	if (ret == 0)
		ret = control_serve(ep);
	if (ret) {
		adv_close(ep->adv, 0);
		ep->adv = NULL;
		return ret;
	}
	ep->name = name;
	return 0;
}

/* The same queue or counter may come more than once. Returns how many there are. */
static size_t list_waiters(struct endpoint *ep, struct waiter *waiters[2 + DIRECTIONS])
{
	size_t count = 0;

	if (ep->tx.cq)
		waiters[count++] = &ep->tx.cq->waiter;
	if (ep->rx.cq)
		waiters[count++] = &ep->rx.cq->waiter;
	for (int i = 0; i < DIRECTIONS; i++) {
		if (ep->counters[i])
			waiters[count++] = &ep->counters[i]->waiter;
	}
	return count;
}

static void detach(struct endpoint *ep)
{
	struct waiter *waiters[2 + DIRECTIONS];

	for (size_t i = list_waiters(ep, waiters); i > 0; i--)
		waiter_detach(waiters[i - 1], ep);
	peers_free(&ep->peers);
	ep->peers = (struct peers){ 0 };
}

static int enable(struct endpoint *ep)
{
	struct waiter *waiters[2 + DIRECTIONS];
	const size_t count = list_waiters(ep, waiters);

	if (ep->enabled)
		return 0;
	if (!ep->av)
		return fail(FI_ENOAV, "the endpoint has no address vector");
	if (count == 0)
		return fail(FI_ENOCQ, "the endpoint has no completion queue or counter");

	int ret = listen_once(ep);

	for (size_t i = 0; i < count && ret == 0; i++)
		ret = waiter_attach(waiters[i], ep);
	for (fi_addr_t addr = 0; addr < ep->av->count && ret == 0; addr++) {
		if (ep->av->names[addr].kind != NAME_NONE)
			ret = peer_add(ep, addr);
	}
	if (ret) {
		detach(ep);
		return ret;
	}
	list_append(&ep->domain->endpoints, &ep->in_domain);
	ep->enabled = true;
	return 0;
}

static int bind_av(struct endpoint *ep, struct av *av)
{
	if (ep->av || av->domain != ep->domain)
		return fail(FI_EINVAL, "an endpoint takes one address vector, of its own domain");
	ep->av = av;
	av->bindings++;
	return 0;
}

static int bind_cq(struct endpoint *ep, struct cq *cq, uint64_t flags)
{
	struct side *const sides[] = { flags & FI_TRANSMIT ? &ep->tx : NULL,
				       flags & FI_RECV ? &ep->rx : NULL };

	if (flags & ~(FI_TRANSMIT | FI_RECV | FI_SELECTIVE_COMPLETION) || (!sides[0] && !sides[1]))
		return fail(FI_EBADFLAGS, "a completion queue is for FI_TRANSMIT, FI_RECV or both");
	if (cq->waiter.domain != ep->domain || (sides[0] && ep->tx.cq) || (sides[1] && ep->rx.cq))
		return fail(FI_EINVAL, "each side takes one completion queue, of its own domain");
	for (size_t i = 0; i < ARRAY_SIZE(sides); i++) {
		if (sides[i]) {
			sides[i]->cq = cq;
			sides[i]->always = flags & FI_SELECTIVE_COMPLETION ? 0 : FI_COMPLETION;
			cq->waiter.bindings++;
		}
	}
	return 0;
}

static int bind_counter(struct endpoint *ep, struct counter *counter, uint64_t flags)
{
	if (flags & ~(FI_SEND | FI_RECV | FI_READ | FI_WRITE))
		return fail(FI_EBADFLAGS, "a counter counts only this endpoint's own operations");
	for (int i = 0; i < DIRECTIONS; i++) {
		if (counter->waiter.domain != ep->domain ||
		    (flags & counted_by[i] && ep->counters[i]))
			return fail(FI_EINVAL, "each kind of operation takes one counter, of the "
					       "endpoint's domain");
	}
	for (int i = 0; i < DIRECTIONS; i++) {
		if (flags & counted_by[i]) {
			ep->counters[i] = counter;
			counter->waiter.bindings++;
		}
	}
	return 0;
}

static int endpoint_bind(struct fid *fid, struct fid *bound, uint64_t flags)
{
	struct endpoint *ep = endpoint_of_fid(fid);
	DOMAIN_LOCK(ep->domain);

	if (ep->enabled)
		return logged(fail(FI_EOPBADSTATE, "the endpoint is enabled already"));
	switch (bound->fclass) {
	case FI_CLASS_AV:
		return logged(bind_av(ep, container_of(bound, struct av, fid.fid)));
	case FI_CLASS_CQ:
		return logged(bind_cq(ep, container_of(bound, struct cq, fid.fid), flags));
	case FI_CLASS_CNTR:
		return logged(
			bind_counter(ep, container_of(bound, struct counter, fid.fid), flags));
	case FI_CLASS_EQ: /* which has nothing to hear from a connectionless endpoint */
		return 0;
	default:
		return logged(
			fail(FI_EINVAL, "that kind of object cannot be bound to an endpoint"));
	}
}

static int access_op_flags(struct endpoint *ep, bool sets, uint64_t *flags)
{
	const uint64_t which = *flags & (FI_TRANSMIT | FI_RECV), given = *flags & ~which;
	struct side *side = which == FI_RECV ? &ep->rx : &ep->tx;

	if (which != FI_TRANSMIT && which != FI_RECV)
		return fail(FI_EINVAL, "name either FI_TRANSMIT or FI_RECV");
	if (!sets)
		*flags = side->op_flags;
	else if (given & ~(which == FI_RECV ? RX_OP_FLAGS : TX_OP_FLAGS))
		return fail(FI_EBADFLAGS, "those flags cannot be an endpoint's default");
	else
		side->op_flags = given;
	return 0;
}

static int endpoint_control(struct fid *fid, int command, void *argument)
{
	struct endpoint *ep = endpoint_of_fid(fid);
	DOMAIN_LOCK(ep->domain);

	if (command == FI_ENABLE)
		return logged(enable(ep));
	if (command == FI_GETOPSFLAG || command == FI_SETOPSFLAG)
		return logged(access_op_flags(ep, command == FI_SETOPSFLAG, argument));
	return -FI_ENOSYS;
}

static void log_counters(struct adv_ep *adv)
{
	const char *name;
	uint64_t value;

	for (unsigned i = 0; adv_counter(adv, i, &name, &value) == 0; i++) {
		if (value)
			FI_INFO(&provider, FI_LOG_EP_CTRL, "counter %s %llu\n", name,
				(unsigned long long)value);
	}
}

static void unbind(struct endpoint *ep)
{
	struct waiter *waiters[2 + DIRECTIONS];
	DOMAIN_LOCK(ep->domain);

	if (ep->enabled)
		list_remove(&ep->domain->endpoints, &ep->in_domain);
	detach(ep);
	regions_forget_endpoint(ep);
	for (size_t i = list_waiters(ep, waiters); i > 0; i--)
		waiters[i - 1]->bindings--;
	if (ep->av)
		ep->av->bindings--;
}

static int endpoint_close(struct fid *fid)
{
	struct endpoint *ep = endpoint_of_fid(fid);

	unbind(ep);
	if (ep->adv) { /* without the lock: this may wait for another endpoint of the domain */
		log_counters(ep->adv);
		logged((int)from_library(adv_close(ep->adv, LINGER)));
	}

	DOMAIN_LOCK(ep->domain);

	operations_free(ep->domain, &ep->pending);
	operations_free(ep->domain, &ep->behind);
	key_cache_free(&ep->keys);
	ep->domain->children--;
	free(ep);
	return 0;
}

static int get_option(struct fid *fid, int level, int name, void *value, size_t *length)
{
	struct endpoint *ep = endpoint_of_fid(fid);
	const size_t room = *length;

	if (level != FI_OPT_ENDPOINT || name != FI_OPT_MIN_MULTI_RECV)
		return -FI_ENOPROTOOPT;
	*length = sizeof(ep->min_multi_recv);
	if (room < *length)
		return -FI_ETOOSMALL;
	memcpy(value, &ep->min_multi_recv, *length);
	return 0;
}

static int set_option(struct fid *fid, int level, int name, const void *value, size_t length)
{
	struct endpoint *ep = endpoint_of_fid(fid);
	DOMAIN_LOCK(ep->domain);

	if (level != FI_OPT_ENDPOINT || name != FI_OPT_MIN_MULTI_RECV)
		return -FI_ENOPROTOOPT;
	if (length != sizeof(ep->min_multi_recv))
		return logged(fail(FI_EINVAL, "FI_OPT_MIN_MULTI_RECV is a size_t"));
	memcpy(&ep->min_multi_recv, value, length);
	return 0;
}

static int set_name(struct fid *fid, void *name, size_t length)
{
	struct endpoint *ep = endpoint_of_fid(fid);
	DOMAIN_LOCK(ep->domain);

	if (ep->adv)
		return logged(fail(FI_EOPBADSTATE, "the endpoint has a name already"));
	if (length != sizeof(ep->name))
		return logged(fail(FI_EINVAL, "a name has %zu bytes", sizeof(ep->name)));
	memcpy(&ep->name, name, length);
	return logged(listen_once(ep));
}

static int get_name(struct fid *fid, void *name, size_t *length)
{
	struct endpoint *ep = endpoint_of_fid(fid);
	const size_t room = *length;
	DOMAIN_LOCK(ep->domain);
	int ret = listen_once(ep);

	if (ret)
		return logged(ret);
	name_export(&ep->name, name, length);
	return room < *length ? -FI_ETOOSMALL : 0;
}

static ssize_t cancel(struct fid *fid, void *context)
{
	struct endpoint *ep = endpoint_of_fid(fid);
	DOMAIN_LOCK(ep->domain);

	if (context)
		operation_cancel(ep, context);
	return 0;
}

static struct fi_ops fid_ops = FID_OPS(endpoint_close, endpoint_bind, endpoint_control);
static struct fi_ops_ep endpoint_ops = {
	.size = sizeof(endpoint_ops),
	.cancel = cancel,
	.getopt = get_option,
	.setopt = set_option,
	.tx_ctx = UNSUPPORTED,
	.rx_ctx = UNSUPPORTED,
	.rx_size_left = UNSUPPORTED,
	.tx_size_left = UNSUPPORTED,
};
static struct fi_ops_cm cm_ops = {
	.size = sizeof(cm_ops),
	.setname = set_name,
	.getname = get_name,
	.getpeer = UNSUPPORTED,
	.connect = UNSUPPORTED,
	.listen = UNSUPPORTED,
	.accept = UNSUPPORTED,
	.reject = UNSUPPORTED,
	.shutdown = UNSUPPORTED,
	.join = UNSUPPORTED,
};
static struct fi_ops_collective collective_ops = {
	.size = sizeof(collective_ops),
	.barrier = UNSUPPORTED,
	.broadcast = UNSUPPORTED,
	.alltoall = UNSUPPORTED,
	.allreduce = UNSUPPORTED,
	.allgather = UNSUPPORTED,
	.reduce_scatter = UNSUPPORTED,
	.reduce = UNSUPPORTED,
	.scatter = UNSUPPORTED,
	.gather = UNSUPPORTED,
	.msg = UNSUPPORTED,
};

int endpoint_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **out,
		  void *context)
{
	int ret = info_check(info);

	if (ret)
		return logged(ret);

	struct endpoint *ep = malloc(sizeof(*ep));

	if (!ep)
		return -FI_ENOMEM;
	*ep = (struct endpoint){
		.fid = { .fid = { FI_CLASS_EP, context, &fid_ops },
			 .ops = &endpoint_ops,
			 .cm = &cm_ops,
			 .msg = &message_ops,
			 .rma = &rma_ops,
			 .tagged = &tagged_ops,
			 .atomic = &atomic_ops,
			 .collective = &collective_ops },
		.domain = container_of(domain, struct domain, fid),
		.caps = info->caps,
		.tx.op_flags = info->tx_attr->op_flags,
		.rx.op_flags = info->rx_attr->op_flags,
		.min_multi_recv = USUAL_MIN_MULTI_RECV,
	};
	if (info->src_addr)
		memcpy(&ep->name, info->src_addr, sizeof(ep->name));

	DOMAIN_LOCK(ep->domain);

	ep->domain->children++;
	*out = &ep->fid;
	return 0;
}
