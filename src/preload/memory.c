/* The variants of registration, and what they mean for fork(). */
#include "device/inspect.h"
#include "preload/abi.h"
#include "util/number.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>

struct ibv_buf {
	struct ibv_pd *pd;
	void *start;
	size_t size;
};

EXPORT struct ibv_mr *ibv_reg_mr_iova(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
				      int access)
{
	return adv_device_verbs()->reg_mr_iova2(pd, addr, length, iova, (unsigned)access);
}

EXPORT struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
	return ibv_reg_mr_iova(pd, addr, length, (uintptr_t)addr, access);
}

/* Ordinary pages: such a buffer may be registered in parts, and outlives its regions. */
EXPORT void *ibv_alloc_buf(struct ibv_pd *pd, size_t size, struct ibv_buf **buf)
{
	struct ibv_buf *made = malloc(sizeof(*made));

	if (!made)
		return NULL;
	made->pd = pd;
	made->size = size;
	made->start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (made->start == MAP_FAILED) {
		free(made);
		return NULL;
	}
	*buf = made;
	return made->start;
}

EXPORT void ibv_free_buf(struct ibv_buf *buf)
{
	munmap(buf->start, buf->size);
	free(buf);
}

EXPORT int ibv_export_buf_dmabuf_fd(struct ibv_buf *buf)
{
	(void)buf;
	errno = ENODATA; /* the answer for a buffer that is no dma-buf */
	return -1;
}

static bool buffer_holds(const struct ibv_buf *buf, const struct ibv_pd *pd, const void *addr,
			 size_t length)
{
	return buf && buf->pd == pd &&
	       range_fits((uintptr_t)addr - (uintptr_t)buf->start, length, buf->size);
}

static struct ibv_mr *refuse_region(const char *name, int code, const char *cause)
{
	adv_device_refuse(name, code, cause);
	return NULL;
}

EXPORT struct ibv_mr *ibv_reg_buf_mr(struct ibv_pd *pd, struct ibv_buf *buf, void *addr,
				     size_t length, int access)
{
	if (!buffer_holds(buf, pd, addr, length))
		return refuse_region(__func__, EINVAL, "the range is not in a buffer of that PD");
	return ibv_reg_mr(pd, addr, length, access);
}

EXPORT struct ibv_mr *ibv_reg_mr_ex(struct ibv_pd *pd, struct ibv_mr_init_attr *mr_init_attr)
{
	/* An older caller's structure is shorter: read only what its mask names. */
	const struct mr_request *request = (const struct mr_request *)mr_init_attr;
	const uint64_t given = request->given;

	if (given & ~(uint64_t)(MR_GIVEN_IOVA | MR_GIVEN_ADDR | MR_GIVEN_BUF))
		return refuse_region(__func__, EOPNOTSUPP,
				     "the device has no dma-buf or DMA handles");
	if (!(given & MR_GIVEN_ADDR) ||
	    ((given & MR_GIVEN_BUF) &&
	     !buffer_holds(request->buf, pd, request->addr, request->length)))
		return refuse_region(__func__, EINVAL,
				     "it needs an address, within its buffer if it has one");
	return ibv_reg_mr_iova(pd, request->addr, request->length,
			       given & MR_GIVEN_IOVA ? request->iova : (uintptr_t)request->addr,
			       request->access);
}

/* Nothing is pinned, so copy-on-write cannot part a region from its pages. */
EXPORT int ibv_fork_init(void)
{
	return 0;
}

EXPORT enum ibv_fork_status ibv_is_fork_initialized(void)
{
	return IBV_FORK_UNNEEDED;
}
