#include "preload/tree/entries.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

enum { VERBS_MAJOR = 231, FIRST_VERBS_MINOR = 192 };

int facts_read(int device, uint32_t gid_index, struct facts *facts)
{
	facts->index = device;
	if (adv_device_inspect(device, gid_index, &facts->of)) {
		errno = ENOENT;
		return -1;
	}
	if (!if_indextoname(facts->of.gid.ndev_ifindex, facts->interface))
		memcpy(facts->interface, "lo", sizeof("lo"));
	return 0;
}

void pattern_expand(const char *pattern, int device, const char *interface,
		    char text[NODE_TEXT_MAX])
{
	const size_t fixed = strcspn(pattern, (const char[]){ EACH_DEVICE, FIRST_INTERFACE, '\0' });
	const char *rest = pattern + fixed + 1;

	if (pattern[fixed] == EACH_DEVICE)
		snprintf(text, NODE_TEXT_MAX, "%.*s%d%s", (int)fixed, pattern, device, rest);
	else if (pattern[fixed] == FIRST_INTERFACE)
		snprintf(text, NODE_TEXT_MAX, "%.*s%s%s", (int)fixed, pattern, interface, rest);
	else
		snprintf(text, NODE_TEXT_MAX, "%s", pattern);
}

static void write_groups(const void *value, size_t size, char *text)
{
	const uint8_t *bytes = value;

	for (size_t i = 0; i < size; i += 2)
		text += sprintf(text, "%s%02x%02x", i ? ":" : "", bytes[i], bytes[i + 1]);
}

static void node_guid(const struct facts *facts, char text[NODE_TEXT_MAX])
{
	write_groups(&facts->of.device.node_guid, sizeof(__be64), text);
}

static void image_guid(const struct facts *facts, char text[NODE_TEXT_MAX])
{
	write_groups(&facts->of.device.sys_image_guid, sizeof(__be64), text);
}

static void gid(const struct facts *facts, char text[NODE_TEXT_MAX])
{
	write_groups(&facts->of.gid.gid, sizeof(union ibv_gid), text);
}

static void interface(const struct facts *facts, char text[NODE_TEXT_MAX])
{
	snprintf(text, NODE_TEXT_MAX, "%s", facts->interface);
}

static void capabilities(const struct facts *facts, char text[NODE_TEXT_MAX])
{
	snprintf(text, NODE_TEXT_MAX, "0x%08x", facts->of.port.port_cap_flags);
}

static void name(const struct facts *facts, char text[NODE_TEXT_MAX])
{
	snprintf(text, NODE_TEXT_MAX, DEVICE_PREFIX "%d", facts->index);
}

static void numbers(const struct facts *facts, char text[NODE_TEXT_MAX])
{
	snprintf(text, NODE_TEXT_MAX, "%d:%d", VERBS_MAJOR, FIRST_VERBS_MINOR + facts->index);
}

static void state(const struct facts *facts, char text[NODE_TEXT_MAX])
{
	snprintf(text, NODE_TEXT_MAX,
		 facts->of.port.state == IBV_PORT_ACTIVE ? "4: ACTIVE" : "1: DOWN");
}

static void physical_state(const struct facts *facts, char text[NODE_TEXT_MAX])
{
	snprintf(text, NODE_TEXT_MAX,
		 facts->of.port.state == IBV_PORT_ACTIVE ? "5: LinkUp" : "2: Polling");
}

#define DEVICE "/sys/class/infiniband/" DEVICE_PREFIX "*"
#define PORT_1 DEVICE "/ports/1"
#define VERBS "/sys/class/infiniband_verbs"
#define UVERBS VERBS "/" VERBS_PREFIX "*"
#define COUNTER(name, which) \
	{ \
		PORT_1 name, S_IFREG, .is_counter = true, .counter = (which) \
	}

