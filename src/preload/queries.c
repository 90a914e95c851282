/* Questions about the device and its port, answered from the few that the device takes. */
#include "preload/abi.h"

#include <errno.h>
#include <string.h>

/* For the calls that report failure as -1 and errno. */
static int minus_one(int code)
{
	errno = code;
	return -1;
}

EXPORT const char *ibv_get_device_name(struct ibv_device *device)
{
	return device->name;
}

/* The index is the kernel's, which does not know this device. */
EXPORT int ibv_get_device_index(struct ibv_device *device)
{
	(void)device;
	return -1;
}

/* Callers of the function, not the macro, have a structure that ends before port_cap_flags2. */
EXPORT int ibv_query_port(struct ibv_context *context, uint8_t port_num,
			  struct _compat_ibv_port_attr *port_attr)
{
	struct ibv_port_attr whole;
	int ret = adv_device_verbs()->query_port(context, port_num, &whole);

	if (ret == 0)
		memcpy(port_attr, &whole, offsetof(struct ibv_port_attr, port_cap_flags2));
	return ret;
}

/* In units of 100 Mb/s. Width and speed are each one bit, which indexes its table. */
EXPORT int ibv_query_port_speed(struct ibv_context *context, uint32_t port_num,
				uint64_t *port_speed)
{
	static const uint64_t lanes[8] = { 1, 4, 8, 12, 2 };
	static const uint64_t lane_speeds[8] = { 25, 50, 100, 100, 140, 250, 500, 1000 };
	struct ibv_port_attr attr;
	int ret = port_num > UINT8_MAX
			  ? EINVAL
			  : adv_device_verbs()->query_port(context, (uint8_t)port_num, &attr);

	if (ret == 0)
		*port_speed = lanes[__builtin_ctz(attr.active_width)] *
			      lane_speeds[__builtin_ctz(attr.active_speed)];
	return ret;
}

EXPORT int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port_num, uint32_t gid_index,
			     struct ibv_gid_entry *entry, uint32_t flags, size_t entry_size)
{
	if (entry_size < sizeof(*entry))
		return EINVAL;
	memset(entry, 0, entry_size);
	return adv_device_verbs()->query_gid_ex(context, port_num, gid_index, entry, flags);
}

/* The older calls report an empty place in the table as zeroes. */
static int query_gid_or_zeroes(struct ibv_context *context, uint8_t port, uint32_t index,
			       struct ibv_gid_entry *entry)
{
	int ret = adv_device_verbs()->query_gid_ex(context, port, index, entry, 0);

	if (ret == ENODATA)
		*entry = (struct ibv_gid_entry){ 0 };
	else if (ret != 0)
		return minus_one(ret);
	return 0;
}

EXPORT int ibv_query_gid(struct ibv_context *context, uint8_t port_num, int index,
			 union ibv_gid *gid)
{
	struct ibv_gid_entry entry;

	if (query_gid_or_zeroes(context, port_num, (uint32_t)index, &entry) < 0)
		return -1;
	*gid = entry.gid;
	return 0;
}

EXPORT int ibv_query_gid_type(struct ibv_context *context, uint8_t port_num, unsigned index,
			      enum ibv_gid_type_sysfs *type)
{
	struct ibv_gid_entry entry;

	if (query_gid_or_zeroes(context, port_num, index, &entry) < 0)
		return -1;
	*type = entry.gid_type == IBV_GID_TYPE_ROCE_V2 ? IBV_GID_TYPE_SYSFS_ROCE_V2
						       : IBV_GID_TYPE_SYSFS_IB_ROCE_V1;
	return 0;
}

/* The caller's array, whose entries may be longer than those we know. */
struct gid_list {
	char *entries;
	size_t entry_size, count, capacity;
};

static int list_gids_of_port(struct ibv_context *context, uint8_t port, struct gid_list *list)
{
	struct ibv_port_attr attr;
	int ret = adv_device_verbs()->query_port(context, port, &attr);

	if (ret != 0)
		return ret;
	for (int index = 0; index < attr.gid_tbl_len; index++) {
		struct ibv_gid_entry entry;

		ret = adv_device_verbs()->query_gid_ex(context, port, (uint32_t)index, &entry, 0);
		if (ret == ENODATA)
			continue;
		if (ret != 0)
			return ret;
		if (list->count == list->capacity)
			return EINVAL;

		char *place = list->entries + list->count++ * list->entry_size;

		memset(place, 0, list->entry_size);
		memcpy(place, &entry, sizeof(entry));
	}
	return 0;
}

EXPORT ssize_t _ibv_query_gid_table(struct ibv_context *context, struct ibv_gid_entry *entries,
				    size_t max_entries, uint32_t flags, size_t entry_size)
{
	struct gid_list list = { (char *)entries, entry_size, .capacity = max_entries };
	struct ibv_device_attr attr;

	if (flags != 0 || entry_size < sizeof(*entries))
		return -EINVAL;

	int ret = adv_device_verbs()->query_device(context, &attr);

	for (unsigned port = 1; ret == 0 && port <= attr.phys_port_cnt; port++)
		ret = list_gids_of_port(context, (uint8_t)port, &list);
	return ret == 0 ? (ssize_t)list.count : -ret;
}

EXPORT int ibv_get_pkey_index(struct ibv_context *context, uint8_t port_num, __be16 pkey)
{
	struct ibv_port_attr attr;
	int ret = adv_device_verbs()->query_port(context, port_num, &attr);

	if (ret != 0)
		return minus_one(ret);
	for (int index = 0; index < attr.pkey_tbl_len; index++) {
		__be16 listed;

		if (adv_device_verbs()->query_pkey(context, port_num, index, &listed) == 0 &&
		    listed == pkey)
			return index;
	}
	return minus_one(ENOENT);
}
