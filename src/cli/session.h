/*
 * A conversation between the two processes of `adverb cat` or `adverb bench`: meeting, control
 * messages, and an ending in which both know the cause of any failure. Calls that fail end the
 * process.
 */
#pragma once

#include "util/compiler.h"

#include <adverb.h>
#include <stdbool.h>
#include <stdnoreturn.h>

/* The tag of the subcommand's own messages. */
enum { TAG_DATA = 1 };

enum control {
	CONTROL_GREETING, /* to the listener: the subcommand's name */
	CONTROL_WELCOME,
	CONTROL_FAILURE, /* a sentence */
	CONTROL_GOODBYE, /* from the listener: all went well */
	CONTROL_PLAN,
	CONTROL_KEY,
	CONTROL_BEGIN,
	CONTROL_END,
	CONTROL_KINDS
};

/* The latest control message of a kind. The ends take turns, so one is room enough. */
struct control_message {
	bool waiting;
	size_t length;
	uint8_t bytes[128];
};

struct session {
	const char *purpose; /* both ends must give the same */
	const char *other;   /* what to call the other end */
	bool spins;	     /* never sleep while waiting */
	bool other_reports;  /* it shares our standard error, and speaks for both */

	struct adv_ep *ep;
	adv_peer peer;
	struct control_message received[CONTROL_KINDS];
};

/* Like adv_open(), but a failure exits: with EXIT_USAGE if the address is malformed. */
struct adv_ep *endpoint_open(const char *address, const struct adv_ep_opts *opts);

/* Opens the endpoint and writes its address to `actual`. */
void session_listen(struct session *session, const char *address, char actual[ADV_ADDR_MAX]);
/* Waits for the first caller with our purpose. All others are turned away. */
void session_accept(struct session *session);
/* Listens and accepts. Tells the user which port was picked if `address` leaves that open. */
void session_serve(struct session *session, const char *address);
void session_connect(struct session *session, const char *address);
void session_close(struct session *session);

/* Tells the other end why, and exits. */
PRINTF_LIKE(2, 3) noreturn void session_fail(struct session *session, const char *format, ...);
/* Like session_fail(), after a call on the endpoint has failed. */
COLD noreturn void session_fail_call(struct session *session, int64_t result);

static inline void session_check(struct session *session, int64_t result)
{
	if (unlikely(result < 0))
		session_fail_call(session, result);
}

static inline bool is_success(const struct adv_event *event)
{
	return event->type == ADV_EV_DONE && event->status == 0;
}

/* Takes every event for which is_success() is false. */
COLD void session_handle(struct session *session, const struct adv_event *event);
/* Waits up to `timeout` for one event, and returns whether there was one. */
bool session_poll(struct session *session, struct adv_event *event, int64_t timeout);

void session_tell(struct session *session, enum control kind, const void *bytes, size_t length);
void session_tell_number(struct session *session, enum control kind, uint64_t number);

static inline bool session_has(const struct session *session, enum control kind)
{
	return session->received[kind].waiting;
}

/* Wait for a control message and take it. Completions that come meanwhile are dropped. */
void session_await(struct session *session, enum control kind, void *bytes, size_t length);
uint64_t session_await_number(struct session *session, enum control kind);