const struct entry entries[] = {
	{ "/dev/infiniband", .type = S_IFDIR },
	{ "/dev/infiniband/" VERBS_PREFIX "*", S_IFCHR, .major = VERBS_MAJOR,
	  .minor = FIRST_VERBS_MINOR },
	{ CM_DEVICE_PATH, S_IFCHR, .major = 10, .minor = 58 },

	{ "/sys/class/misc/rdma_cm", .type = S_IFDIR },
	{ "/sys/class/misc/rdma_cm/abi_version", S_IFREG, .text = "4" },
	{ "/sys/class/misc/rdma_cm/dev", S_IFREG, .text = "10:58" },

	{ VERBS, .type = S_IFDIR },
	{ VERBS "/abi_version", S_IFREG, .text = "6" },
	{ UVERBS, .type = S_IFDIR },
	{ UVERBS "/abi_version", S_IFREG, .text = "1" },
	{ UVERBS "/dev", S_IFREG, .describe = numbers },
	{ UVERBS "/device", S_IFLNK, .text = DEVICE "/device" },
	{ UVERBS "/ibdev", S_IFREG, .describe = name },

	{ "/sys/class/net/@/device/infiniband", S_IFLNK, .text = "/sys/class/infiniband" },
	{ "/sys/class/net/@/device/infiniband_verbs", S_IFLNK, .text = VERBS },

	{ "/sys/class/infiniband", .type = S_IFDIR },
	{ DEVICE, .type = S_IFDIR },
	{ DEVICE "/fw_ver", S_IFREG, .text = ADVERB_VERSION },
	{ DEVICE "/node_desc", S_IFREG, .text = "adverb software device" },
	{ DEVICE "/node_guid", S_IFREG, .describe = node_guid },
	{ DEVICE "/node_type", S_IFREG, .text = "1: CA" },
	{ DEVICE "/parent", S_IFREG, .describe = interface },
	{ DEVICE "/sys_image_guid", S_IFREG, .describe = image_guid },
	{ DEVICE "/device", .type = S_IFDIR },
	{ DEVICE "/device/numa_node", S_IFREG, .text = "-1" },
	{ DEVICE "/device/net", .type = S_IFDIR },
	{ DEVICE "/device/net/@", S_IFLNK, .text = "/sys/class/net/@" },
	{ DEVICE "/device/infiniband", .type = S_IFDIR },
	{ DEVICE "/device/infiniband/" DEVICE_PREFIX "*", S_IFLNK, .text = DEVICE },
	{ DEVICE "/device/infiniband_verbs", .type = S_IFDIR },
	{ DEVICE "/device/infiniband_verbs/" VERBS_PREFIX "*", S_IFLNK, .text = UVERBS },
	{ DEVICE "/ports", .type = S_IFDIR },
	{ PORT_1, .type = S_IFDIR },
	{ PORT_1 "/cap_mask", S_IFREG, .describe = capabilities },
	{ PORT_1 "/lid", S_IFREG, .text = "0x0" },
	{ PORT_1 "/lid_mask_count", S_IFREG, .text = "0" },
	{ PORT_1 "/link_layer", S_IFREG, .text = "Ethernet" },
	{ PORT_1 "/phys_state", S_IFREG, .describe = physical_state },
	{ PORT_1 "/rate", S_IFREG, .text = "100 Gb/sec (4X EDR)" },
	{ PORT_1 "/sm_lid", S_IFREG, .text = "0x0" },
	{ PORT_1 "/sm_sl", S_IFREG, .text = "0" },
	{ PORT_1 "/state", S_IFREG, .describe = state },
	{ PORT_1 "/pkeys", .type = S_IFDIR },
	{ PORT_1 "/pkeys/0", S_IFREG, .text = "0xffff" },
	{ PORT_1 "/gids", .type = S_IFDIR },
	{ PORT_1 "/gids/#", S_IFREG, .describe = gid },
	{ PORT_1 "/gid_attrs", .type = S_IFDIR },
	{ PORT_1 "/gid_attrs/ndevs", .type = S_IFDIR },
	{ PORT_1 "/gid_attrs/ndevs/#", S_IFREG, .describe = interface },
	{ PORT_1 "/gid_attrs/types", .type = S_IFDIR },
	{ PORT_1 "/gid_attrs/types/#", S_IFREG, .text = "RoCE v2" },
	{ PORT_1 "/counters", .type = S_IFDIR },
	COUNTER("/counters/port_xmit_data", PORT_XMIT_DATA),
	COUNTER("/counters/port_rcv_data", PORT_RCV_DATA),
	COUNTER("/counters/port_xmit_packets", PORT_XMIT_PACKETS),
	COUNTER("/counters/port_rcv_packets", PORT_RCV_PACKETS),
	COUNTER("/counters/port_xmit_discards", PORT_XMIT_DISCARDS),
	COUNTER("/counters/port_rcv_errors", PORT_RCV_ERRORS),
	{ PORT_1 "/hw_counters", .type = S_IFDIR },
	COUNTER("/hw_counters/duplicate_request", PORT_DUPLICATE_REQUEST),
	COUNTER("/hw_counters/out_of_sequence", PORT_OUT_OF_SEQUENCE),
	COUNTER("/hw_counters/out_of_buffer", PORT_OUT_OF_BUFFER),
	COUNTER("/hw_counters/local_ack_timeout_err", PORT_LOCAL_ACK_TIMEOUT_ERR),
	{ 0 },
};
