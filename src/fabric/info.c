#include "fabric/info.h"

#include "fabric/name.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#define MESSAGE_CAPS (FI_MSG | FI_TAGGED)
#define MESSAGE_WAYS (FI_SEND | FI_RECV)
#define MEMORY_CAPS (FI_RMA | FI_ATOMIC)
#define MEMORY_WAYS (FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)
#define DOMAIN_CAPS (FI_LOCAL_COMM | FI_REMOTE_COMM)
#define TX_CAPS (MESSAGE_CAPS | MEMORY_CAPS | FI_SEND | FI_READ | FI_WRITE)
#define RX_CAPS \
	(MESSAGE_CAPS | MEMORY_CAPS | FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE | \
	 FI_DIRECTED_RECV | FI_MULTI_RECV | FI_SOURCE)
#define ALL_CAPS (TX_CAPS | RX_CAPS | DOMAIN_CAPS)
#define ORDER \
	(FI_ORDER_SAS | FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAR | \
	 FI_ORDER_ATOMIC_WAW)
/* Fields of one bit each, so any mask will do. */
#define TAG_FORMAT (UINT64_C(0x5555555555555555) & USER_TAG_BITS)
#define PROTOCOL (1U << 31 | 0xad) /* the top bit marks a provider's own */

/* Programs size their arrays by a queue's depth, so it is deeper only on request. */
enum { USUAL_DEPTH = 1024, OBJECTS_MAX = 1 << 16 };

/* Each of these returns the name of the first hint that cannot be met, or NULL. */
#define REQUIRE(condition, field) \
	if (!(condition)) \
	return field
#define BITS(attr, field, offered) REQUIRE(!((attr)->field & ~(offered)), #attr "->" #field)
#define AT_MOST(attr, field, limit) REQUIRE((attr)->field <= (limit), #attr "->" #field)

static bool is_ours(const char *name)
{
	return !name || strcasecmp(name, PROVIDER_NAME) == 0;
}

static const char *unmet_tx(const struct fi_tx_attr *tx_attr)
{
	BITS(tx_attr, caps, ALL_CAPS);
	BITS(tx_attr, op_flags, TX_OP_FLAGS);
	BITS(tx_attr, msg_order, ORDER);
	AT_MOST(tx_attr, comp_order, 0);
	AT_MOST(tx_attr, inject_size, INJECT_MAX);
	AT_MOST(tx_attr, size, OPERATIONS_MAX / 2);
	AT_MOST(tx_attr, iov_limit, IOV_LIMIT);
	AT_MOST(tx_attr, rma_iov_limit, 1);
	return NULL;
}

static const char *unmet_rx(const struct fi_rx_attr *rx_attr)
{
	BITS(rx_attr, caps, ALL_CAPS);
	BITS(rx_attr, op_flags, RX_OP_FLAGS);
	BITS(rx_attr, msg_order, ORDER);
	AT_MOST(rx_attr, comp_order, 0);
	AT_MOST(rx_attr, size, OPERATIONS_MAX / 2);
	AT_MOST(rx_attr, iov_limit, IOV_LIMIT);
	return NULL;
}

static const char *unmet_ep(const struct fi_ep_attr *ep_attr)
{
	REQUIRE(ep_attr->type == FI_EP_UNSPEC || ep_attr->type == FI_EP_RDM, "ep_attr->type");
	REQUIRE(!ep_attr->protocol || ep_attr->protocol == PROTOCOL, "ep_attr->protocol");
	AT_MOST(ep_attr, protocol_version, 1);
	AT_MOST(ep_attr, max_msg_size, SSIZE_MAX);
	AT_MOST(ep_attr, max_order_raw_size, ADV_ATOMIC_MAX_BYTES);
	AT_MOST(ep_attr, max_order_war_size, ADV_ATOMIC_MAX_BYTES);
	AT_MOST(ep_attr, max_order_waw_size, ADV_ATOMIC_MAX_BYTES);
	BITS(ep_attr, mem_tag_format, USER_TAG_BITS);
	AT_MOST(ep_attr, tx_ctx_cnt, 1);
	AT_MOST(ep_attr, rx_ctx_cnt, 1);
	AT_MOST(ep_attr, auth_key_size, 0);
	return NULL;
}

