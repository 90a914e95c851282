/*
 * The device's limits. The queries advertise them, and the verbs that create objects enforce them.
 */
#pragma once

#include "link/interface/send_queue.h"

enum {
	MAX_PD = 1 << 16,
	MAX_MW = 1 << 15,
	MAX_MR = REGION_COUNT - 1 - MAX_MW, /* index 0 is never used, so key 0 is never good */
	MAX_DM_SIZE = 256 * KIB,
	MAX_AH = 1 << 20,
	MAX_GROUPS = 256, /* each takes a descriptor */
	MAX_GROUP_QPS = 64,
	MAX_CQ = 1 << 16,
	MAX_CQE = (1 << 22) - 1,
	MAX_SRQ = 1 << 16,
	MAX_QP_WR = 1 << 15,
	MAX_SRQ_WR = 1 << 16,
	MAX_SGE = SGE_MAX,
	MAX_INLINE = 1024,
	MAX_READ_DEPTH = FETCHES_REMEMBERED,
	PORT_NUMBER = 1,
	PORT_MTU = DATAGRAM_MAX,
	DEFAULT_PKEY = 0xffff,
	/* A locally administered OUI: some programs treat real ones specially. */
	VENDOR_ID = 0x02ad7b,
};

#define MAX_MESSAGE (UINT32_C(1) << 31)
