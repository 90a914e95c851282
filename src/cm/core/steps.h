/* The state table of one connection, or of one SIDR look-up. The exchange follows it. */
#pragma once

#include "cm/core/message.h"

enum cm_state {
	CM_NO_STEP, /* in the table: the input means nothing in that state */
	CM_IDLE,
	CM_REQ_SENT,
	CM_REQ_RECEIVED,
	CM_REP_SENT,
	CM_REP_RECEIVED,
	CM_ESTABLISHED,
	CM_DREQ_SENT,
	CM_DREQ_RECEIVED, /* the peer waits for our owner to disconnect too */
	CM_PEER_LEFT,	  /* the peer waits no longer, but our owner has not disconnected */
	CM_TIMEWAIT,	  /* disconnected; the QPs' packets may still be on their way */
	CM_SIDR_SENT,
	CM_SIDR_RECEIVED,
	CM_ANSWERED, /* we had the last word, and repeat it to a peer that asks again */
	CM_CLOSED,
	CM_STATE_COUNT,
};

/* A message that arrives is the input of its type's number. */
enum cm_input {
	CM_GOT_REQ = CM_REQ,
	CM_GOT_MRA = CM_MRA,
	CM_GOT_REJ = CM_REJ,
	CM_GOT_REP = CM_REP,
	CM_GOT_RTU = CM_RTU,
	CM_GOT_DREQ = CM_DREQ,
	CM_GOT_DREP = CM_DREP,
	CM_GOT_SIDR_REQ = CM_SIDR_REQ,
	CM_GOT_SIDR_REP = CM_SIDR_REP,

	CM_DO_CONNECT,
	CM_DO_LOOK_UP,
	CM_DO_ACCEPT,
	CM_DO_REJECT,
	CM_DO_CONFIRM, /* the active side's QP is ready */
	CM_DO_NOTIFY,  /* data came before the RTU */
	CM_DO_DISCONNECT,
	CM_DO_RELEASE,
	CM_DO_ABANDON, /* release an XRC target, whose QP may live on */

	CM_TIME_UP, /* after the last retry, in a state that retries */
	CM_PEER_GONE,
	CM_NO_ROUTE, /* the network says that our messages do not arrive */
	CM_STALE,    /* the peer's QP has turned up in a newer connection */
	CM_INPUT_COUNT,
};

enum cm_report {
	CM_NO_REPORT,
	CM_REPORT_REPLY,
	CM_REPORT_ESTABLISHED,
	CM_REPORT_REJECTED,
	CM_REPORT_UNREACHABLE,
	CM_REPORT_DISCONNECTED,
	CM_REPORT_DISCONNECTED_UNANSWERED,
	CM_REPORT_TIMEWAIT_EXIT,
	CM_REPORT_LOOKED_UP, /* the reason is the SIDR status */
};

struct cm_step {
	enum cm_state next;
	enum cm_type send;
	enum cm_report report;
	uint16_t reason; /* for the message and the report, unless the input brings one */
	bool repeat;	 /* send our last message again */
};

enum cm_wait { CM_WAIT_FOR_EVER, CM_WAIT_FOR_ANSWER, CM_WAIT_FOR_OWNER, CM_WAIT_FOR_STRAYS };

extern const struct cm_step cm_steps[CM_STATE_COUNT][CM_INPUT_COUNT];
extern const enum cm_wait cm_waits[CM_STATE_COUNT];
