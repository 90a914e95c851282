#include "diagnose/terms.h"

#include "util/compiler.h"
#include "util/flush.h"

#include <string.h>

#define STATUS(name) [IBV_WC_##name] = #name

const char *const status_words[] = {
	STATUS(SUCCESS),
	STATUS(LOC_LEN_ERR),
	STATUS(LOC_QP_OP_ERR),
	STATUS(LOC_EEC_OP_ERR),
	STATUS(LOC_PROT_ERR),
	STATUS(WR_FLUSH_ERR),
	STATUS(MW_BIND_ERR),
	STATUS(BAD_RESP_ERR),
	STATUS(LOC_ACCESS_ERR),
	STATUS(REM_INV_REQ_ERR),
	STATUS(REM_ACCESS_ERR),
	STATUS(REM_OP_ERR),
	STATUS(RETRY_EXC_ERR),
	STATUS(RNR_RETRY_EXC_ERR),
	STATUS(LOC_RDD_VIOL_ERR),
	STATUS(REM_INV_RD_REQ_ERR),
	STATUS(REM_ABORT_ERR),
	STATUS(INV_EECN_ERR),
	STATUS(INV_EEC_STATE_ERR),
	STATUS(FATAL_ERR),
	STATUS(RESP_TIMEOUT_ERR),
	STATUS(GENERAL_ERR),
	STATUS(TM_ERR),
	STATUS(TM_RNDV_INCOMPLETE),
	NULL,
};

static const char *pick(const char *const *names, size_t count, unsigned value)
{
	return value < count && names[value] ? names[value] : "(unknown)";
}

const char *status_name(unsigned status)
{
	return pick(status_words, ARRAY_SIZE(status_words), status);
}

const char *qp_state_name(unsigned state)
{
	static const char *const names[] = { "RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR" };

	return pick(names, ARRAY_SIZE(names), state);
}

const char *qp_type_name(unsigned type)
{
	static const char *const names[] = {
		[IBV_QPT_RC] = "RC",
		[IBV_QPT_UC] = "UC",
		[IBV_QPT_UD] = "UD",
		[IBV_QPT_RAW_PACKET] = "RAW_PACKET",
		[IBV_QPT_XRC_SEND] = "XRC_SEND",
		[IBV_QPT_XRC_RECV] = "XRC_RECV",
	};

	return pick(names, ARRAY_SIZE(names), type);
}

const char *errno_name(int code)
{
	const char *name = strerrorname_np(code);

	return name ? name : "(unknown)";
}

const char *access_name(unsigned access)
{
	static const char *const names[] = {
		"IBV_ACCESS_LOCAL_WRITE",     "IBV_ACCESS_REMOTE_WRITE",
		"IBV_ACCESS_REMOTE_READ",     "IBV_ACCESS_REMOTE_ATOMIC",
		"IBV_ACCESS_MW_BIND",	      [8] = "IBV_ACCESS_FLUSH_GLOBAL",
		"IBV_ACCESS_FLUSH_PERSISTENT"
	};

	return pick(names, ARRAY_SIZE(names), (unsigned)ffs((int)access) - 1);
}

const char *opcode_phrase(unsigned opcode)
{
	static const char *const phrases[] = {
		[IBV_WR_RDMA_WRITE] = "RDMA write",
		[IBV_WR_RDMA_WRITE_WITH_IMM] = "RDMA write with immediate data",
		[IBV_WR_SEND] = "send",
		[IBV_WR_SEND_WITH_IMM] = "send with immediate data",
		[IBV_WR_RDMA_READ] = "RDMA read",
		[IBV_WR_ATOMIC_CMP_AND_SWP] = "compare-and-swap",
		[IBV_WR_ATOMIC_FETCH_AND_ADD] = "fetch-and-add",
		[IBV_WR_LOCAL_INV] = "local invalidation",
		[IBV_WR_BIND_MW] = "window bind",
		[IBV_WR_SEND_WITH_INV] = "send with invalidate",
		[IBV_WR_TSO] = "TSO send",
		[OPCODE_FLUSH] = "FLUSH",
		[IBV_WR_ATOMIC_WRITE] = "atomic write",
	};

	return pick(phrases, ARRAY_SIZE(phrases), opcode);
}
