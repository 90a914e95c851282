/* The variants of registration, and what they mean for fork(). */
#include "preload/abi.h"
#include "util/number.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>

struct ibv_buf {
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

	(void)pd;
	if (!made)
		return NULL;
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

EXPORT struct ibv_mr *ibv_reg_buf_mr(struct ibv_pd *pd, struct ibv_buf *buf, void *addr,
				     size_t length, int access)
{
	if (!range_fits((uintptr_t)addr - (uintptr_t)buf->start, length, buf->size)) {
		errno = EINVAL;
		return NULL;
	}
	return ibv_reg_mr(pd, addr, length, access);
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
