#include "device/explain/cause.h"

#include "diagnose/terms.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

struct phrase phrase_of(const char *format, ...)
{
	struct phrase phrase;
	va_list args;

	va_start(args, format);
	vsnprintf(phrase.text, sizeof(phrase.text), format, args);
	va_end(args);
	return phrase;
}

COLD struct refusal cause_in_key(const struct rights *rights, uint32_t qpn, uint32_t pd,
				 uint32_t access, struct keyed_range range)
{
	const struct region *region = region_of(rights, range.key);
	const uint32_t lacking = access & ~load_relaxed(&region->access);
	const uint32_t bound_qpn = load_relaxed(&region->bound_qpn);
	const uint64_t start = load_relaxed(&region->iova), size = load_relaxed(&region->length);

	if (range.key == 0 || !key_is_live(rights, range.key))
		return (struct refusal){ REFUSAL_UNKNOWN_KEY, .key = range.key };
	if (load_relaxed(&region->pd) != pd)
		return (struct refusal){ REFUSAL_OTHER_PD, .key = range.key };
	if (lacking & ACCESS_BY_LKEY)
		return (struct refusal){ REFUSAL_WINDOW_AS_LKEY, .key = range.key };
	if (lacking)
		return (struct refusal){ REFUSAL_KEY_LACKS_RIGHT, range.key, .amount = lacking };
	if (qpn && bound_qpn && bound_qpn != qpn)
		return (struct refusal){ REFUSAL_BOUND_ELSEWHERE, range.key, .amount = bound_qpn };
	if (range.iova < start)
		return (struct refusal){ REFUSAL_STARTS_BEFORE, range.key, start - range.iova,
					 .size = size };
	if (!range_fits(range.iova - start, range.length, size))
		return (struct refusal){ REFUSAL_ENDS_PAST, range.key,
					 range.iova - start + range.length - size, .size = size };
	return (struct refusal){ .cause = REFUSAL_NONE };
}

COLD struct refusal cause_in_list(struct sge_list list, uint32_t access, uint32_t length,
				  uint32_t *index)
{
	for (*index = 0; *index < list.count && length > 0; ++*index) {
		const struct ibv_sge *sge = &list.sge[*index];
		const struct keyed_range range = { sge->addr, min_u32(sge->length, length),
						   sge->lkey };
		const struct refusal refusal =
			cause_in_key(list.rights, 0, list.pd, access | ACCESS_BY_LKEY, range);

		if (range.length > 0 && refusal.cause != REFUSAL_NONE)
			return refusal;
		length -= (uint32_t)range.length;
	}
	*index = 0;
	return (struct refusal){ REFUSAL_UNMAPPED, .key = list.count ? list.sge->lkey : 0 };
}

static struct phrase about_key(const struct refusal *refusal)
{
	const uint32_t key = refusal->key;

	switch (refusal->cause) {
	case REFUSAL_UNKNOWN_KEY:
		return phrase_of("uses key %#x, which is wrong or has been deregistered", key);
	case REFUSAL_OTHER_PD:
		return phrase_of("uses region %#x, which is in another PD than the QP", key);
	case REFUSAL_WINDOW_AS_LKEY:
		return phrase_of("uses window %#x where it needs a region's lkey", key);
	case REFUSAL_KEY_LACKS_RIGHT:
		return phrase_of("needs %s on region %#x", access_name((unsigned)refusal->amount),
				 key);
	case REFUSAL_BOUND_ELSEWHERE:
		return phrase_of("uses window %#x, which is bound to QP %#" PRIx64, key,
				 refusal->amount);
	case REFUSAL_STARTS_BEFORE:
		return phrase_of("starts %" PRIu64 " bytes before region %#x (%" PRIu64 " bytes)",
				 refusal->amount, key, refusal->size);
	case REFUSAL_ENDS_PAST:
		return phrase_of("ends %" PRIu64 " bytes past region %#x (%" PRIu64 " bytes)",
				 refusal->amount, key, refusal->size);
	case REFUSAL_UNMAPPED:
		return phrase_of("meets unmapped or read-only memory of region %#x", key);
	default:
		return phrase_of(
			"cannot invalidate key %#x, which is no window of type 2 on the QP", key);
	}
}

static struct phrase about_silence(const struct refusal *refusal)
{
	const uint32_t qpn = refusal->qpn, amount = (uint32_t)refusal->amount;

	switch (refusal->cause) {
	case REFUSAL_NO_QP:
		return phrase_of("finds no QP %#x", qpn);
	case REFUSAL_OTHER_TYPE:
		return phrase_of("finds QP %#x to be of type %s", qpn, qp_type_name(amount));
	case REFUSAL_OTHER_STATE:
		return phrase_of("finds QP %#x in state %s", qpn, qp_state_name(amount));
	case REFUSAL_OTHER_LINK:
		return phrase_of("finds QP %#x connected over RoCEv2", qpn);
	case REFUSAL_OTHER_PEER:
		return phrase_of("finds QP %#x connected to QP %#x", qpn, amount);
	case REFUSAL_OTHER_PSN:
		return phrase_of("has an sq_psn other than the rq_psn, %#x, of QP %#x", amount,
				 qpn);
	default:
		return phrase_of("finds the port of QP %#x down", qpn);
	}
}

COLD struct phrase cause_phrase(const struct refusal *refusal)
{
	const uint32_t qpn = refusal->qpn;

	switch (refusal->cause) {
	case REFUSAL_UNKNOWN_KEY ... REFUSAL_CANNOT_INVALIDATE:
		return phrase_of("%s%s", refusal->in_receive ? "lands in a receive that " : "",
				 about_key(refusal).text);
	case REFUSAL_QP_LACKS_RIGHT:
		return phrase_of("needs %s in the qp_access_flags of QP %#x",
				 access_name((unsigned)refusal->amount), qpn);
	case REFUSAL_NO_READ_DEPTH:
		return phrase_of("needs a max_dest_rd_atomic above 0 on QP %#x", qpn);
	case REFUSAL_MISALIGNED:
		return phrase_of("is not aligned to 8 bytes");
	case REFUSAL_SHORT_RECEIVE:
		return phrase_of("does not fit the receive of %" PRIu64 " bytes on QP %#x",
				 refusal->amount, qpn);
	case REFUSAL_NO_SRQ:
		return phrase_of("finds no SRQ %#" PRIx64 " in the XRC domain of QP %#x",
				 refusal->amount, qpn);
	case REFUSAL_INJECTED:
		return phrase_of("meets an injected fault on QP %#x", qpn);
	case REFUSAL_NO_QP ... REFUSAL_PORT_DOWN:
		return about_silence(refusal);
	default:
		return phrase_of("does not fit the message so far, or the path MTU, of QP %#x",
				 qpn);
	}
}
