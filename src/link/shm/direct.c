#include "link/shm/direct.h"

#include "link/common/names.h"
#include "link/shm/segments.h"

#include <errno.h>
#include <unistd.h>

/* Permission to touch the responder's memory, for as long as still_permitted() says so. */
struct permit {
	const struct qp_rights *qp;
	const struct region *region;
	uint32_t epoch, version, key, access;
	uint64_t address; /* of the WQE's first byte, in the responder's process */
};

/* One stretch of a copy. */
struct stretch {
	struct iovec local[1 + SGE_MAX]; /* the first is for the guard byte */
	size_t piece_count;		 /* after that one */
	uint64_t address;
	uint32_t length;
	bool order_last_byte;
};

static bool get_permit(const struct shm_sender *sender, const struct send_queue *sq,
		       const struct wqe *wqe, struct permit *permit)
{
	const struct rights *rights = &sender->peer.board->rights;
	const struct qp_rights *qp =
		&rights->qps[sq->peer_qpn - names_block_of(sq->peer_qpn).first];
	struct keyed_range range = { wqe->remote_address, wqe->length, wqe->rkey };

	permit->qp = qp;
	permit->epoch = load_acquire(&qp->epoch);
	permit->key = wqe->rkey;
	permit->region = region_of(rights, wqe->rkey);
	permit->version = load_acquire(&permit->region->version);
	permit->access =
		wqe->opcode == IBV_WR_RDMA_READ ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE;
	return permit->epoch != 0 && load_relaxed(&qp->peer_qpn) == sq->qpn &&
	       load_relaxed(&qp->opening) == sq->opening &&
	       load_relaxed(&qp->access) & permit->access &&
	       region_resolve_remote(rights, sq->peer_qpn, load_relaxed(&qp->pd), permit->access,
				     range, &permit->address);
}

static bool still_permitted(const struct permit *permit)
{
	return atomic_load(&permit->region->key) == permit->key &&
	       atomic_load(&permit->region->version) == permit->version &&
	       atomic_load(&permit->qp->epoch) == permit->epoch &&
	       atomic_load(&permit->qp->access) & permit->access;
}

static uint8_t *mapped_at(struct shm_sender *sender, const struct permit *permit, uint64_t address,
			  uint32_t length)
{
	return segment_borrowed(&sender->peer, permit->key,
				address - load_relaxed(&permit->region->base), length,
				permit->access == IBV_ACCESS_REMOTE_WRITE);
}

NOINLINE enum way direct_way(struct shm_sender *sender, const struct send_queue *sq,
			     const struct wqe *wqe)
{
	struct permit permit;

	if (!get_permit(sender, sq, wqe, &permit))
		return WAY_RING;
	if (load_relaxed(&permit.region->is_segment) && sender->peer.link->settings->use_mapped) {
		if (mapped_at(sender, &permit, permit.address, wqe->length))
			return WAY_MAPPED;
		segment_ask_for(&sender->peer, permit.key);
	}
	return sender->use_process_vm ? WAY_PROCESS_VM : WAY_RING;
}

static enum direct_result copy_mapped(struct shm_sender *sender, const struct permit *permit,
				      const struct stretch *stretch)
{
	uint8_t *remote = mapped_at(sender, permit, stretch->address, stretch->length);

	if (!remote)
		return DIRECT_DECLINED;
	for (size_t i = 1; i <= stretch->piece_count; i++) {
		const struct iovec *piece = &stretch->local[i];

		if (permit->access == IBV_ACCESS_REMOTE_READ
			    ? !trap_copy(piece->iov_base, remote, piece->iov_len)
			    : !trap_copy_in_order(remote, piece->iov_base, piece->iov_len))
			return DIRECT_BAD_LOCAL;
		remote += piece->iov_len;
	}
	return DIRECT_COPIED;
}

/*
 * Each call first touches a byte of the peer's guard page, which lies at a random address. If the
 * pid has passed to another process, that fails and nothing is copied.
 */
