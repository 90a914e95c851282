/*
 * A responder's answer to a request. The device gives it, and a link carries it to the requester,
 * so the values are part of the shared layout.
 */
#pragma once

enum ack_code {
	ACK_OK = 0,
	ACK_NONE = 1, /* no such QP, not connected, or out of sequence */
	NAK_INVALID = 2,
	NAK_NO_ACCESS = 3,
	NAK_RESPONDER_FAULT = 4,
	NAK_NO_RECEIVE = 0x20, /* plus the responder's RNR timer code */
	NAK_RNR_TIMER_MASK = 0x1f,
};
