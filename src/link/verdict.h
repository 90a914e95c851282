/* A responder's answer. These travel between processes. */
#pragma once

enum verdict {
	VERDICT_DONE = 0,
	VERDICT_UNANSWERED = 1, /* no such QP, not connected, or out of sequence */
	VERDICT_INVALID = 2,
	VERDICT_NO_ACCESS = 3,
	VERDICT_RESPONDER_FAULT = 4,
	VERDICT_NO_RECEIVE = 0x20, /* plus the responder's RNR timer code */
	VERDICT_RNR_TIMER_MASK = 0x1f,
};
