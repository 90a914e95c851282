/*
 * The InfiniBand CM's messages, and their form as 256-byte management datagrams (MADs). The
 * exchange encodes and decodes them.
 */
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>

enum { CM_MAD_SIZE = 256, CM_PRIVATE_MAX = 224 };

/* In the order of their attribute IDs. */
enum cm_type {
	CM_NO_MESSAGE,
	CM_REQ,
	CM_MRA,
	CM_REJ,
	CM_REP,
	CM_RTU,
	CM_DREQ,
	CM_DREP,
	CM_SIDR_REQ,
	CM_SIDR_REP,
	CM_TYPE_COUNT,
};

enum cm_reason {
	CM_REJ_TIMEOUT = 4,
	CM_REJ_UNKNOWN_CONNECTION = 6,
	CM_REJ_NO_LISTENER = 8,
	CM_REJ_BAD_TRANSPORT = 9,
	CM_REJ_STALE = 10,
	CM_REJ_BAD_GID = 12,
	CM_REJ_BAD_MTU = 26,
	CM_REJ_CONSUMER = 28,
	CM_REJ_VENDOR_OPTION = 35,
};

enum cm_sidr_status { CM_SIDR_FOUND, CM_SIDR_NO_LISTENER, CM_SIDR_REJECTED };
enum cm_transport { CM_TRANSPORT_RC, CM_TRANSPORT_UC, CM_TRANSPORT_RD, CM_TRANSPORT_XRC };
/* What an MRA or a REJ answers. */
enum cm_subject { CM_ABOUT_REQ, CM_ABOUT_REP, CM_ABOUT_OTHER };

/* What one end says about its QP, in a REQ, a REP or a SIDR_REP. */
struct cm_terms {
	uint32_t qpn, psn, qkey;
	uint8_t responder_resources, initiator_depth;
	uint8_t retry_count, rnr_retry_count;
	uint8_t flow_control, srq;
};

struct cm_path {
	union ibv_gid source, destination;
	uint32_t flow_label;
	uint8_t traffic_class, hop_limit;
	uint8_t mtu; /* an enum ibv_mtu */
	uint8_t ack_timeout;
};

/* Members that a type does not carry are zero. Times are exponents: see cm_duration(). */
struct cm_message {
	enum cm_type type;
	uint64_t transaction;
	uint32_t sender_id, receiver_id;
	uint64_t service_id, guid;
	struct cm_terms terms;
	struct cm_path path;
	uint32_t xrc_qpn; /* a REP names an XRC target here, not in its terms */
	uint16_t reason;  /* of a REJ, or the status of a SIDR_REP */
	uint64_t detail;  /* the start of a REJ's additional information */
	uint8_t detail_length;
	uint8_t transport, transport_extension;
	uint8_t subject;
	uint8_t timeout; /* how long an answer may take */
	uint8_t max_retries;
	uint8_t private_data[CM_PRIVATE_MAX];
};

static inline bool cm_is_request(enum cm_type type)
{
	return type == CM_REQ || type == CM_SIDR_REQ;
}

static inline int64_t cm_duration(uint8_t exponent)
{
	return INT64_C(4096) << exponent;
}

/* Private data has no length on the wire: this many bytes always travel. */
uint8_t cm_private_size(enum cm_type type);
void cm_encode(const struct cm_message *message, uint8_t mad[CM_MAD_SIZE]);
/* False if the bytes are not a CM message of a type above. */
bool cm_decode(const uint8_t *mad, size_t length, struct cm_message *message);
