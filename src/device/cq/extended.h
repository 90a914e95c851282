/*
 * Extended CQs, which are read one completion and one field at a time. ibv_create_cq_ex() leads
 * here.
 */
#pragma once

#include "device/cq/cq.h"

struct ibv_cq_ex *cq_create_extended(struct ibv_context *context, struct ibv_cq_init_attr_ex *init);