static const char *unmet_domain(const struct fi_domain_attr *domain_attr)
{
	REQUIRE(is_ours(domain_attr->name), "domain_attr->name");
	BITS(domain_attr, caps, DOMAIN_CAPS);
	AT_MOST(domain_attr, av_type, FI_AV_TABLE);
	AT_MOST(domain_attr, mr_key_size, sizeof(uint64_t));
	AT_MOST(domain_attr, cq_data_size, sizeof(uint64_t));
	AT_MOST(domain_attr, cq_cnt, OBJECTS_MAX);
	AT_MOST(domain_attr, ep_cnt, OBJECTS_MAX);
	AT_MOST(domain_attr, cntr_cnt, OBJECTS_MAX);
	AT_MOST(domain_attr, max_ep_tx_ctx, 1);
	AT_MOST(domain_attr, max_ep_rx_ctx, 1);
	AT_MOST(domain_attr, max_ep_stx_ctx, 0);
	AT_MOST(domain_attr, max_ep_srx_ctx, 0);
	AT_MOST(domain_attr, mr_iov_limit, 1);
	AT_MOST(domain_attr, auth_key_size, 0);
	return NULL;
}

static const char *unmet(const struct fi_info *hints)
{
	const char *field = NULL;

	BITS(hints, caps, ALL_CAPS);
	AT_MOST(hints, addr_format, FI_FORMAT_UNSPEC);
	REQUIRE(!hints->src_addr || hints->src_addrlen == sizeof(struct name), "src_addr");
	REQUIRE(!hints->dest_addr || hints->dest_addrlen == sizeof(struct name), "dest_addr");
	REQUIRE(!hints->fabric_attr || is_ours(hints->fabric_attr->name), "fabric_attr->name");
	if (hints->ep_attr)
		field = unmet_ep(hints->ep_attr);
	if (!field && hints->tx_attr)
		field = unmet_tx(hints->tx_attr);
	if (!field && hints->rx_attr)
		field = unmet_rx(hints->rx_attr);
	if (!field && hints->domain_attr)
		field = unmet_domain(hints->domain_attr);
	return field;
}

int info_check(const struct fi_info *info)
{
	if (!info || !info->tx_attr || !info->rx_attr || !info->domain_attr)
		return fail(FI_EINVAL, "the fi_info is not from fi_getinfo()");

	const char *field = unmet(info);

	return field ? fail(FI_EINVAL, "the provider does not offer this %s", field) : 0;
}

/* libfabric has already dropped the providers that these lists leave out or exclude. */
static bool is_asked_for(const struct fi_info *hints)
{
	const char *hinted = hints && hints->fabric_attr ? hints->fabric_attr->prov_name : NULL;
	const char *variable = getenv("FI_PROVIDER");

	return (hinted && strcasestr(hinted, PROVIDER_NAME)) ||
	       (variable && strcasestr(variable, PROVIDER_NAME));
}

/*
 * The provider chooses keys: a peer may cache what one stands for, since none is used twice.
 * Remote addresses are offsets even if the hints allow FI_MR_VIRT_ADDR, since Open MPI 5 uses one
 * domain for two answers. Returns 0 if the program cannot work so.
 */
static int choose_mr_mode(uint32_t version, const struct fi_info *hints)
{
	const bool is_early = version < FI_VERSION(1, 5);

	if (!hints || !hints->domain_attr)
		return is_early ? MR_MODE_BASIC : FI_MR_PROV_KEY | FI_MR_ALLOCATED;

	int allowed = hints->domain_attr->mr_mode;

	if (allowed == MR_MODE_BASIC || (is_early && allowed == 0))
		return MR_MODE_BASIC;
	if (is_early || !(allowed & FI_MR_PROV_KEY))
		return 0;
	return allowed & (FI_MR_PROV_KEY | FI_MR_ALLOCATED);
}

static uint64_t choose_caps(uint64_t asked, int mr_mode)
{
	uint64_t caps = asked | DOMAIN_CAPS;

	if (!asked)
		return mr_mode ? ALL_CAPS : ALL_CAPS & ~(MEMORY_CAPS | MEMORY_WAYS);
	if (caps & MESSAGE_CAPS && !(caps & MESSAGE_WAYS))
		caps |= MESSAGE_WAYS;
	if (caps & MEMORY_CAPS && !(caps & MEMORY_WAYS))
		caps |= MEMORY_WAYS;
	return caps & FI_MSG && caps & FI_RECV ? caps | FI_MULTI_RECV : caps;
}

