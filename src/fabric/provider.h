/* What every part of the libfabric provider shares: its limits, its log and its way to fail. */
#pragma once

#include "util/error.h"

#include <adverb.h>
#include <rdma/fabric.h>
#include <rdma/fi_errno.h>
#include <rdma/providers/fi_log.h>
#include <rdma/providers/fi_prov.h>

#define PROVIDER_NAME "adverb"
#define UNUSED __attribute__((unused))

enum {
	INJECT_MAX = ADV_SMALL,
	IOV_LIMIT = 8,
	OPERATIONS_MAX = 1 << 22, /* pending on one endpoint */
	PEERS_MAX = 1 << 20,
	SENTENCE_MAX = 512,
};

/* A tag with the top bit set is the provider's own: see transfer/tags.h. */
#define USER_TAG_BITS (UINT64_MAX >> 1)

#define COMPLETION_LEVELS \
	(FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE)
#define TX_OP_FLAGS (FI_COMPLETION | FI_INJECT | COMPLETION_LEVELS)
#define RX_OP_FLAGS (FI_COMPLETION | FI_MULTI_RECV)

/* FI_MR_BASIC, which the headers of libfabric 2 warn about. */
enum { MR_MODE_BASIC = 1 };

extern struct fi_provider provider;

/*
 * A function that fails returns a negative libfabric error, and leaves a sentence with fail().
 * The call that the program made passes its result through logged().
 */
COLD int log_failure(int error);

static inline int logged(int result)
{
	return result < 0 ? log_failure(result) : result;
}

COLD int library_failure(int error);

/* Takes over the sentence of a call into adverb.h, if it has failed. */
static inline int64_t from_library(int64_t result)
{
	return unlikely(result < 0) ? library_failure((int)result) : result;
}

/* Fills any slot of a table of operations: it ignores its arguments, and gives -FI_ENOSYS. */
ssize_t unsupported(void);
#define UNSUPPORTED ((void *)unsupported)

#define FID_OPS(close_function, bind_function, control_function) \
	{ \
		.size = sizeof(struct fi_ops), .close = (close_function), .bind = (bind_function), \
		.control = (control_function), .ops_open = UNSUPPORTED \
	}

/* fi_cq_strerror() and fi_eq_strerror(). An error's `err_data` is its sentence. */
const char *error_text(int prov_errno, const void *err_data, char *buf, size_t len);
