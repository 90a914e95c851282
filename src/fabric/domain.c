#include "fabric/domain.h"

#include "fabric/av.h"
#include "fabric/completion/counter.h"
#include "fabric/completion/cq.h"
#include "fabric/info.h"
#include "fabric/progress_thread.h"
#include "fabric/region.h"
#include "fabric/transfer/transfer.h"

static void domain_free(struct domain *domain)
{
	pool_empty(&domain->operations);
	pool_empty(&domain->bounces);
	biased_lock_destroy(&domain->lock);
	free(domain);
}

static int domain_close(struct fid *fid)
{
	struct domain *domain = container_of(fid, struct domain, fid.fid);

	if (domain->children > 0)
		return logged(fail(FI_EBUSY, "the domain has %u open objects", domain->children));
	domain_thread_stop(domain);
	domain->fabric->children--;
	domain_free(domain);
	return 0;
}

/* Every control call is synchronous, so an event queue never hears from the domain. */
static int domain_bind(UNUSED struct fid *fid, struct fid *bound, uint64_t flags)
{
	return bound->fclass == FI_CLASS_EQ && flags == 0 ? 0 : -FI_ENOSYS;
}

static struct fi_ops fid_ops = FID_OPS(domain_close, domain_bind, UNSUPPORTED);
static struct fi_ops_domain domain_ops = {
	.size = sizeof(domain_ops),
	.av_open = av_open,
	.cq_open = cq_open,
	.endpoint = endpoint_open,
	.scalable_ep = UNSUPPORTED,
	.cntr_open = counter_open,
	.poll_open = UNSUPPORTED,
	.stx_ctx = UNSUPPORTED,
	.srx_ctx = UNSUPPORTED,
	.query_atomic = atomic_query,
	.query_collective = UNSUPPORTED,
};

int domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **out,
		void *context)
{
	int ret = info_check(info);

	if (ret)
		return logged(ret);

	struct domain *domain = calloc(1, sizeof(*domain));

	if (!domain)
		return -FI_ENOMEM;
	domain->fid = (struct fid_domain){ { FI_CLASS_DOMAIN, context, &fid_ops },
					   &domain_ops,
					   &region_ops };
	domain->fabric = container_of(fabric, struct fabric, fid);
	domain->virtual_addresses = info->domain_attr->mr_mode & (FI_MR_VIRT_ADDR | MR_MODE_BASIC);
	domain->av_type = info->domain_attr->av_type ? info->domain_attr->av_type : FI_AV_TABLE;
	biased_lock_init(&domain->lock);
	if (info->domain_attr->data_progress == FI_PROGRESS_AUTO)
		ret = domain_thread_start(domain);
	if (ret) {
		domain_free(domain);
		return logged(ret);
	}
	domain->fabric->children++;
	*out = &domain->fid;
	return 0;
}
