#include "fabric/av.h"

#include "fabric/endpoint.h"

#include <stdio.h>
#include <string.h>

static struct av *av_of(struct fid_av *fid)
{
	return container_of(fid, struct av, fid);
}

int av_check_entry(const struct av *av, fi_addr_t addr)
{
	if (addr >= av->count || av->names[addr].kind == NAME_NONE)
		return fail(FI_EINVAL, "the address vector has no entry %llu",
			    (unsigned long long)addr);
	return 0;
}

static void remove_entry(struct av *av, fi_addr_t addr)
{
	list_for_each(struct endpoint, ep, &av->domain->endpoints, in_domain) {
		if (ep->av == av)
			peer_remove(ep, addr);
	}
	av->names[addr].kind = NAME_NONE;
	if (addr < av->first_free)
		av->first_free = addr;
}

static int find_free_entry(struct av *av, fi_addr_t *addr)
{
	while (av->first_free < av->count && av->names[av->first_free].kind != NAME_NONE)
		av->first_free++;
	if (av->first_free == av->capacity) {
		size_t capacity = av->capacity ? 2 * av->capacity : 16;
		struct name *names = reallocarray(av->names, capacity, sizeof(*names));

		if (!names)
			return fail(FI_ENOMEM, "no memory for %zu addresses", capacity);
		av->names = names;
		av->capacity = capacity;
	}
	if (av->first_free == av->count)
		av->count++;
	*addr = av->first_free;
	return 0;
}

static int insert_entry(struct av *av, const struct name *name, fi_addr_t *addr)
{
	char address[ADV_ADDR_MAX];
	int ret = name_address(name, address);

	if (ret == 0)
		ret = find_free_entry(av, addr);
	if (ret)
		return ret;
	av->names[*addr] = *name;
	list_for_each(struct endpoint, ep, &av->domain->endpoints, in_domain) {
		if (ret == 0 && ep->av == av)
			ret = peer_add(ep, *addr);
	}
	if (ret)
		remove_entry(av, *addr);
	return ret;
}

static int av_insert(struct fid_av *fid, const void *addresses, size_t count, fi_addr_t *addrs,
		     uint64_t flags, void *context)
{
	struct av *av = av_of(fid);
	const struct name *names = addresses;
	int *errors = flags & FI_SYNC_ERR ? context : NULL;
	int inserted = 0;

	if (flags & ~(FI_MORE | FI_SYNC_ERR))
		return -FI_EBADFLAGS;
	if (count > 0 && !names)
		return logged(fail(FI_EINVAL, "the addresses to insert are NULL"));

	DOMAIN_LOCK(av->domain);

	for (size_t i = 0; i < count; i++) {
		fi_addr_t addr = FI_ADDR_NOTAVAIL;
		int ret = logged(insert_entry(av, &names[i], &addr));

		inserted += ret == 0;
		if (addrs)
			addrs[i] = ret ? FI_ADDR_NOTAVAIL : addr;
		if (errors)
			errors[i] = -ret;
	}
	return inserted;
}

static int av_insert_service(struct fid_av *fid, const char *node, const char *service,
			     fi_addr_t *addr, uint64_t flags, void *context)
{
	struct name name;
	int ret = name_resolve(node, service, false, 0, &name);

	return ret ? logged(ret) : av_insert(fid, &name, 1, addr, flags, context);
}

static int av_remove(struct fid_av *fid, fi_addr_t *addrs, size_t count, uint64_t flags)
{
	struct av *av = av_of(fid);
	int ret = 0;

	if (flags)
		return -FI_EBADFLAGS;

	DOMAIN_LOCK(av->domain);

	for (size_t i = 0; i < count; i++) {
		if (logged(av_check_entry(av, addrs[i])))
			ret = -FI_EINVAL;
		else
			remove_entry(av, addrs[i]);
	}
	return ret;
}

static int av_lookup(struct fid_av *fid, fi_addr_t addr, void *address, size_t *length)
{
	struct av *av = av_of(fid);
	DOMAIN_LOCK(av->domain);
	int ret = av_check_entry(av, addr);

	if (ret == 0)
		name_export(&av->names[addr], address, length);
	return logged(ret);
}

static const char *av_print(UNUSED struct fid_av *fid, const void *name, char *text, size_t *length)
{
	char address[ADV_ADDR_MAX];
	const char *shown = name_address(name, address) ? "?" : address;

	*length = (size_t)snprintf(text, *length, PROVIDER_NAME "://%s", shown) + 1;
	return text;
}

static int av_close(struct fid *fid)
{
	struct av *av = container_of(fid, struct av, fid.fid);
	DOMAIN_LOCK(av->domain);

	if (av->bindings > 0)
		return logged(fail(FI_EBUSY, "an open endpoint is bound to the address vector"));
	av->domain->children--;
	free(av->names);
	free(av);
	return 0;
}

static struct fi_ops fid_ops = FID_OPS(av_close, UNSUPPORTED, UNSUPPORTED);
static struct fi_ops_av av_ops = {
	.size = sizeof(av_ops),
	.insert = av_insert,
	.insertsvc = av_insert_service,
	.insertsym = UNSUPPORTED,
	.remove = av_remove,
	.lookup = av_lookup,
	.straddr = av_print,
	.av_set = UNSUPPORTED,
};

int av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **out, void *context)
{
	if (!attr || attr->type > FI_AV_TABLE)
		return logged(fail(FI_EINVAL, "an address vector is a map or a table"));
	if (attr->name || attr->rx_ctx_bits || attr->flags & ~FI_SYMMETRIC)
		return logged(fail(FI_ENOSYS, "an address vector cannot be shared or asynchronous, "
					      "or name receive contexts"));

	struct av *av = calloc(1, sizeof(*av));

	if (!av)
		return -FI_ENOMEM;
	av->fid = (struct fid_av){ { FI_CLASS_AV, context, &fid_ops }, &av_ops };
	av->domain = container_of(domain, struct domain, fid);
	if (attr->type == FI_AV_UNSPEC)
		attr->type = av->domain->av_type;

	DOMAIN_LOCK(av->domain);

	av->domain->children++;
	*out = &av->fid;
	return 0;
}
