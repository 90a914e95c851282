/*
 * Copies to and from local memory named by a scatter/gather list, for the device and both links.
 * Keys are checked at each access, not at posting, so memory is never touched after its
 * deregistration. Nothing is pinned, so a good key may lead to memory that has gone.
 */
#pragma once

#include "link/interface/rights.h"
#include "util/trap.h"

#include <infiniband/verbs.h>
#include <sys/uio.h>

enum { SGE_MAX = 32 };

struct sge_list {
	const struct ibv_sge *sge;
	uint32_t count;
	uint32_t pd;
	const struct rights *rights;
};

/* Lists the pieces of bytes [offset, offset + length). Returns how many, or -1 for a bad key. */
int sge_resolve(const struct sge_list *list, uint32_t access, uint32_t offset, uint32_t length,
		struct iovec pieces[SGE_MAX]);

/* Whether the first `length` bytes are all under good keys. */
bool sge_check(struct sge_list list, uint32_t access, uint32_t length);

/* Whether one entry holds those bytes under a good key; gives their address. */
static ALWAYS_INLINE bool sge_resolve_one(const struct sge_list *list, uint32_t access,
					  uint32_t offset, uint32_t length, void **bytes)
{
	const struct ibv_sge *sge = list->sge;
	uint64_t address;

	if (unlikely(list->count == 0 || (uint64_t)offset + length > sge->length ||
		     !region_resolve(list->rights, list->pd, access | ACCESS_BY_LKEY,
				     (struct keyed_range){ sge->addr + offset, length, sge->lkey },
				     &address)))
		return false;
	*bytes = pointer_from(address);
	return true;
}

bool sge_gather_pieces(const struct sge_list *list, uint32_t offset, void *to, uint32_t length);
bool sge_scatter_pieces(const struct sge_list *list, uint32_t offset, const void *from,
			uint32_t length);

/* A copy, so that only the slow branch needs the list in memory. */
#define SGE_LIST_COPY(list) \
	(&(struct sge_list){ (list).sge, (list).count, (list).pd, (list).rights })

/* These return false for a bad key, with nothing copied, or for memory that has gone. */
static ALWAYS_INLINE bool sge_gather(struct sge_list list, uint32_t offset, void *to,
				     uint32_t length)
{
	void *from;

	if (unlikely(!sge_resolve_one(&list, 0, offset, length, &from)))
		return sge_gather_pieces(SGE_LIST_COPY(list), offset, to, length);
	return trap_copy(to, from, length);
}

static ALWAYS_INLINE bool sge_scatter(struct sge_list list, uint32_t offset, const void *from,
				      uint32_t length)
{
	void *to;

	if (unlikely(!sge_resolve_one(&list, IBV_ACCESS_LOCAL_WRITE, offset, length, &to)))
		return sge_scatter_pieces(SGE_LIST_COPY(list), offset, from, length);
	return trap_copy(to, from, length);
}
