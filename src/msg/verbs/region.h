/* Memory that is registered on every device of an endpoint. */
#pragma once

#include "msg/verbs/nic_set.h"

enum region_origin { REGION_BORROWED, REGION_MAPPED, REGION_FROM_DEVICE };

struct region {
	uint8_t *base;
	size_t length;
	enum region_origin origin;
	uint32_t allocator; /* REGION_FROM_DEVICE: deregistering there frees it */
	struct ibv_mr *mrs[NICS_MAX];
};

int region_register(struct nic_set *set, void *base, size_t length, unsigned access,
		    struct region *region);
/* Zeroed, and from the built-in device where there is one, so that local peers can map it. */
int region_allocate(struct nic_set *set, size_t length, unsigned access, struct region *region);
void region_release(struct nic_set *set, struct region *region);
