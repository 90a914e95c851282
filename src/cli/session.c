#include "cli/session.h"

#include "cli/command.h"
#include "util/bytes.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The low byte of such a tag is an enum control. */
#define TAG_CONTROL UINT64_C(0x6164766572620100)
#define CONTROL_KIND_BITS UINT64_C(0xff)

/* Lets a script start the two ends together. */
#define LISTENER_GRACE (500 * ADV_MS)
#define REDIAL_PAUSE (20 * ADV_MS)
/* Longer than peer_timeout, so that a link that keeps breaking is reported with its cause. */
#define WELCOME_TIMEOUT (31 * ADV_SEC)
#define FAILURE_LINGER (2 * ADV_SEC)
#define CLOSE_LINGER (10 * ADV_SEC)

static adv_op send_control(struct session *session, adv_peer to, enum control kind,
			   const void *bytes, size_t length, uint32_t flags)
{
	return adv_send(session->ep, to, TAG_CONTROL | kind, bytes, length, NULL,
			ADV_OPTS(op, .flags = flags));
}

static int64_t time_until(int64_t deadline)
{
	int64_t left = deadline - adv_now();

	return left > 0 ? left : 0;
}

/* ---- Failure ---- */

/* The other end hangs up once it has read the sentence; leaving first could overtake it. */
static void tell_failure(struct session *session, const char *sentence)
{
	int64_t deadline = adv_now() + FAILURE_LINGER;
	struct adv_event event;

	if (send_control(session, session->peer, CONTROL_FAILURE, sentence, strlen(sentence),
			 ADV_QUEUE) < 0)
		return;
	while (time_until(deadline) > 0) {
		if (adv_poll(session->ep, &event, 1, time_until(deadline)) != 1 ||
		    event.peer != session->peer)
			continue;
		if (event.type >= ADV_EV_PEER_DOWN ||
		    (event.type == ADV_EV_MESSAGE && event.tag == (TAG_CONTROL | CONTROL_FAILURE)))
			return;
	}
}

void session_fail(struct session *session, const char *format, ...)
{
	char sentence[ADV_SMALL];
	va_list args;

	va_start(args, format);
	vsnprintf(sentence, sizeof(sentence), format, args);
	va_end(args);
	if (!session->other_reports)
		say("%s", sentence);
	tell_failure(session, sentence);
	exit(EXIT_FAILURE);
}

void session_fail_call(struct session *session, int64_t result)
{
	const int64_t deadline = adv_now() + (result == -ENOTCONN ? FAILURE_LINGER : 0);
	char sentence[ADV_SMALL];
	struct adv_event event;

	snprintf(sentence, sizeof(sentence), "%s", adv_last_error());
	/* If the connection has ended, its events know why. DOWN comes once its QPs have drained.
	 */
	while (adv_poll(session->ep, &event, 1, time_until(deadline)) == 1) {
		if (!is_success(&event))
			session_handle(session, &event);
	}
	session_fail(session, "%s", sentence);
}

/* ---- Events ---- */

static void turn_away(struct session *session, adv_peer caller, const char *state)
{
	char sentence[ADV_SMALL];

	snprintf(sentence, sizeof(sentence), "it is 'adverb %s', %s", session->purpose, state);
	send_control(session, caller, CONTROL_FAILURE, sentence, strlen(sentence), 0);
	adv_disconnect(session->ep, caller, FAILURE_LINGER);
}

static void take_greeting(struct session *session, const struct adv_event *event)
{
	if (event->len != strlen(session->purpose) ||
	    memcmp(event->data, session->purpose, event->len) != 0)
		turn_away(session, event->peer, "which talks only to its like");
	else if (session->peer)
		turn_away(session, event->peer, "busy with another caller");
	else if (send_control(session, event->peer, CONTROL_WELCOME, NULL, 0, 0) == 0)
		session->peer = event->peer;
}

static void take_control(struct session *session, const struct adv_event *event)
{
	uint64_t kind = event->tag & CONTROL_KIND_BITS;

	if (event->len > ADV_SMALL)
		return;
	if (kind == CONTROL_GREETING) {
		take_greeting(session, event);
		return;
	}
	if (event->peer != session->peer)
		return;
	if (kind == CONTROL_FAILURE) {
		if (session->other_reports)
			exit(EXIT_FAILURE);
		die(EXIT_FAILURE, "%s gave up: %.*s", session->other, (int)event->len,
		    (const char *)event->data);
	}
	if (kind >= CONTROL_KINDS || event->len > sizeof(session->received[kind].bytes))
		session_fail(session, "%s speaks another version", session->other);

	struct control_message *message = &session->received[kind];

	message->waiting = true;
	message->length = event->len;
	copy_bytes(message->bytes, event->data, event->len);
}

void session_handle(struct session *session, const struct adv_event *event)
{
	if (event->type == ADV_EV_MESSAGE) {
		take_control(session, event);
		adv_msg_free(session->ep, event->msg);
	} else if (event->type == ADV_EV_DONE && event->status != -ECONNRESET) {
		/* A reset is followed by DOWN, which has the cause. */
		session_fail(session, "%s", adv_explain(session->ep, event));
	} else if (event->type >= ADV_EV_PEER_DOWN && event->peer == session->peer &&
		   !session_has(session, CONTROL_GOODBYE)) {
		die(EXIT_FAILURE, "lost %s: %s", session->other,
		    event->status ? adv_explain(session->ep, event) : "it hung up early");
	}
}

