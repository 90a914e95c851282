#include "device/context/query.h"

#include "adverb/device.h"
#include "device/context/context.h"
#include "diagnose/fault/rules.h"

#define DEVICE_FLUSH_GLOBAL (UINT64_C(1) << 38)
#define DEVICE_ATOMIC_WRITE (UINT64_C(1) << 40)

enum {
	PART_ID = 1,
	ACK_DELAY_CODE = 15,
	WIDTH_4X = 2,
	SPEED_25_GBPS = 32,
	PHYSICAL_POLLING = 2,
	PHYSICAL_LINK_UP = 5,
	ODP_ON_UD = IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_RECV | IBV_ODP_SUPPORT_SRQ_RECV,
	ODP_ON_UC = ODP_ON_UD | IBV_ODP_SUPPORT_WRITE,
	ODP_ON_XRC = ODP_ON_UC | IBV_ODP_SUPPORT_READ | IBV_ODP_SUPPORT_ATOMIC |
		     1 << 7,		 /* atomic write */
	ODP_ON_RC = ODP_ON_XRC | 1 << 6, /* FLUSH */
	CLOCK_KILOHERTZ = 1000000,	 /* timestamps are CLOCK_MONOTONIC, in nanoseconds */
};

int query_device(struct ibv_context *context, struct ibv_device_attr *attr)
{
	int max_qp = (int)context_max_qp(context_of(context));
	__be64 guid = context_of(context)->device->guid;

	*attr = (struct ibv_device_attr){
		.fw_ver = ADVERB_VERSION,
		.node_guid = guid,
		.sys_image_guid = guid,
		.max_mr_size = UINT64_MAX,
		.page_size_cap = ~UINT64_C(0xfff),
		.vendor_id = VENDOR_ID,
		.vendor_part_id = PART_ID,
		.hw_ver = 1,
		.max_qp = max_qp,
		.max_qp_wr = MAX_QP_WR,
		.device_cap_flags = IBV_DEVICE_CURR_QP_STATE_MOD | IBV_DEVICE_PORT_ACTIVE_EVENT |
				    IBV_DEVICE_SYS_IMAGE_GUID | IBV_DEVICE_RC_RNR_NAK_GEN |
				    IBV_DEVICE_BAD_QKEY_CNTR | IBV_DEVICE_SRQ_RESIZE |
				    IBV_DEVICE_XRC | IBV_DEVICE_MEM_WINDOW |
				    IBV_DEVICE_MEM_WINDOW_TYPE_2B | IBV_DEVICE_MEM_MGT_EXTENSIONS,
		.max_sge = MAX_SGE,
		.max_sge_rd = MAX_SGE,
		.max_cq = MAX_CQ,
		.max_cqe = MAX_CQE,
		.max_mr = MAX_MR,
		.max_pd = MAX_PD,
		.max_qp_rd_atom = MAX_READ_DEPTH,
		.max_res_rd_atom = max_qp * MAX_READ_DEPTH,
		.max_qp_init_rd_atom = MAX_READ_DEPTH,
		.atomic_cap = IBV_ATOMIC_HCA, /* UCX 1.13 takes IBV_ATOMIC_GLOB for none */
		.max_mw = MAX_MW,
		.max_mcast_grp = MAX_GROUPS,
		.max_mcast_qp_attach = MAX_GROUP_QPS,
		.max_total_mcast_qp_attach = MAX_GROUPS * MAX_GROUP_QPS,
		.max_ah = MAX_AH,
		.max_srq = max_qp < MAX_SRQ ? max_qp : MAX_SRQ,
		.max_srq_wr = MAX_SRQ_WR,
		.max_srq_sge = MAX_SGE,
		.max_pkeys = 1,
		.local_ca_ack_delay = ACK_DELAY_CODE,
		.phys_port_cnt = 1,
	};
	return 0;
}

/* The caller's struct may be from an older or a newer rdma-core. */
static void copy_sized(void *to, size_t size, const void *from, size_t known)
{
	memset(to, 0, size);
	memcpy(to, from, min_u64(size, known));
}

int query_device_sized(struct ibv_context *context, const struct ibv_query_device_ex_input *input,
		       struct ibv_device_attr_ex *attr, size_t size)
{
	struct ibv_device_attr_ex whole = { .completion_timestamp_mask = UINT64_MAX,
					    .hca_core_clock = CLOCK_KILOHERTZ,
					    .cq_mod_caps = { UINT16_MAX, UINT16_MAX },
					    .odp_caps = { IBV_ODP_SUPPORT |
								  IBV_ODP_SUPPORT_IMPLICIT,
							  { ODP_ON_RC, ODP_ON_UC, ODP_ON_UD } },
					    .xrc_odp_caps = ODP_ON_XRC,
					    .max_dm_size = MAX_DM_SIZE,
					    .phys_port_cnt_ex = 1 };

	if (input && input->comp_mask)
		return verbs_status(fail(EINVAL, "unknown query flags %#x", input->comp_mask));
	query_device(context, &whole.orig_attr);
	whole.device_cap_flags_ex =
		whole.orig_attr.device_cap_flags | DEVICE_FLUSH_GLOBAL | DEVICE_ATOMIC_WRITE;
	copy_sized(attr, size, &whole, sizeof(whole));
	return 0;
}

