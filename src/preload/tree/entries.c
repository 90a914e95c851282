#include "preload/tree/entries.h"

#include <adverb/device.h>
#include <stdio.h>
#include <string.h>

enum { PORT = 1 };

/* A context of the moment: one that stayed open would cost every reader descriptors. */
int facts_read(uint32_t gid_index, struct facts *facts)
{
	const struct adv_verbs *verbs = adv_device_verbs();
	struct ibv_device **devices = verbs->get_device_list(NULL);
	struct ibv_context *context = devices ? verbs->open_device(devices[0]) : NULL;

	verbs->free_device_list(devices);
	if (!context)
		return -1;

	bool known = verbs->query_device(context, &facts->device) == 0 &&
		     verbs->query_port(context, PORT, &facts->port) == 0 &&
		     verbs->query_gid_ex(context, PORT, gid_index, &facts->gid, 0) == 0;

	verbs->close_device(context);
	if (!known) {
		errno = ENOENT;
		return -1;
	}
	if (!if_indextoname(facts->gid.ndev_ifindex, facts->interface))
		memcpy(facts->interface, "lo", sizeof("lo"));
	return 0;
}

static void write_groups(const void *value, size_t size, char *text)
{
	const uint8_t *bytes = value;

	for (size_t i = 0; i < size; i += 2)
		text += sprintf(text, "%s%02x%02x", i ? ":" : "", bytes[i], bytes[i + 1]);
}

static void node_guid(const struct facts *facts, char text[NODE_TEXT_MAX])
{
	write_groups(&facts->device.node_guid, sizeof(__be64), text);
}

static void image_guid(const struct facts *facts, char text[NODE_TEXT_MAX])
{
	write_groups(&facts->device.sys_image_guid, sizeof(__be64), text);
}

static void gid(const struct facts *facts, char text[NODE_TEXT_MAX])
{
	write_groups(&facts->gid.gid, sizeof(union ibv_gid), text);
}

static void interface(const struct facts *facts, char text[NODE_TEXT_MAX])
{
	snprintf(text, NODE_TEXT_MAX, "%s", facts->interface);
}

static void capabilities(const struct facts *facts, char text[NODE_TEXT_MAX])
{
	snprintf(text, NODE_TEXT_MAX, "0x%08x", facts->port.port_cap_flags);
}

#define DEVICE "/sys/class/infiniband/adverb0"
#define PORT_1 DEVICE "/ports/1"
#define VERBS "/sys/class/infiniband_verbs"

const struct entry entries[] = {
	{ "/dev/infiniband", .type = S_IFDIR },
	{ "/dev/infiniband/adverb0", S_IFCHR, .major = 231, .minor = 192 },
	{ CM_DEVICE_PATH, S_IFCHR, .major = 10, .minor = 58 },

	{ "/sys/class/misc/rdma_cm", .type = S_IFDIR },
	{ "/sys/class/misc/rdma_cm/abi_version", S_IFREG, .text = "4" },
	{ "/sys/class/misc/rdma_cm/dev", S_IFREG, .text = "10:58" },

	{ VERBS, .type = S_IFDIR },
	{ VERBS "/abi_version", S_IFREG, .text = "6" },
	{ VERBS "/adverb0", .type = S_IFDIR },
	{ VERBS "/adverb0/abi_version", S_IFREG, .text = "1" },
	{ VERBS "/adverb0/dev", S_IFREG, .text = "231:192" },
	{ VERBS "/adverb0/ibdev", S_IFREG, .text = "adverb0" },

	{ "/sys/class/infiniband", .type = S_IFDIR },
	{ DEVICE, .type = S_IFDIR },
	{ DEVICE "/fw_ver", S_IFREG, .text = ADVERB_VERSION },
	{ DEVICE "/node_desc", S_IFREG, .text = "adverb software device" },
	{ DEVICE "/node_guid", S_IFREG, .describe = node_guid },
	{ DEVICE "/node_type", S_IFREG, .text = "1: CA" },
	{ DEVICE "/sys_image_guid", S_IFREG, .describe = image_guid },
	{ DEVICE "/device", .type = S_IFDIR },
	{ DEVICE "/device/numa_node", S_IFREG, .text = "-1" },
	{ DEVICE "/device/net", .type = S_IFDIR },
	{ DEVICE "/device/net/@", .type = S_IFDIR },
	{ DEVICE "/ports", .type = S_IFDIR },
	{ PORT_1, .type = S_IFDIR },
	{ PORT_1 "/cap_mask", S_IFREG, .describe = capabilities },
	{ PORT_1 "/lid", S_IFREG, .text = "0x0" },
	{ PORT_1 "/lid_mask_count", S_IFREG, .text = "0" },
	{ PORT_1 "/link_layer", S_IFREG, .text = "Ethernet" },
	{ PORT_1 "/phys_state", S_IFREG, .text = "5: LinkUp" },
	{ PORT_1 "/rate", S_IFREG, .text = "100 Gb/sec (4X EDR)" },
	{ PORT_1 "/sm_lid", S_IFREG, .text = "0x0" },
	{ PORT_1 "/sm_sl", S_IFREG, .text = "0" },
	{ PORT_1 "/state", S_IFREG, .text = "4: ACTIVE" },
	{ PORT_1 "/pkeys", .type = S_IFDIR },
	{ PORT_1 "/pkeys/0", S_IFREG, .text = "0xffff" },
	{ PORT_1 "/gids", .type = S_IFDIR },
	{ PORT_1 "/gids/#", S_IFREG, .describe = gid },
	{ PORT_1 "/gid_attrs", .type = S_IFDIR },
	{ PORT_1 "/gid_attrs/ndevs", .type = S_IFDIR },
	{ PORT_1 "/gid_attrs/ndevs/#", S_IFREG, .describe = interface },
	{ PORT_1 "/gid_attrs/types", .type = S_IFDIR },
	{ PORT_1 "/gid_attrs/types/#", S_IFREG, .text = "RoCE v2" },
	{ 0 },
};
