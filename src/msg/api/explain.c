#include "msg/api/explain.h"

#include "msg/api/endpoint.h"
#include "msg/connect/ending.h"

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
		return "the peer has revoked the key, or its memory is no longer mapped or refuses "
		       "this access";
	case ESTALE:
		return "the key is from another endpoint, or another run of this peer";
	case ENOMEM:
		return "there was no memory for the operation";
	case ECONNRESET:
		return "the connection ended";
	default:
		return strerror(-status);
	}
}

NOINLINE const char *explain(const struct adv_ep *ep, const struct adv_event *event)
{
	static _Thread_local char letters[ADV_ADDR_MAX + REASON_MAX + 64];
	struct text text = { letters, sizeof(letters), 0 };
	struct peer *peer = peer_named(&ep->core.peers, event->peer);
	const char *address = peer ? conn_of(peer)->address : "";

	if ((event->type >= ADV_EV_PEER_DOWN || event->status == -ECONNRESET) &&
	    ending_sentence(&ep->connector, event->peer, &text))
		return letters;
	if (peer && event->type == ADV_EV_PEER_STALLED)
		text_add(&text, "the link to %s broke%s%s", address, peer->reason[0] ? ": " : "",
			 peer->reason);
	else if (event->status == 0)
		return "no error";
	else if (event->status == -EMSGSIZE)
		text_add(&text, "a message of %llu bytes did not fit a buffer of %llu",
			 (unsigned long long)event->full_len, (unsigned long long)event->len);
	else
		text_add(&text, "%s%s%s%s", meaning(event->status), peer ? " (peer " : "", address,
			 peer ? ")" : "");
	return letters;
}

EXPORT const char *adv_explain(struct adv_ep *ep, const struct adv_event *ev)
{
	const struct call call = call_begin_quick(ep);
	const char *text = explain(ep, ev);

	call_end(&call, 0);
	return text;
}

EXPORT const char *adv_last_error(void)
{
	return error_sentence();
}