int query_clock(struct ibv_context *context, struct ibv_values_ex *values)
{
	(void)context;
	if (values->comp_mask & ~(uint32_t)IBV_VALUES_MASK_RAW_CLOCK)
		return verbs_status(fail(EINVAL, "unknown values %#x", values->comp_mask));
	/* Adapters put their whole count of ticks here. */
	values->raw_clock = (struct timespec){ .tv_nsec = clock_now() };
	return 0;
}

static int check_port(uint32_t port)
{
	if (port == PORT_NUMBER)
		return 0;
	return verbs_status(fail(EINVAL, "the device has only port %d, not %u", PORT_NUMBER, port));
}

int query_port_sized(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr,
		     size_t size)
{
	const bool is_down = port_is_down(context_of(context)->device->index);
	struct ibv_port_attr whole = {
		.state = is_down ? IBV_PORT_DOWN : IBV_PORT_ACTIVE,
		.max_mtu = IBV_MTU_4096,

		.gid_tbl_len = GID_TABLE_SIZE,
		.port_cap_flags = IBV_PORT_IP_BASED_GIDS,
		.max_msg_sz = MAX_MESSAGE,
		.pkey_tbl_len = 1,
		.max_vl_num = 1,
		.active_width = WIDTH_4X,
		.active_speed = SPEED_25_GBPS,
		.phys_state = is_down ? PHYSICAL_POLLING : PHYSICAL_LINK_UP,
		.link_layer = IBV_LINK_LAYER_ETHERNET,
	};

	if (check_port(port))
		return EINVAL;
	if (context_enter(context_of(context))) {
		struct ibv_gid_entry first;

		gids_get(&context_of(context)->gids, 0, &first);
		whole.active_mtu =
			link_active_mtu(context_link(context_of(context)), first.ndev_ifindex);
		for_each_shard(shard, context_of(context))
			whole.qkey_viol_cntr += (uint32_t)shard->drops[DROP_WRONG_QKEY];
		context_leave(context_of(context));
	}
	copy_sized(attr, size, &whole, sizeof(whole));
	return 0;
}

int query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr)
{
	return query_port_sized(context, port, attr, sizeof(*attr));
}

int query_gid(struct ibv_context *context, uint32_t port, uint32_t index,
	      struct ibv_gid_entry *entry, uint32_t flags)
{
	const struct gid_table *gids = &context_of(context)->gids;

	if (check_port(port))
		return EINVAL;
	if (flags)
		return verbs_status(fail(EINVAL, "unknown query flags %#x", flags));
	if (!gids_get(gids, index, entry))
		return verbs_status(fail(index < GID_TABLE_SIZE ? ENODATA : EINVAL,
					 "the port has no GID at index %u", index));
	return 0;
}

int query_pkey(struct ibv_context *context, uint8_t port, int index, __be16 *pkey)
{
	(void)context;
	if (check_port(port))
		return -1;
	if (index != 0) {
		error_describe(EINVAL, "P_Key index %d is not 0, the only one", index);
		return -1;
	}
	*pkey = htobe16(DEFAULT_PKEY);
	return 0;
}

EXPORT uint64_t adv_device_domain(struct ibv_context *context)
{
	return adv_device_owns(context) ? link_domain(context_link(context_of(context))) : 0;
}

const char *drop_counter_name(enum drop drop)
{
	static const char *const names[DROPS] = { "dropped_no_qp", "dropped_wrong_qkey",
						  "dropped_no_receive", "dropped_refused" };

	return names[drop];
}

static size_t count_in(const struct shard *shard, struct counter counters[COUNTERS_MAX])
{
	size_t count = link_counters(shard->link, counters);

	counters[count++] = (struct counter){ "rnr_retries", shard->rnr_retries };
	counters[count++] = (struct counter){ "timeouts", shard->timeouts };
	for (enum drop drop = 0; drop < DROPS; drop++)
		counters[count++] = (struct counter){ drop_counter_name(drop), shard->drops[drop] };
	return count;
}

size_t query_counters(const struct context *context, struct counter counters[COUNTERS_MAX])
{
	const size_t count = count_in(context->shards[0], counters);
	struct counter more[COUNTERS_MAX];

	for (uint32_t shard = 1; shard < context->shard_count; shard++)
		for (size_t i = count_in(context->shards[shard], more); i-- > 0;)
			counters[i].value += more[i].value;
	return count;
}

EXPORT int adv_device_counter(struct ibv_context *ibv_context, unsigned i, const char **name,
			      uint64_t *value)
{
	struct context *context = context_of(ibv_context);

	if (!adv_device_owns(ibv_context))
		return verbs_status(fail(EOPNOTSUPP, "the context is another device's"));
	if (!context_enter(context))
		return EIO;

	struct counter counters[COUNTERS_MAX];
	const size_t count = query_counters(context, counters);

	if (i >= count)
		return context_leave_with(context, fail(ENOENT, "there is no counter %u", i));
	*name = counters[i].name;
	*value = counters[i].value;
	return context_leave_with(context, 0);
}