bool session_poll(struct session *session, struct adv_event *event, int64_t timeout)
{
	int count = adv_poll(session->ep, event, 1, timeout);

	if (count < 0 && count != -EINTR)
		session_fail_call(session, count);
	if (count == 1 && !is_success(event))
		session_handle(session, event);
	return count == 1;
}

/* ---- Control messages ---- */

void session_tell(struct session *session, enum control kind, const void *bytes, size_t length)
{
	adv_op op = send_control(session, session->peer, kind, bytes, length, ADV_QUEUE);

	session_check(session, adv_wait(session->ep, op, NULL));
}

void session_tell_number(struct session *session, enum control kind, uint64_t number)
{
	uint8_t bytes[sizeof(number)];

	put_le64(bytes, number);
	session_tell(session, kind, bytes, sizeof(bytes));
}

void session_await(struct session *session, enum control kind, void *bytes, size_t length)
{
	struct control_message *message = &session->received[kind];
	struct adv_event event;

	while (!message->waiting)
		session_poll(session, &event, session->spins ? 0 : ADV_FOREVER);
	if (message->length != length)
		session_fail(session, "%s speaks another version", session->other);
	if (length > 0)
		memcpy(bytes, message->bytes, length);
	message->waiting = false;
}

uint64_t session_await_number(struct session *session, enum control kind)
{
	uint8_t bytes[sizeof(uint64_t)];

	session_await(session, kind, bytes, sizeof(bytes));
	return get_le64(bytes);
}

/* ---- Meeting and parting ---- */

/* adv_open() gives -EINVAL for a bad setting too, but then also without an address. */
struct adv_ep *endpoint_open(const char *address, const struct adv_ep_opts *opts)
{
	char sentence[ADV_SMALL];
	struct adv_ep *ep;
	const int result = adv_open(address, opts, &ep);

	if (result >= 0)
		return ep;
	snprintf(sentence, sizeof(sentence), "%s", adv_last_error());
	if (result != -EINVAL || adv_open(NULL, opts, &ep) < 0)
		die(EXIT_FAILURE, "%s", sentence);
	adv_close(ep, 0);
	die(EXIT_USAGE, "%s", sentence);
}

/* Control messages are served, not received, so that no posted receive stands before the data's. */
static void open_endpoint(struct session *session, const char *address)
{
	session->ep = endpoint_open(address, NULL);
	if (adv_serve(session->ep, ADV_ANY_PEER, TAG_CONTROL, NULL,
		      ADV_OPTS(op, .ignore = CONTROL_KIND_BITS)) < 0)
		die(EXIT_FAILURE, "%s", adv_last_error());
}

void session_listen(struct session *session, const char *address, char actual[ADV_ADDR_MAX])
{
	open_endpoint(session, address);
	if (adv_address(session->ep, actual, ADV_ADDR_MAX) < 0)
		die(EXIT_FAILURE, "%s", adv_last_error());
}

void session_accept(struct session *session)
{
	struct adv_event event;

	while (!session->peer)
		session_poll(session, &event, ADV_FOREVER);
}

void session_serve(struct session *session, const char *address)
{
	const char *colon = strrchr(address, ':');
	char actual[ADV_ADDR_MAX];

	session_listen(session, address, actual);
	if (colon && strtoul(colon + 1, NULL, 10) == 0)
		say("listening on %s", actual);
	session_accept(session);
}

/* Returns whether the connection came up; if not, `event` is its DOWN. */
static bool dial(struct session *session, const char *address, struct adv_event *event)
{
	const int result = adv_connect(session->ep, address, NULL, &session->peer);

	if (result < 0)
		die(result == -EINVAL ? EXIT_USAGE : EXIT_FAILURE, "%s", adv_last_error());
	for (;;) {
		int count = adv_poll(session->ep, event, 1, ADV_FOREVER);

		if (count < 0 && count != -EINTR)
			die(EXIT_FAILURE, "%s", adv_last_error());
		if (count == 1 &&
		    (event->type == ADV_EV_PEER_UP || event->type == ADV_EV_PEER_DOWN))
			return event->type == ADV_EV_PEER_UP;
	}
}

void session_connect(struct session *session, const char *address)
{
	int64_t deadline = adv_now() + LISTENER_GRACE;
	struct adv_event event;

	open_endpoint(session, NULL);
	while (!dial(session, address, &event)) {
		if (event.status != -ECONNREFUSED || time_until(deadline) == 0)
			die(EXIT_FAILURE, "%s", adv_explain(session->ep, &event));
		session_poll(session, &event, REDIAL_PAUSE);
	}
	session_tell(session, CONTROL_GREETING, session->purpose, strlen(session->purpose));
	deadline = adv_now() + WELCOME_TIMEOUT;
	while (!session_has(session, CONTROL_WELCOME)) {
		if (time_until(deadline) == 0)
			die(EXIT_FAILURE, "%s does not answer as 'adverb %s --listen' would",
			    address, session->purpose);
		session_poll(session, &event, time_until(deadline));
	}
}

/* Only a goodbye can be lost here, and the other end reports that. */
void session_close(struct session *session)
{
	adv_close(session->ep, CLOSE_LINGER);
}
