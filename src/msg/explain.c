/* Sentences about failures. */
#include "msg/explain.h"

#include "msg/endpoint.h"

#include <stdio.h>

static const char *meaning(int status)
{
	switch (-status) {
	case ECANCELED:
		return "the operation was cancelled";
	case ETIMEDOUT:
		return "the operation's deadline passed";
	case ENOMSG:
		return "the peer cancelled the message, or failed, while it was being transferred";
	case EACCES:
		return "the peer has revoked the key, or its memory is no longer mapped";
	case ESTALE:
		return "the key is from another endpoint, or another run of this peer";
	case EFAULT:
		return "the buffer is not mapped, or cannot be registered for this use";
	case ENOMEM:
		return "there was no memory, or no locked memory, to register or retain the buffer";
	case ECOMM:
		return "the link broke under the atomic, which may or may not have taken effect";
	case ECONNRESET:
		return "the connection ended";
	default:
		return strerror(-status);
	}
}

const char *explain(const struct adv_ep *ep, const struct adv_event *event)
{
	static _Thread_local char text[ADV_ADDR_MAX + REASON_MAX + 64];
	const struct conn *conn = conn_named(ep, event->peer);
	bool about_end = event->type >= ADV_EV_PEER_DOWN || event->status == -ECONNRESET;

	if (conn && about_end && conn->state >= CONN_ENDING)
		snprintf(text, sizeof(text),
			 conn->announced ? "the connection to %s ended: %s"
					 : "cannot connect to %s: %s",
			 conn->address, conn->reason);
	else if (conn && event->type == ADV_EV_PEER_STALLED)
		snprintf(text, sizeof(text), "the link to %s broke%s%s", conn->address,
			 conn->reason[0] ? ": " : "", conn->reason);
	else if (event->status == 0)
		return "no error";
	else if (event->status == -EMSGSIZE)
		snprintf(text, sizeof(text), "a message of %llu bytes did not fit a buffer of %llu",
			 (unsigned long long)event->full_len, (unsigned long long)event->len);
	else
		snprintf(text, sizeof(text), "%s%s%s%s", meaning(event->status),
			 conn ? " (peer " : "", conn ? conn->address : "", conn ? ")" : "");
	return text;
}

EXPORT const char *adv_explain(struct adv_ep *ep, const struct adv_event *ev)
{
	endpoint_enter(ep);

	const char *text = explain(ep, ev);

	endpoint_leave(ep, 0);
	return text;
}

EXPORT const char *adv_last_error(void)
{
	return error_sentence();
}
