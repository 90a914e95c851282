#include "device/port/devices.h"

#include "device/context/caps.h"
#include "diagnose/fault/rules.h"
#include "util/error.h"
#include "util/random.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static struct device devices[DEVICES_MAX];
static int device_count;

static void describe(struct device *device, int index)
{
	struct ibv_device *ibv = &device->ibv;
	char host[256] = "";

	device->index = index;
	ibv->node_type = IBV_NODE_CA;
	ibv->transport_type = IBV_TRANSPORT_IB;
	snprintf(ibv->name, sizeof(ibv->name), "adverb%d", index);
	snprintf(ibv->dev_name, sizeof(ibv->dev_name), "uverbs%d", index);
	snprintf(ibv->dev_path, sizeof(ibv->dev_path), "/sys/class/infiniband_verbs/uverbs%d",
		 index);
	snprintf(ibv->ibdev_path, sizeof(ibv->ibdev_path), "/sys/class/infiniband/adverb%d", index);
	gethostname(host, sizeof(host) - 1);

	const uint64_t digest = digest_add(DIGEST_START, host, strlen(host));

	device->guid = htobe64((uint64_t)VENDOR_ID << 40 | digest >> 32 << 8 | (uint64_t)index);
}

static void describe_all(void)
{
	device_count = (int)process_settings_devices();
	for (int index = 0; index < device_count; index++)
		describe(&devices[index], index);
}

int devices_count(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, describe_all);
	return device_count;
}

struct device *device_at(int index)
{
	devices_count();
	return &devices[index];
}

struct device *device_of(const struct ibv_device *device)
{
	const uintptr_t offset = (uintptr_t)device - (uintptr_t)devices;

	return offset < sizeof(devices) ? &devices[offset / sizeof(*devices)] : NULL;
}

struct ibv_device **devices_list(int *count)
{
	struct ibv_device **list = calloc(DEVICES_MAX + 1, sizeof(struct ibv_device *));

	if (!list)
		return fail_null(ENOMEM, "no memory for a device list");
	for (int index = 0; index < devices_count(); index++)
		if (!devices[index].unplugged)
			list[(*count)++] = &devices[index].ibv;
	return list;
}

struct device *devices_best(void)
{
	struct device *best = NULL;

	for (int index = devices_count(); index-- > 0;)
		if (!devices[index].unplugged &&
		    (!best || port_is_down(best->index) || !port_is_down(index)))
			best = &devices[index];
	return best;
}