static void describe(struct fi_info *info, uint64_t caps, int mr_mode)
{
	info->caps = caps;
	*info->tx_attr = (struct fi_tx_attr){ .caps = caps & TX_CAPS,
					      .msg_order = ORDER,
					      .inject_size = INJECT_MAX,
					      .size = USUAL_DEPTH,
					      .iov_limit = IOV_LIMIT,
					      .rma_iov_limit = 1 };
	*info->rx_attr = (struct fi_rx_attr){ .caps = caps & RX_CAPS,
					      .msg_order = ORDER,
					      .size = USUAL_DEPTH,
					      .iov_limit = IOV_LIMIT };
	*info->ep_attr = (struct fi_ep_attr){ .type = FI_EP_RDM,
					      .protocol = PROTOCOL,
					      .protocol_version = 1,
					      .max_msg_size = SSIZE_MAX,
					      .max_order_raw_size = ADV_ATOMIC_MAX_BYTES,
					      .max_order_war_size = ADV_ATOMIC_MAX_BYTES,
					      .max_order_waw_size = ADV_ATOMIC_MAX_BYTES,
					      .mem_tag_format = TAG_FORMAT,
					      .tx_ctx_cnt = 1,
					      .rx_ctx_cnt = 1 };
	*info->domain_attr = (struct fi_domain_attr){ .name = strdup(PROVIDER_NAME),
						      .threading = FI_THREAD_SAFE,
						      .control_progress = FI_PROGRESS_AUTO,
						      .data_progress = FI_PROGRESS_MANUAL,
						      .resource_mgmt = FI_RM_ENABLED,
						      .mr_mode = mr_mode,
						      .mr_key_size = sizeof(uint64_t),
						      .cq_data_size = sizeof(uint64_t),
						      .cq_cnt = OBJECTS_MAX,
						      .ep_cnt = OBJECTS_MAX,
						      .tx_ctx_cnt = OBJECTS_MAX,
						      .rx_ctx_cnt = OBJECTS_MAX,
						      .max_ep_tx_ctx = 1,
						      .max_ep_rx_ctx = 1,
						      .cntr_cnt = OBJECTS_MAX,
						      .mr_iov_limit = 1,
						      .caps = DOMAIN_CAPS,
						      .max_err_data = SENTENCE_MAX,
						      .mr_cnt = OBJECTS_MAX };
	info->fabric_attr->name = strdup(PROVIDER_NAME);
}

#define FOLLOW(attr, field) \
	(info->attr->field = \
		 hints->attr && hints->attr->field ? hints->attr->field : info->attr->field)

/* Where the provider can do it either way, the answer is what the program has asked for. */
static void follow_hints(struct fi_info *info, const struct fi_info *hints)
{
	FOLLOW(tx_attr, op_flags);
	FOLLOW(tx_attr, size);
	FOLLOW(rx_attr, op_flags);
	FOLLOW(rx_attr, size);
	FOLLOW(ep_attr, mem_tag_format);
	FOLLOW(domain_attr, domain);
	FOLLOW(domain_attr, threading);
	FOLLOW(domain_attr, control_progress);
	FOLLOW(domain_attr, data_progress);
	FOLLOW(domain_attr, av_type);
	FOLLOW(fabric_attr, fabric);
}

static int set_address(void **address, size_t *length, const struct name *name)
{
	*address = malloc(sizeof(*name));
	if (!*address)
		return fail(FI_ENOMEM, "no memory for an address");
	*length = sizeof(*name);
	name_export(name, *address, length);
	return 0;
}

static int set_addresses(struct fi_info *info, const char *node, const char *service,
			 uint64_t flags, const struct fi_info *hints)
{
	const struct name *source = hints ? hints->src_addr : NULL;
	const struct name *destination = hints ? hints->dest_addr : NULL;
	struct name given, anywhere;
	int ret = 0;

	if (node || service) {
		ret = name_resolve(node, service, flags & FI_SOURCE, flags, &given);
		*(flags & FI_SOURCE ? &source : &destination) = &given;
	}
	if (ret == 0 && !source) {
		ret = name_resolve(NULL, NULL, true, 0, &anywhere);
		source = &anywhere;
	}
	if (ret == 0)
		ret = set_address(&info->src_addr, &info->src_addrlen, source);
	if (ret == 0 && destination)
		ret = set_address(&info->dest_addr, &info->dest_addrlen, destination);
	return ret;
}

int info_get(uint32_t version, const char *node, const char *service, uint64_t flags,
	     const struct fi_info *hints, struct fi_info **info)
{
	/* Some programs rank all providers: installing this one must not change their choice. */
	if (!is_asked_for(hints))
		return -FI_ENODATA;

	const int mr_mode = choose_mr_mode(version, hints);
	const uint64_t caps = choose_caps(hints ? hints->caps : 0, mr_mode);
	const char *field = hints ? unmet(hints) : NULL;

	if (!field && caps & MEMORY_CAPS && !mr_mode)
		field = "domain_attr->mr_mode without FI_MR_PROV_KEY";
	if (field) {
		FI_INFO(&provider, FI_LOG_CORE, "the provider does not offer this %s\n", field);
		return -FI_ENODATA;
	}

	struct fi_info *answer = fi_allocinfo();

	if (!answer)
		return -FI_ENOMEM;
	describe(answer, caps, mr_mode);
	if (hints)
		follow_hints(answer, hints);

	int ret = answer->domain_attr->name && answer->fabric_attr->name
			  ? set_addresses(answer, node, service, flags, hints)
			  : fail(FI_ENOMEM, "no memory for an fi_info");

	if (ret)
		fi_freeinfo(answer);
	else
		*info = answer;
	return logged(ret);
}
