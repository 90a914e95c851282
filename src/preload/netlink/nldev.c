#include "preload/netlink/nldev.h"

#include "diagnose/settings.h"
#include "preload/tree/entries.h"

#include <endian.h>
#include <rdma/rdma_netlink.h>
#include <stdlib.h>
#include <string.h>

/* A message must fit the page that readers offer. */
enum { PORT = 1, QPS_PER_MESSAGE = 32 };

typedef int device_answer(struct reply *reply, const struct facts *facts);

static void start_about(struct reply *reply, const struct facts *facts)
{
	char name[NODE_TEXT_MAX];

	pattern_expand(DEVICE_PREFIX "*", facts->index, "", name);
	reply_start(reply);
	reply_u32(reply, RDMA_NLDEV_ATTR_DEV_INDEX, (uint32_t)facts->index);
	reply_text(reply, RDMA_NLDEV_ATTR_DEV_NAME, name);
}

static int describe_device(struct reply *reply, const struct facts *facts)
{
	const struct ibv_device_attr *device = &facts->of.device;

	start_about(reply, facts);
	reply_u32(reply, RDMA_NLDEV_ATTR_PORT_INDEX, device->phys_port_cnt);
	reply_u64(reply, RDMA_NLDEV_ATTR_CAP_FLAGS, device->device_cap_flags);
	reply_text(reply, RDMA_NLDEV_ATTR_FW_VERSION, device->fw_ver);
	reply_u64(reply, RDMA_NLDEV_ATTR_NODE_GUID, be64toh(device->node_guid));
	reply_u64(reply, RDMA_NLDEV_ATTR_SYS_IMAGE_GUID, be64toh(device->sys_image_guid));
	reply_u8(reply, RDMA_NLDEV_ATTR_DEV_NODE_TYPE, IBV_NODE_CA);
	reply_text(reply, RDMA_NLDEV_ATTR_DEV_PROTOCOL, "roce");
	return 0;
}

static int describe_port(struct reply *reply, const struct facts *facts)
{
	start_about(reply, facts);
	reply_u32(reply, RDMA_NLDEV_ATTR_PORT_INDEX, PORT);
	reply_u8(reply, RDMA_NLDEV_ATTR_PORT_STATE, (uint8_t)facts->of.port.state);
	reply_u8(reply, RDMA_NLDEV_ATTR_PORT_PHYS_STATE, facts->of.port.phys_state);
	reply_u32(reply, RDMA_NLDEV_ATTR_NDEV_INDEX, facts->of.gid.ndev_ifindex);
	reply_text(reply, RDMA_NLDEV_ATTR_NDEV_NAME, facts->interface);
	return 0;
}

/* The kernel numbers types and states as libibverbs does. */
static void describe_qp(struct reply *reply, const struct adv_device_qp *qp)
{
	const size_t entry = reply_open_nest(reply, RDMA_NLDEV_ATTR_RES_QP_ENTRY);

	if (qp->state != IBV_QPS_RESET)
		reply_u32(reply, RDMA_NLDEV_ATTR_PORT_INDEX, PORT);
	reply_u32(reply, RDMA_NLDEV_ATTR_RES_LQPN, qp->number);
	if (qp->type == IBV_QPT_RC || qp->type == IBV_QPT_UC) {
		reply_u32(reply, RDMA_NLDEV_ATTR_RES_RQPN, qp->peer_number);
		reply_u32(reply, RDMA_NLDEV_ATTR_RES_RQ_PSN, qp->rq_psn);
	}
	reply_u32(reply, RDMA_NLDEV_ATTR_RES_SQ_PSN, qp->sq_psn);
	reply_u8(reply, RDMA_NLDEV_ATTR_RES_TYPE, (uint8_t)qp->type);
	reply_u8(reply, RDMA_NLDEV_ATTR_RES_STATE, (uint8_t)qp->state);
	reply_u32(reply, RDMA_NLDEV_ATTR_RES_PDN, qp->pd);
	reply_u32(reply, RDMA_NLDEV_ATTR_RES_PID, qp->pid);
	reply_close_nest(reply, entry);
}

static int list_qps(struct reply *reply, const struct facts *facts)
{
	struct adv_device_qp *qps;
	size_t count;
	const int error = adv_device_inspect_qps(facts->index, &qps, &count);

	if (error)
		return error;
	for (size_t first = 0; first < count; first += QPS_PER_MESSAGE) {
		start_about(reply, facts);

		const size_t table = reply_open_nest(reply, RDMA_NLDEV_ATTR_RES_QP);

		for (size_t i = first; i < count && i < first + QPS_PER_MESSAGE; i++)
			describe_qp(reply, &qps[i]);
		reply_close_nest(reply, table);
	}
	free(qps);
	return 0;
}

