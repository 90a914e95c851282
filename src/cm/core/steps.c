#include "cm/core/steps.h"

// clang-format off
const struct cm_step cm_steps[CM_STATE_COUNT][CM_INPUT_COUNT] = {
[CM_IDLE] = {
	[CM_DO_CONNECT]    = { CM_REQ_SENT, .send = CM_REQ },
	[CM_DO_LOOK_UP]    = { CM_SIDR_SENT, .send = CM_SIDR_REQ },
	[CM_DO_RELEASE]    = { .next = CM_CLOSED },
	[CM_GOT_REQ]       = { CM_REQ_RECEIVED, .send = CM_MRA },
	[CM_GOT_SIDR_REQ]  = { .next = CM_SIDR_RECEIVED },
	[CM_PEER_GONE]     = { .next = CM_CLOSED },
},
[CM_REQ_SENT] = {
	[CM_GOT_MRA]       = { .next = CM_REQ_SENT },
	[CM_GOT_REP]       = { CM_REP_RECEIVED, .report = CM_REPORT_REPLY },
	[CM_GOT_REJ]       = { CM_CLOSED, .report = CM_REPORT_REJECTED },
	[CM_DO_REJECT]     = { CM_ANSWERED, CM_REJ, .reason = CM_REJ_CONSUMER },
	[CM_DO_RELEASE]    = { CM_ANSWERED, CM_REJ, .reason = CM_REJ_TIMEOUT },
	[CM_TIME_UP]       = { CM_ANSWERED, CM_REJ, CM_REPORT_UNREACHABLE, .reason = CM_REJ_TIMEOUT },
	[CM_PEER_GONE]     = { CM_CLOSED, .report = CM_REPORT_REJECTED, .reason = CM_REJ_NO_LISTENER },
},
[CM_REQ_RECEIVED] = {
	[CM_GOT_REQ]       = { CM_REQ_RECEIVED, .send = CM_MRA },
	[CM_GOT_REJ]       = { CM_CLOSED, .report = CM_REPORT_REJECTED },
	[CM_DO_ACCEPT]     = { CM_REP_SENT, .send = CM_REP },
	[CM_DO_REJECT]     = { CM_ANSWERED, CM_REJ, .reason = CM_REJ_CONSUMER },
	[CM_DO_RELEASE]    = { CM_ANSWERED, CM_REJ, .reason = CM_REJ_CONSUMER },
	[CM_PEER_GONE]     = { CM_CLOSED, .report = CM_REPORT_REJECTED, .reason = CM_REJ_TIMEOUT },
},
[CM_REP_SENT] = {
	[CM_GOT_REQ]       = { CM_REP_SENT, .repeat = true },
	[CM_GOT_MRA]       = { .next = CM_REP_SENT },
	[CM_GOT_RTU]       = { CM_ESTABLISHED, .report = CM_REPORT_ESTABLISHED },
	[CM_GOT_REJ]       = { CM_CLOSED, .report = CM_REPORT_REJECTED },
	[CM_GOT_DREQ]      = { CM_DREQ_RECEIVED, .report = CM_REPORT_DISCONNECTED },
	[CM_DO_NOTIFY]     = { CM_ESTABLISHED, .report = CM_REPORT_ESTABLISHED },
	[CM_DO_REJECT]     = { CM_ANSWERED, CM_REJ, .reason = CM_REJ_CONSUMER },
	[CM_DO_RELEASE]    = { CM_ANSWERED, CM_REJ, .reason = CM_REJ_CONSUMER },
	[CM_TIME_UP]       = { CM_ANSWERED, CM_REJ, CM_REPORT_UNREACHABLE, .reason = CM_REJ_TIMEOUT },
	[CM_PEER_GONE]     = { CM_CLOSED, .report = CM_REPORT_REJECTED, .reason = CM_REJ_CONSUMER },
},
[CM_REP_RECEIVED] = {
	[CM_GOT_REP]       = { CM_REP_RECEIVED, .send = CM_MRA },
	[CM_GOT_REJ]       = { CM_CLOSED, .report = CM_REPORT_REJECTED },
	[CM_GOT_DREQ]      = { CM_DREQ_RECEIVED, .report = CM_REPORT_DISCONNECTED },
	[CM_DO_CONFIRM]    = { CM_ESTABLISHED, .send = CM_RTU },
	[CM_DO_REJECT]     = { CM_ANSWERED, CM_REJ, .reason = CM_REJ_CONSUMER },
	[CM_DO_RELEASE]    = { CM_ANSWERED, CM_REJ, .reason = CM_REJ_CONSUMER },
	[CM_PEER_GONE]     = { CM_CLOSED, .report = CM_REPORT_REJECTED, .reason = CM_REJ_CONSUMER },
},
[CM_ESTABLISHED] = {
	[CM_GOT_REP]       = { CM_ESTABLISHED, .send = CM_RTU },
	[CM_GOT_REJ]       = { CM_CLOSED, .report = CM_REPORT_REJECTED },
	[CM_GOT_DREQ]      = { CM_DREQ_RECEIVED, .report = CM_REPORT_DISCONNECTED },
	[CM_DO_DISCONNECT] = { CM_DREQ_SENT, .send = CM_DREQ },
	[CM_DO_RELEASE]    = { CM_DREQ_SENT, .send = CM_DREQ },
	[CM_DO_ABANDON]    = { .next = CM_CLOSED },
	[CM_PEER_GONE]     = { CM_PEER_LEFT, .report = CM_REPORT_DISCONNECTED },
},
[CM_DREQ_SENT] = {
	[CM_GOT_DREP]      = { CM_TIMEWAIT, .report = CM_REPORT_DISCONNECTED },
	[CM_GOT_DREQ]      = { CM_TIMEWAIT, .send = CM_DREP, .report = CM_REPORT_DISCONNECTED },
	[CM_GOT_REJ]       = { CM_TIMEWAIT, .report = CM_REPORT_DISCONNECTED },
	[CM_TIME_UP]       = { CM_TIMEWAIT, .report = CM_REPORT_DISCONNECTED_UNANSWERED },
	[CM_PEER_GONE]     = { CM_TIMEWAIT, .report = CM_REPORT_DISCONNECTED },
},
[CM_DREQ_RECEIVED] = {
	[CM_DO_DISCONNECT] = { CM_TIMEWAIT, .send = CM_DREP },
	[CM_DO_RELEASE]    = { CM_TIMEWAIT, .send = CM_DREP },
	[CM_TIME_UP]       = { CM_PEER_LEFT, .send = CM_DREP },
	[CM_PEER_GONE]     = { .next = CM_PEER_LEFT },
},
[CM_PEER_LEFT] = {
	[CM_GOT_DREQ]      = { CM_PEER_LEFT, .send = CM_DREP },
	[CM_DO_DISCONNECT] = { .next = CM_TIMEWAIT },
	[CM_DO_RELEASE]    = { .next = CM_TIMEWAIT },
},
[CM_TIMEWAIT] = {
	[CM_GOT_REQ]       = { CM_TIMEWAIT, CM_REJ, .reason = CM_REJ_STALE },
	[CM_GOT_REP]       = { CM_TIMEWAIT, CM_REJ, .reason = CM_REJ_STALE },
	[CM_GOT_DREQ]      = { CM_TIMEWAIT, .send = CM_DREP },
	[CM_TIME_UP]       = { CM_CLOSED, .report = CM_REPORT_TIMEWAIT_EXIT },
},
[CM_SIDR_SENT] = {
	[CM_GOT_SIDR_REP]  = { CM_CLOSED, .report = CM_REPORT_LOOKED_UP },
	[CM_DO_RELEASE]    = { .next = CM_CLOSED },
	[CM_TIME_UP]       = { CM_CLOSED, .report = CM_REPORT_UNREACHABLE },
	[CM_PEER_GONE]     = { CM_CLOSED, .report = CM_REPORT_LOOKED_UP, .reason = CM_SIDR_NO_LISTENER },
},
[CM_SIDR_RECEIVED] = {
	[CM_DO_ACCEPT]     = { CM_ANSWERED, CM_SIDR_REP, .reason = CM_SIDR_FOUND },
	[CM_DO_REJECT]     = { CM_ANSWERED, CM_SIDR_REP, .reason = CM_SIDR_REJECTED },
	[CM_DO_RELEASE]    = { CM_ANSWERED, CM_SIDR_REP, .reason = CM_SIDR_REJECTED },
},
[CM_ANSWERED] = {
	[CM_GOT_REQ]       = { CM_ANSWERED, .repeat = true },
	[CM_GOT_REP]       = { CM_ANSWERED, .repeat = true },
	[CM_GOT_DREQ]      = { CM_ANSWERED, .repeat = true },
	[CM_GOT_SIDR_REQ]  = { CM_ANSWERED, .repeat = true },
	[CM_TIME_UP]       = { .next = CM_CLOSED },
	[CM_PEER_GONE]     = { .next = CM_CLOSED },
},
};

const enum cm_wait cm_waits[CM_STATE_COUNT] = {
	[CM_REQ_SENT]      = CM_WAIT_FOR_ANSWER,
	[CM_REP_SENT]      = CM_WAIT_FOR_ANSWER,
	[CM_DREQ_SENT]     = CM_WAIT_FOR_ANSWER,
	[CM_SIDR_SENT]     = CM_WAIT_FOR_ANSWER,
	[CM_DREQ_RECEIVED] = CM_WAIT_FOR_OWNER,
	[CM_TIMEWAIT]      = CM_WAIT_FOR_STRAYS,
	[CM_ANSWERED]      = CM_WAIT_FOR_STRAYS,
};
// clang-format on
