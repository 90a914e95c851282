#include "fabric/region.h"

#include "fabric/endpoint.h"
#include "fabric/progress_thread.h"
#include "util/random.h"

#include <endian.h>
#include <search.h>

struct region {
	struct fid_mr fid;
	struct domain *domain;
	struct iovec memory;
	uint32_t access; /* ADV_REMOTE_* */
	struct list registrations;
};

struct registration {
	struct list_node in_region, in_endpoint;
	struct region *region;
	struct endpoint *ep;
	struct adv_mem *mem;
};

static int compare_keys(const void *left, const void *right)
{
	const struct region *a = left, *b = right;

	return (a->fid.key > b->fid.key) - (a->fid.key < b->fid.key);
}

static void registration_free(struct registration *registration)
{
	list_remove(&registration->region->registrations, &registration->in_region);
	list_remove(&registration->ep->registrations, &registration->in_endpoint);
	free(registration);
}

static int register_on(struct region *region, struct endpoint *ep, struct adv_mem **mem)
{
	list_for_each(struct registration, each, &region->registrations, in_region) {
		if (each->ep == ep) {
			*mem = each->mem;
			return 0;
		}
	}

	struct registration *registration = malloc(sizeof(*registration));

	if (!registration)
		return fail(FI_ENOMEM, "no memory to register a region");

	int ret = (int)from_library(adv_mem_register(ep->adv, region->memory.iov_base,
						     region->memory.iov_len, region->access, mem));

	if (ret) {
		free(registration);
		return ret;
	}
	*registration = (struct registration){ .region = region, .ep = ep, .mem = *mem };
	list_append(&region->registrations, &registration->in_region);
	list_append(&ep->registrations, &registration->in_endpoint);
	return 0;
}

int region_grant(struct endpoint *ep, uint64_t key, struct grant *grant)
{
	struct region **found =
		tfind(&(struct region){ .fid.key = key }, &ep->domain->regions, compare_keys);
	struct adv_mem *mem = NULL;

	if (!found)
		return fail(FI_EACCES, "it has no region with that key");

	struct region *region = *found;

	if (!region->access)
		return fail(FI_EACCES, "its region allows no remote access");

	int ret = register_on(region, ep, &mem);

	if (ret)
		return ret;
	grant->base =
		ep->domain->virtual_addresses ? htole64((uintptr_t)region->memory.iov_base) : 0;
	grant->access = htole64(region->access);
	return (int)from_library(adv_mem_key(mem, &grant->key));
}

void regions_forget_endpoint(struct endpoint *ep)
{
	list_for_each(struct registration, each, &ep->registrations, in_endpoint)
		registration_free(each);
}

static int region_close(struct fid *fid)
{
	struct region *region = container_of(fid, struct region, fid.fid);
	DOMAIN_LOCK(region->domain);

	list_for_each(struct registration, each, &region->registrations, in_region) {
		int ret = (int)from_library(adv_mem_release(each->mem));

		if (ret)
			return logged(ret);
		registration_free(each);
	}
	tdelete(region, &region->domain->regions, compare_keys);
	region->domain->children--;
	free(region);
	return 0;
}

/* A region works from the start, on every endpoint, so binding and enabling change nothing. */
static int region_bind(UNUSED struct fid *fid, struct fid *bound, UNUSED uint64_t flags)
{
	return bound->fclass == FI_CLASS_EP ? 0 : -FI_ENOSYS;
}

static int region_control(UNUSED struct fid *fid, int command, UNUSED void *argument)
{
	return command == FI_ENABLE ? 0 : -FI_ENOSYS;
}

static struct fi_ops fid_ops = FID_OPS(region_close, region_bind, region_control);

static int choose_key(struct region *region)
{
	struct region **listed;

	do {
		region->fid.key = random_u64() >> 1; /* never FI_KEY_NOTAVAIL */
		listed = tsearch(region, &region->domain->regions, compare_keys);
	} while (listed && *listed != region);
	return listed ? 0 : fail(FI_ENOMEM, "no memory to list a region");
}

static int region_open(struct fid *domain, const void *buf, size_t len, uint64_t access,
		       uint64_t offset, UNUSED uint64_t requested_key, uint64_t flags,
		       struct fid_mr **out, void *context)
{
	if (flags)
		return -FI_EBADFLAGS;
	if (offset || (!buf && len > 0))
		return logged(fail(FI_EINVAL, "a region needs an address, and an offset of 0"));

	struct region *region = malloc(sizeof(*region));

	if (!region)
		return -FI_ENOMEM;
	*region = (struct region){
		.fid = { .fid = { FI_CLASS_MR, context, &fid_ops }, .mem_desc = region },
		.domain = container_of(domain, struct domain, fid.fid),
		.memory = { (void *)buf, len },
		.access = (access & FI_REMOTE_READ ? ADV_REMOTE_READ : 0) |
			  (access & FI_REMOTE_WRITE ? ADV_REMOTE_WRITE | ADV_REMOTE_ATOMIC : 0),
	};

	DOMAIN_LOCK(region->domain);

	/* Peers will ask what the key stands for, perhaps while the program computes. */
	int ret = region->access ? domain_thread_start(region->domain) : 0;

	if (ret || (ret = choose_key(region))) {
		free(region);
		return logged(ret);
	}
	region->domain->children++;
	*out = &region->fid;
	return 0;
}

static int region_open_vector(struct fid *domain, const struct iovec *iov, size_t count,
			      uint64_t access, uint64_t offset, uint64_t requested_key,
			      uint64_t flags, struct fid_mr **out, void *context)
{
	if (flags) /* one of them gives `iov` another meaning */
		return -FI_EBADFLAGS;
	if (count != 1)
		return logged(fail(FI_EINVAL, "a region is one piece of memory, not %zu", count));
	return region_open(domain, iov->iov_base, iov->iov_len, access, offset, requested_key, 0,
			   out, context);
}

static int region_open_attr(struct fid *domain, const struct fi_mr_attr *attr, uint64_t flags,
			    struct fid_mr **out)
{
	return region_open_vector(domain, attr->mr_iov, attr->iov_count, attr->access, attr->offset,
				  attr->requested_key, flags, out, attr->context);
}

struct fi_ops_mr region_ops = {
	.size = sizeof(region_ops),
	.reg = region_open,
	.regv = region_open_vector,
	.regattr = region_open_attr,
};
