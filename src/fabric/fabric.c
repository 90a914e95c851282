#include "fabric/fabric.h"

#include "fabric/completion/counter.h"
#include "fabric/completion/cq.h"
#include "fabric/completion/eq.h"
#include "fabric/domain.h"

#include <stdlib.h>

static int try_wait_on(struct fid *fid)
{
	switch (fid->fclass) {
	case FI_CLASS_CQ:
		return cq_try_wait(container_of(fid, struct cq, fid.fid));
	case FI_CLASS_CNTR:
		return counter_try_wait(container_of(fid, struct counter, fid.fid));
	case FI_CLASS_EQ:
		return eq_try_wait(fid);
	default:
		return logged(fail(FI_EINVAL, "only queues and counters can be waited on"));
	}
}

static int try_wait(UNUSED struct fid_fabric *fabric, struct fid **fids, int count)
{
	int ret = 0;

	for (int i = 0; i < count && ret == 0; i++)
		ret = try_wait_on(fids[i]);
	return ret;
}

static int fabric_close(struct fid *fid)
{
	struct fabric *fabric = container_of(fid, struct fabric, fid.fid);

	if (fabric->children > 0)
		return logged(fail(FI_EBUSY, "the fabric has open domains or event queues"));
	free(fabric);
	return 0;
}

static struct fi_ops fid_ops = FID_OPS(fabric_close, UNSUPPORTED, UNSUPPORTED);
static struct fi_ops_fabric fabric_ops = {
	.size = sizeof(fabric_ops),
	.domain = domain_open,
	.passive_ep = UNSUPPORTED,
	.eq_open = eq_open,
	.wait_open = UNSUPPORTED,
	.trywait = try_wait,
};

int fabric_open(UNUSED struct fi_fabric_attr *attr, struct fid_fabric **out, void *context)
{
	struct fabric *fabric = calloc(1, sizeof(*fabric));

	if (!fabric)
		return -FI_ENOMEM;
	fabric->fid = (struct fid_fabric){ { FI_CLASS_FABRIC, context, &fid_ops }, &fabric_ops, 0 };
	*out = &fabric->fid;
	return 0;
}
