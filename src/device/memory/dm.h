/*
 * Device memory, for ibv_alloc_dm() and its kin: a buffer that the program reaches only by copying,
 * or through a zero-based MR.
 */
#pragma once

#include "device/context/context.h"

struct dm {
	struct ibv_dm ibv;
	struct object object;
	uint32_t users;
	size_t length;
	uint8_t *bytes;
};

struct ibv_dm *dm_alloc(struct ibv_context *ibv_context, struct ibv_alloc_dm_attr *attr);
int dm_free(struct ibv_dm *ibv_dm);
struct ibv_mr *dm_register(struct ibv_pd *pd, struct ibv_dm *ibv_dm, uint64_t offset, size_t length,
			   unsigned access);
