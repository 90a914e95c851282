/* Memory that the program has registered. */
#pragma once

#include "msg/verbs/region.h"
#include "util/list.h"

struct adv_mem {
	struct adv_ep *ep;
	struct region region;
	uint32_t access; /* ADV_REMOTE_* */
	uint32_t users;	 /* operations that name it */
	struct list_node in_endpoint;
};

bool mem_holds(const struct adv_mem *mem, const struct iovec *iov, size_t count);
void mem_free(struct adv_mem *mem);
