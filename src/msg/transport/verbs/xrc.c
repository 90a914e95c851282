#include "msg/transport/verbs/xrc.h"

#include "msg/transport/verbs/nic.h"
#include "util/error.h"
#include "util/fd.h"
#include "util/random.h"

#include <fcntl.h>
#include <isa-l/crc64.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

int xrc_open_file(const char *path, int *fd)
{
	char usual[PATH_MAX];
	struct stat status;

	*fd = -1;
	if (strcasecmp(path, "private") == 0)
		return 0;
	snprintf(usual, sizeof(usual), "/tmp/adverb-xrc-%u", geteuid());
	path = *path ? path : usual;
	*fd = fd_own(open(path, O_RDONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600));
	if (*fd < 0)
		return fail(errno, "cannot open the XRC domain's file '%s': %m", path);
	if (fstat(*fd, &status) == 0 && status.st_uid == geteuid() && !(status.st_mode & 077))
		return 0;
	fd_close(fd);
	return fail(EACCES, "the XRC domain's file '%s' must be this user's, with mode 0600", path);
}

/* A domain belongs to one inode on one device. */
static uint64_t identify(const struct nic *nic, int file)
{
	struct stat status;

	if (file < 0 || fstat(file, &status))
		return random_u64() | 1;

	const union ibv_gid *gid = &nic->gids.entries[0].gid;
	const uint64_t facts[] = { status.st_dev,
				   status.st_ino,
				   nic->limits.node_guid,
				   nic->reach.flags & REACH_SHARED_MEMORY ? nic->reach.domain : 0,
				   gid->global.subnet_prefix,
				   gid->global.interface_id };

	return crc64_ecma_refl(0, (const unsigned char *)facts, sizeof(facts)) | 1;
}

int xrc_open(struct nic *nic, int file, uint32_t receives)
{
	struct nic_xrc *xrc = &nic->xrc;
	struct ibv_xrcd_init_attr domain = { IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS,
					     file, O_CREAT };
	struct ibv_srq_init_attr_ex srq = {
		.attr = { .max_wr = receives, .max_sge = 1 },
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
			     IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ,
		.srq_type = IBV_SRQT_XRC,
		.pd = nic->pd,
		.cq = nic->cq,
	};

	if (!(nic->limits.device_cap_flags & IBV_DEVICE_XRC))
		return fail(EINVAL, "sharing=xrc needs XRC, which %s lacks", nic_name(nic));
	srq.xrcd = xrc->domain = ibv_open_xrcd(nic->context, &domain);
	if (!xrc->domain)
		return nic_fail(nic, errno, "open an XRC domain");
	xrc->srq = ibv_create_srq_ex(nic->context, &srq);
	if (!xrc->srq || srq.attr.max_wr < receives)
		return nic_fail(nic, xrc->srq ? ENOSPC : errno, "create a large enough XRC SRQ");

	const int error = ibv_get_srq_num(xrc->srq, &xrc->srq_number);

	if (error)
		return nic_fail(nic, error, "learn the number of an SRQ");
	if (nic->built_in)
		adv_device_reuse_receives(xrc->srq);
	xrc->identity = identify(nic, file);
	return 0;
}

void xrc_close(struct nic *nic)
{
	if (nic->xrc.srq)
		nic->verbs->destroy_srq(nic->xrc.srq);
	if (nic->xrc.domain)
		ibv_close_xrcd(nic->xrc.domain);
}

static struct ibv_qp *initialise(struct nic *nic, struct ibv_qp *qp, const struct ibv_qp_cap *asked,
				 const struct ibv_qp_cap *granted)
{
	if (qp)
		return nic_initialise_qp(nic, qp, LANE_CONTROL, asked, granted);
	nic_fail(nic, errno, "create an XRC QP");
	return NULL;
}

struct ibv_qp *xrc_create_sender(struct nic *nic, uint32_t depth)
{
	const struct ibv_qp_cap asked = { depth, .max_send_sge = 1,
					  .max_inline_data = FRAME_HEADER };
	struct ibv_qp_init_attr init = { .send_cq = nic->cq,
					 .cap = asked,
					 .qp_type = IBV_QPT_XRC_SEND };

	return initialise(nic, nic->verbs->create_qp(nic->pd, &init), &asked, &init.cap);
}

struct ibv_qp *xrc_create_target(struct nic *nic)
{
	struct ibv_qp_init_attr_ex init = { .qp_type = IBV_QPT_XRC_RECV,
					    .comp_mask = IBV_QP_INIT_ATTR_XRCD,
					    .xrcd = nic->xrc.domain };

	return initialise(nic, ibv_create_qp_ex(nic->context, &init), &init.cap, &init.cap);
}

struct ibv_qp *xrc_open_target(struct nic *nic, uint32_t qpn)
{
	struct ibv_qp_open_attr attr = {
		.comp_mask = IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE,
		.qp_num = qpn,
		.xrcd = nic->xrc.domain,
		.qp_type = IBV_QPT_XRC_RECV,
	};
	struct ibv_qp *qp = ibv_open_qp(nic->context, &attr);

	if (!qp)
		nic_fail(nic, errno, "open an XRC target QP");
	return qp;
}
