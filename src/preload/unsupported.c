/*
 * What the device does not offer. Left to libibverbs, these calls would follow a private pointer
 * that our objects lack, and crash. Each fails with EOPNOTSUPP in its own convention.
 */
#include "device/inspect.h"
#include "preload/abi.h"

#include <errno.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(misc-unused-parameters,readability-non-const-parameter): the ABI fixes them

static int refuse(const char *name)
{
	adv_device_refuse(name, EOPNOTSUPP, "the software device does not offer it");
	return EOPNOTSUPP;
}

static void *refuse_object(const char *name)
{
	refuse(name);
	return NULL;
}

/* Ethernet addresses */

EXPORT int ibv_resolve_eth_l2_from_gid(struct ibv_context *context, struct ibv_ah_attr *attr,
				       uint8_t eth_mac[ETHERNET_LL_SIZE], uint16_t *vid)
{
	return -refuse(__func__);
}

/* Extensions of QPs. librdmacm tries them on every connection, so they are not worth a line. */

EXPORT int ibv_query_ece(struct ibv_qp *qp, struct ibv_ece *ece)
{
	return errno = EOPNOTSUPP;
}

EXPORT int ibv_set_ece(struct ibv_qp *qp, struct ibv_ece *ece)
{
	return errno = EOPNOTSUPP;
}

/* Objects of another process */

EXPORT struct ibv_context *ibv_import_device(int cmd_fd)
{
	return refuse_object(__func__);
}

EXPORT struct ibv_pd *ibv_import_pd(struct ibv_context *context, uint32_t pd_handle)
{
	return refuse_object(__func__);
}

EXPORT void ibv_unimport_pd(struct ibv_pd *pd)
{
	refuse(__func__);
}

EXPORT struct ibv_mr *ibv_import_mr(struct ibv_pd *pd, uint32_t mr_handle)
{
	return refuse_object(__func__);
}

EXPORT void ibv_unimport_mr(struct ibv_mr *mr)
{
	refuse(__func__);
}

EXPORT struct ibv_dm *ibv_import_dm(struct ibv_context *context, uint32_t dm_handle)
{
	return refuse_object(__func__);
}

EXPORT void ibv_unimport_dm(struct ibv_dm *dm)
{
	refuse(__func__);
}

/* Other ways to register memory */

EXPORT struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length,
					uint64_t iova, int fd, int access)
{
	return refuse_object(__func__);
}

EXPORT int ibv_dm_export_dmabuf_fd(struct ibv_dm *dm)
{
	refuse(__func__);
	return -1;
}

EXPORT struct ibv_dmah *ibv_alloc_dmah(struct ibv_context *context, struct ibv_dmah_init_attr *attr)
{
	return refuse_object(__func__);
}

EXPORT int ibv_dealloc_dmah(struct ibv_dmah *dmah)
{
	return refuse(__func__);
}

/* Completion counters */

EXPORT int _ibv_query_comp_cntr_caps(struct ibv_context *context, struct ibv_comp_cntr_caps *caps,
				     size_t caps_size)
{
	return refuse(__func__);
}

EXPORT struct ibv_comp_cntr *ibv_create_comp_cntr(struct ibv_context *context,
						  struct ibv_comp_cntr_init_attr *cc_attr)
{
	return refuse_object(__func__);
}

EXPORT int ibv_destroy_comp_cntr(struct ibv_comp_cntr *comp_cntr)
{
	return refuse(__func__);
}

EXPORT int ibv_set_comp_cntr(struct ibv_comp_cntr *comp_cntr, uint64_t value)
{
	return refuse(__func__);
}

EXPORT int ibv_set_err_comp_cntr(struct ibv_comp_cntr *comp_cntr, uint64_t value)
{
	return refuse(__func__);
}

EXPORT int ibv_inc_comp_cntr(struct ibv_comp_cntr *comp_cntr, uint64_t amount)
{
	return refuse(__func__);
}

EXPORT int ibv_inc_err_comp_cntr(struct ibv_comp_cntr *comp_cntr, uint64_t amount)
{
	return refuse(__func__);
}

EXPORT int ibv_read_comp_cntr(struct ibv_comp_cntr *comp_cntr, uint64_t *value)
{
	return refuse(__func__);
}

EXPORT int ibv_read_err_comp_cntr(struct ibv_comp_cntr *comp_cntr, uint64_t *value)
{
	return refuse(__func__);
}

EXPORT int ibv_qp_attach_comp_cntr(struct ibv_qp *qp, struct ibv_comp_cntr *comp_cntr,
				   struct ibv_qp_attach_comp_cntr_attr *attr)
{
	return refuse(__func__);
}

// NOLINTEND(misc-unused-parameters,readability-non-const-parameter)
