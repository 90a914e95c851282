/* What the device advertises, and enforces. */
#pragma once

#include "link/sge.h"

enum {
	MAX_PD = 1 << 16,
	MAX_MR = REGION_COUNT - 1, /* index 0 is never used, so key 0 is never good */
	MAX_CQ = 1 << 16,
	MAX_CQE = (1 << 22) - 1,
	MAX_SRQ = 1 << 16,
	MAX_QP_WR = 1 << 15,
	MAX_SRQ_WR = 1 << 16,
	MAX_SGE = SGE_MAX,
	MAX_INLINE = 1024,
	MAX_READ_DEPTH = 16,
	PORT_NUMBER = 1,
	DEFAULT_PKEY = 0xffff,
};

#define MAX_MESSAGE (UINT32_C(1) << 31)
