/* Memory that the program has registered. */
#pragma once

#include "msg/verbs/region.h"
#include "util/list.h"

struct adv_mem {
	struct adv_ep *ep;
	struct region region;
	uint32_t access; /* ADV_REMOTE_* */
	uint32_t users;	 /* operations that name it */
	uint64_t name;	 /* not 0 if the endpoint carries out the atomics on it */
	struct list_node in_endpoint, in_named;
};

bool mem_holds(const struct adv_mem *mem, const struct iovec *iov, size_t count);
struct adv_mem *mem_named(struct adv_ep *ep, uint64_t name);
void mem_free(struct adv_mem *mem);
