/* The constants of the FLUSH operation, for the device and the links. rdma-core 44 lacks them. */
#pragma once

#include <infiniband/verbs.h>

#define OPCODE_FLUSH ((enum ibv_wr_opcode)14)
#define COMPLETION_FLUSH ((enum ibv_wc_opcode)8)

enum {
	QP_WITH_FLUSH = 1 << 11,
	ACCESS_FLUSH_GLOBAL = 1 << 8,
	ACCESS_FLUSH_PERSISTENT = 1 << 9,

	/* The FLUSH header: the placement types, and above them the selectivity level. */
	FLUSH_TYPES = 3,
	FLUSH_TYPE_TO_ACCESS_SHIFT = 8,
	FLUSH_LEVEL_SHIFT = 4,
	FLUSH_WHOLE_REGION = 1 << FLUSH_LEVEL_SHIFT,
};
