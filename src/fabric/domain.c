#include "fabric/domain.h"

#include "fabric/av.h"
#include "fabric/completion/counter.h"
#include "fabric/completion/cq.h"
#include "fabric/info.h"
#include "fabric/progress.h"
#include "fabric/region.h"
#include "fabric/transfer/transfer.h"
#include "util/clock.h"
#include "util/thread.h"

#define PROGRESS_PERIOD (5 * MILLISECOND)

/*
 * The library's own thread moves the data. This one does the provider's share for a program that
 * has stopped polling: it answers peers' questions, posts multi-receives again, and counts.
 */
static void *progress_thread(void *argument)
{
	struct domain *domain = argument;

	for (;;) {
		const struct timespec next = clock_timespec(clock_after(PROGRESS_PERIOD));

		if (sem_clockwait(&domain->closing, CLOCK_MONOTONIC, &next) == 0)
			return NULL;

		DOMAIN_LOCK(domain);

		list_for_each(struct endpoint, ep, &domain->endpoints, in_domain)
			endpoint_drain(ep);
	}
}

static void domain_free(struct domain *domain)
{
	pool_empty(&domain->operations);
	pool_empty(&domain->bounces);
	sem_destroy(&domain->closing);
	biased_lock_destroy(&domain->lock);
	free(domain);
}

static int domain_close(struct fid *fid)
{
	struct domain *domain = container_of(fid, struct domain, fid.fid);

	if (domain->children > 0)
		return logged(fail(FI_EBUSY, "the domain has %u open objects", domain->children));
	if (domain->has_thread) {
		sem_post(&domain->closing);
		pthread_join(domain->thread, NULL);
	}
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
	domain->has_thread = info->domain_attr->data_progress == FI_PROGRESS_AUTO;
	biased_lock_init(&domain->lock);
	sem_init(&domain->closing, 0, 0);
	if (domain->has_thread)
		ret = thread_start(&domain->thread, "adverb-fabric", progress_thread, domain);
	if (ret) {
		domain_free(domain);
		return logged(fail(ret, "cannot start the thread for FI_PROGRESS_AUTO: %m"));
	}
	domain->fabric->children++;
	*out = &domain->fid;
	return 0;
}
