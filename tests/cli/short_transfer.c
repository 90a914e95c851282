/* A preload that drops the last byte of one transfer, for `adverb bench --verify` to find. */
#include <adverb.h>
#include <dlfcn.h>

enum { VICTIM_LENGTH = 5000, VICTIM_NUMBER = 49 };

#define REAL(function) ((__typeof__(function) *)dlsym(RTLD_NEXT, #function))

static unsigned accepted;

static size_t shorten(size_t length)
{
	return length - (length == VICTIM_LENGTH && accepted == VICTIM_NUMBER);
}

static adv_op count(size_t length, adv_op op)
{
	accepted += length == VICTIM_LENGTH && op >= 0;
	return op;
}

adv_op adv_send(struct adv_ep *ep, adv_peer to, uint64_t tag, const void *buf, size_t len,
		void *user, const struct adv_op_opts *opts)
{
	return count(len, REAL(adv_send)(ep, to, tag, buf, shorten(len), user, opts));
}

adv_op adv_put(struct adv_ep *ep, adv_peer to, const struct adv_key *key, uint64_t offset,
	       const struct iovec *iov, size_t n, void *user, const struct adv_op_opts *opts)
{
	const struct iovec piece = { iov->iov_base, shorten(iov->iov_len) };

	return count(iov->iov_len, REAL(adv_put)(ep, to, key, offset, &piece, n, user, opts));
}

adv_op adv_get(struct adv_ep *ep, adv_peer from, const struct adv_key *key, uint64_t offset,
	       const struct iovec *iov, size_t n, void *user, const struct adv_op_opts *opts)
{
	const struct iovec piece = { iov->iov_base, shorten(iov->iov_len) };

	return count(iov->iov_len, REAL(adv_get)(ep, from, key, offset, &piece, n, user, opts));
}