static enum direct_result copy_by_kernel(struct shm_sender *sender, const struct permit *permit,
					 const struct stretch *stretch)
{
	const ssize_t copied =
		(permit->access == IBV_ACCESS_REMOTE_READ ? process_vm_readv : process_vm_writev)(
			sender->peer.pid, stretch->local, stretch->piece_count + 1,
			(void *)sender->channel->copy.remote, COPY_PIECES, 0);

	if (copied < 0 &&
	    errno != ENOMEM) /* seccomp, Yama or the like forbid it, or the peer is gone */
		sender->use_process_vm = false;
	/* The kernel also stops at good pages that it cannot pin, such as a device's. */
	return copied == (ssize_t)stretch->length + 1 ? DIRECT_COPIED : DIRECT_DECLINED;
}

static pid_t this_thread(const struct shm_link *link)
{
	static _Thread_local pid_t process, thread;

	if (process != link->pid) {
		process = link->pid;
		thread = gettid();
	}
	return thread;
}

static void set_iovec(struct shared_iovec *iovec, uint64_t base, size_t length)
{
	store_relaxed(&iovec->base, (uintptr_t)base);
	store_relaxed(&iovec->length, length);
}

/*
 * The kernel reads the remote iovec from shared memory, where the responder empties it to revoke
 * the copy (see revoke.c). So a requester that is stopped just short of the call copies nothing.
 */
static enum direct_result copy_claimed(struct shm_sender *sender, const struct send_queue *sq,
				       const struct permit *permit, const struct stretch *stretch)
{
	struct shm_direct_copy *copy = &sender->channel->copy;
	size_t body = stretch->length - stretch->order_last_byte;
	enum direct_result result = DIRECT_DECLINED;

	if (atomic_load(&copy->emptying))
		return DIRECT_DECLINED;
	set_iovec(&copy->remote[COPY_GUARD], sender->peer.guard, 1);
	set_iovec(&copy->remote[COPY_BODY], stretch->address, body);
	set_iovec(&copy->remote[COPY_LAST_BYTE], stretch->address + body, stretch->length - body);
	store_relaxed(&copy->thread, this_thread(sender->peer.link));
	atomic_store(&copy->claim, sq->peer_qpn | (uint64_t)permit->key << 32);
	if (still_permitted(permit))
		result = sq->shm.way == WAY_MAPPED ? copy_mapped(sender, permit, stretch)
						   : copy_by_kernel(sender, permit, stretch);
	atomic_store(&copy->claim, 0);
	/* A whole copy by the kernel came before any revocation; loads and stores may have come
	 * after. */
	if (result == DIRECT_COPIED && sq->shm.way == WAY_PROCESS_VM)
		return result;
	return still_permitted(permit) ? result : DIRECT_DECLINED;
}

static bool find_local(const struct send_queue *sq, const struct wqe *wqe, struct stretch *stretch)
{
	struct sge_list list = wqe_sges(sq, wqe);
	int count = 1;

	if (wqe->flags & IBV_SEND_INLINE)
		stretch->local[1] = (struct iovec){ (void *)wqe->sge, wqe->length };
	else
		count = sge_resolve(&list,
				    wqe->opcode == IBV_WR_RDMA_READ ? IBV_ACCESS_LOCAL_WRITE : 0,
				    sq->offset, stretch->length, &stretch->local[1]);
	stretch->piece_count = (size_t)count;
	return count >= 0;
}

enum direct_result direct_copy(struct shm_sender *sender, const struct send_queue *sq,
			       const struct wqe *wqe, uint32_t length)
{
	struct shm_counters *counters = &sender->peer.link->counters;
	uint8_t guard_byte = 0;
	struct stretch stretch;
	struct permit permit;

	if (!get_permit(sender, sq, wqe, &permit))
		return DIRECT_DECLINED;
	stretch.local[0] = (struct iovec){ &guard_byte, 1 };
	stretch.address = permit.address + sq->offset;
	stretch.length = length;
	stretch.order_last_byte =
		wqe->opcode != IBV_WR_RDMA_READ && length > 1 &&
		sq->offset + length == wqe->length &&
		!(load_relaxed(&permit.region->access) & IBV_ACCESS_RELAXED_ORDERING);
	if (!find_local(sq, wqe, &stretch))
		return DIRECT_BAD_LOCAL;

	enum direct_result result = copy_claimed(sender, sq, &permit, &stretch);

	if (result == DIRECT_COPIED && sq->shm.way == WAY_MAPPED)
		counters->bytes_mapped += length;
	else if (result == DIRECT_COPIED)
		counters->bytes_process_vm += length;
	return result;
}