static int count_qps(struct reply *reply, const struct facts *facts)
{
	struct adv_device_qp *qps;
	size_t count;
	const int error = adv_device_inspect_qps(facts->index, &qps, &count);

	if (error)
		return error;
	free(qps);
	start_about(reply, facts);

	const size_t table = reply_open_nest(reply, RDMA_NLDEV_ATTR_RES_SUMMARY);
	const size_t entry = reply_open_nest(reply, RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY);

	reply_text(reply, RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_NAME, "qp");
	reply_u64(reply, RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_CURR, count);
	reply_close_nest(reply, entry);
	reply_close_nest(reply, table);
	return 0;
}

static int about_named_device(struct reply *reply, device_answer *answer)
{
	uint32_t index, port;
	struct facts facts;

	if (!request_u32(reply->request, RDMA_NLDEV_ATTR_DEV_INDEX, &index) ||
	    index >= DEVICES_MAX ||
	    (request_u32(reply->request, RDMA_NLDEV_ATTR_PORT_INDEX, &port) && port != PORT) ||
	    facts_read((int)index, 0, &facts) < 0)
		return EINVAL;
	return answer(reply, &facts);
}

/* A dump is about all devices; any other request names one. */
static int about_devices(struct reply *reply, device_answer *answer)
{
	struct facts facts;
	int error = 0;

	if (!request_is_dump(reply->request))
		return about_named_device(reply, answer);
	for (int index = 0; index < DEVICES_MAX && error == 0; index++)
		if (facts_read(index, 0, &facts) == 0)
			error = answer(reply, &facts);
	return error;
}

/* For numbers as small as ours, the kernel encodes a device as libc does. */
static int describe_verbs_file(struct reply *reply, const struct facts *facts)
{
	char path[NODE_TEXT_MAX];
	struct stat status;

	pattern_expand("/dev/infiniband/" VERBS_PREFIX "*", facts->index, "", path);
	if (stat(path, &status) < 0)
		return errno;
	reply_start(reply);
	reply_u64(reply, RDMA_NLDEV_ATTR_CHARDEV, status.st_rdev);
	reply_u64(reply, RDMA_NLDEV_ATTR_CHARDEV_ABI, 1);
	reply_text(reply, RDMA_NLDEV_ATTR_CHARDEV_NAME, basename(path));
	return 0;
}

/*
 * rdma_cm is left out, so librdmacm finds it in sysfs. Given a device number, librdmacm answers
 * a failed open() by waiting up to 5 s for a file in /dev/char, and loses the errno.
 */
static int find_file(struct reply *reply)
{
	if (request_has_text(reply->request, RDMA_NLDEV_ATTR_CHARDEV_TYPE, "uverbs"))
		return about_named_device(reply, describe_verbs_file);
	return ENOENT;
}

/* Every network namespace has the devices, and a fork takes nothing from the parent. */
static int describe_system(struct reply *reply)
{
	reply_start(reply);
	reply_u8(reply, RDMA_NLDEV_SYS_ATTR_NETNS_MODE, true);
	reply_u8(reply, RDMA_NLDEV_SYS_ATTR_COPY_ON_FORK, true);
	return 0;
}

int nldev_answer(struct reply *reply)
{
	const unsigned type = reply->request->nlmsg_type;

	if (RDMA_NL_GET_CLIENT(type) != RDMA_NL_NLDEV)
		return EOPNOTSUPP;
	switch (RDMA_NL_GET_OP(type)) {
	case RDMA_NLDEV_CMD_GET:
		return about_devices(reply, describe_device);
	case RDMA_NLDEV_CMD_PORT_GET:
		return about_named_device(reply, describe_port);
	case RDMA_NLDEV_CMD_RES_GET:
		return about_devices(reply, count_qps);
	case RDMA_NLDEV_CMD_RES_QP_GET: /* `rdma` finds a single one in the dump */
		return request_is_dump(reply->request) ? about_named_device(reply, list_qps)
						       : EOPNOTSUPP;
	case RDMA_NLDEV_CMD_GET_CHARDEV:
		return find_file(reply);
	case RDMA_NLDEV_CMD_SYS_GET:
		return describe_system(reply);
	default:
		return EOPNOTSUPP;
	}
}
