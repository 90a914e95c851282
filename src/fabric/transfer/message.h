/* Sends and receives. Every call of libfabric's, tagged or not, becomes one of these. */
#pragma once

#include "fabric/transfer/operation.h"
#include "fabric/transfer/tags.h"

#include <rdma/fi_tagged.h>

/* `kind` is FI_MSG, with the tag UNTAGGED, or FI_TAGGED. The caller holds the lock. */
int message_send(struct endpoint *ep, uint64_t kind, const struct fi_msg_tagged *message,
		 uint64_t flags);
int message_receive(struct endpoint *ep, uint64_t kind, const struct fi_msg_tagged *message,
		    uint64_t flags);

static inline int check_tag(uint64_t kind, uint64_t tag)
{
	if (unlikely(kind == FI_TAGGED && tag > USER_TAG_BITS))
		return fail(FI_EINVAL, "a tag has 63 bits, and %#llx has more",
			    (unsigned long long)tag);
	return 0;
}
