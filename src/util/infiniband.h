/* Numbers and sizes that InfiniBand and RoCE fix, for every part that speaks them. */
#pragma once

#include <infiniband/verbs.h>

enum {
	QPN_BITS = 24,
	QPN_MASK = (1 << QPN_BITS) - 1,
	MULTICAST_QPN = QPN_MASK,
	PSN_MASK = (1 << 24) - 1,
	FLOW_LABEL_MASK = (1 << 20) - 1,
	GRH_SIZE = 40,
	RNR_RETRY_FOR_EVER = 7,
	ROCE_UDP_PORT = 4791,
};

static inline uint32_t mtu_bytes(enum ibv_mtu mtu)
{
	return 128U << mtu;
}

/* `mtu` is in bytes. */
static inline uint32_t packets_for(uint32_t length, uint32_t mtu)
{
	return length == 0 ? 1 : ((length - 1) >> __builtin_ctz(mtu)) + 1;
}
