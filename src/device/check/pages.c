/*
 * An adapter pins a region's pages, and goes on using them when the addresses have been unmapped.
 * To notice that, a region's mapping gets a mark that a new mapping lacks: a NUMA policy that
 * changes nothing, or where that is forbidden a lock on pages as they are touched. Marks stay,
 * since regions may overlap.
 */
#include "device/check/check.h"
#include "device/memory/window.h"
#include "diagnose/finding.h"
#include "util/valgrind.h"

#include <inttypes.h>
#include <linux/mempolicy.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum mark { MARK_NONE, MARK_POLICY, MARK_LOCK, MARK_LOST };

static void *page_of(uint64_t address)
{
	return pointer_from(address & ~((uint64_t)getpagesize() - 1));
}

static size_t span_of(uint64_t address, uint64_t length)
{
	return address % (uint64_t)getpagesize() + length;
}

static long sync_pages(uint64_t address, uint64_t length, int flags)
{
	return WITHOUT_VALGRIND_REPORTS(
		syscall(SYS_msync, page_of(address), span_of(address, length), flags));
}

static int policy_at(uint64_t address)
{
	int policy = MPOL_DEFAULT;

	syscall(SYS_get_mempolicy, &policy, NULL, 0, page_of(address), MPOL_F_ADDR);
	return policy;
}

/* Older kernels report MPOL_LOCAL as MPOL_PREFERRED. */
static bool has_programs_policy(uint64_t address)
{
	const int policy = policy_at(address);

	return policy != MPOL_DEFAULT && policy != MPOL_LOCAL && policy != MPOL_PREFERRED;
}

static bool is_marked(enum mark mark, uint64_t address)
{
	if (mark == MARK_POLICY)
		return policy_at(address) != MPOL_DEFAULT;
	if (mark == MARK_LOCK)
		return sync_pages(address, 1, MS_INVALIDATE) && errno == EBUSY;
	return mark == MARK_NONE;
}

static bool ends_are_marked(enum mark mark, uint64_t address, uint64_t length)
{
	return is_marked(mark, address) && is_marked(mark, address + length - 1);
}

static enum mark put_mark(uint64_t address, uint64_t length)
{
	if (has_programs_policy(address) || has_programs_policy(address + length - 1))
		return MARK_NONE;
	if (syscall(SYS_mbind, page_of(address), span_of(address, length), MPOL_LOCAL, NULL, 0,
		    0) == 0)
		return MARK_POLICY;
	return mlock2(page_of(address), span_of(address, length), MLOCK_ONFAULT) ? MARK_NONE
										 : MARK_LOCK;
}

/* Call before marking a region: its new mark would hide that an older region has lost its own. */
static void note_lost_marks(struct context *context, const struct key_slot *slot)
{
	const uint64_t start = (uintptr_t)slot->mr.addr, end = start + slot->mr.length;

	list_for_each(struct key_slot, older, &context->sets[OBJECT_MR].objects, object.node) {
		const uint64_t first = (uintptr_t)older->mr.addr;
		const uint64_t shared = first > start ? first : start;

		if (older != slot && shared < min_u64(end, first + older->mr.length) &&
		    !is_marked(older->mark, shared))
			older->mark = MARK_LOST;
	}
}

static bool is_on_demand(struct context *context, const struct key_slot *slot)
{
	return load_relaxed(&key_region(context, slot)->access) & IBV_ACCESS_ON_DEMAND;
}

COLD void check_registration(struct context *context, struct key_slot *slot)
{
	const uint64_t start = (uintptr_t)slot->mr.addr, length = slot->mr.length;
	const int saved = errno;

	slot->mark = MARK_NONE;
	if (length == 0 || slot->owner_users || is_on_demand(context, slot) ||
	    load_relaxed(&key_region(context, slot)->is_segment))
		return;
	note_lost_marks(context, slot);
	slot->mark = (uint8_t)put_mark(start, length);
	errno = saved;
}

COLD bool check_range(struct qp *qp, struct keyed_range range, const char *user)
{
	const struct key_slot *slot = key_find(qp->context, range.key);
	const struct rights *rights = qp->sq.rights;
	const int saved = errno;
	uint64_t address;

	if (!slot || range.length == 0 ||
	    !region_resolve(rights, load_relaxed(&region_of(rights, range.key)->pd), 0, range,
			    &address))
		return true;
	if (slot->is_window)
		slot = window_region(qp->context, slot);
	if (!slot)
		return true;

	const bool is_mapped = sync_pages(address, range.length, MS_ASYNC) == 0;

	if (!is_on_demand(qp->context, slot) &&
	    (!is_mapped || !ends_are_marked(slot->mark, address, range.length)))
		finding(FINDING_UNMAPPED,
			"QP %#x: the %s uses %" PRIu64 " bytes at %#" PRIx64
			", which were unmapped%s "
			"after region %#x was registered; an adapter would use the old pages",
			qp->sq.qpn, user, range.length, address,
			is_mapped ? " and mapped anew" : "", slot->mr.lkey);
	errno = saved;
	return is_mapped;
}

COLD bool check_list(struct qp *qp, struct sge_list list, const char *user)
{
	for (const struct ibv_sge *sge = list.sge; sge < list.sge + list.count; sge++)
		if (!check_range(qp, (struct keyed_range){ sge->addr, sge->length, sge->lkey },
				 user))
			return false;
	return true;
}
