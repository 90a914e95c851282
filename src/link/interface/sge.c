#include "link/interface/sge.h"

int sge_resolve(const struct sge_list *list, uint32_t access, uint32_t offset, uint32_t length,
		struct iovec pieces[SGE_MAX])
{
	int count = 0;

	for (uint32_t i = 0; i < list->count && length > 0; i++) {
		const struct ibv_sge *sge = &list->sge[i];

		if (offset >= sge->length) {
			offset -= sge->length;
			continue;
		}

		uint32_t taken = min_u32(sge->length - offset, length);
		struct keyed_range range = { sge->addr + offset, taken, sge->lkey };
		uint64_t address;

		if (!region_resolve(list->rights, list->pd, access | ACCESS_BY_LKEY, range,
				    &address))
			return -1;
		pieces[count++] = (struct iovec){ pointer_from(address), taken };
		offset = 0;
		length -= taken;
	}
	return count;
}

NOINLINE bool sge_check(struct sge_list list, uint32_t access, uint32_t length)
{
	struct iovec pieces[SGE_MAX];

	return sge_resolve(&list, access, 0, length, pieces) >= 0;
}

NOINLINE bool sge_gather_pieces(const struct sge_list *list, uint32_t offset, void *to,
				uint32_t length)
{
	struct iovec pieces[SGE_MAX];
	int count = sge_resolve(list, 0, offset, length, pieces);

	for (int i = 0; i < count; i++) {
		if (!trap_copy(to, pieces[i].iov_base, pieces[i].iov_len))
			return false;
		to = (uint8_t *)to + pieces[i].iov_len;
	}
	return count >= 0;
}

NOINLINE bool sge_scatter_pieces(const struct sge_list *list, uint32_t offset, const void *from,
				 uint32_t length)
{
	struct iovec pieces[SGE_MAX];
	const uint8_t *next = from;
	int count = sge_resolve(list, IBV_ACCESS_LOCAL_WRITE, offset, length, pieces);

	for (int i = 0; i < count; i++) {
		if (!trap_copy(pieces[i].iov_base, next, pieces[i].iov_len))
			return false;
		next += pieces[i].iov_len;
	}
	return count >= 0;
}
