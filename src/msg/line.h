/*
 * A connection's TCP socket. It carries the set-up, and stays open to replace QPs. Each end says
 * goodbye before closing it. If it is lost without one, the end that dialled dials again.
 */
#pragma once

#include "msg/verbs/path.h"
#include "util/list.h"
#include "util/reactor.h"
#include "util/timer.h"

struct conn;

struct line {
	struct watch watch;
	struct adv_ep *ep;
	struct conn *conn; /* NULL for a caller that has not said hello */
	struct list_mark caller;
	struct timer caller_timeout;
	bool greeted; /* hello and welcome have passed */
	int error;    /* of a send, which a read would then take for a hang-up */
	size_t filled;
	uint8_t bytes[RECORD_MAX];
};

/* Takes the socket, even on failure, and watches it for records. NULL with the failure described.
 */
struct line *line_open(struct adv_ep *ep, int socket, struct conn *conn);
/* Watches for the end of a connect() instead, or for records again. */
int line_await_connect(struct line *line, void (*connected)(struct watch *watch));
int line_await_records(struct line *line);
void line_close(struct line *line);
/* Closes it with a reset, since a hang-up would say that this process has died. */
void line_abandon(struct line *line);
void line_keep_alive(const struct line *line);
/* A failure shows when the socket is next read. */
void line_send(struct line *line, const struct record *record);
/* Sends a goodbye, and closes it. */
void line_send_last(struct line *line, const struct record *record);

/* hello.c: what both ends say first, and which devices they choose. */
struct record hello_make(struct conn *conn, enum record_type type);

struct choice {
	uint8_t dialler_nic, acceptor_nic;
	struct path path;
};

/* For the acceptor. Returns FAREWELL_ORDERLY if there is a pair. */
enum farewell hello_choose(const struct line *line, const struct hello *hello,
			   struct choice *choice);

/* resume.c. `error` is 0 for a hang-up. */
void resume_after_loss(struct conn *conn, int error);
/* Whether a neighbour is known to have gone. */
bool resume_is_hopeless(const struct conn *conn);
/* The hellos have passed on a new socket. */
void resume_on_new_line(struct conn *conn);
void resume_take_hello(struct line *line, const struct hello *hello);
/* Ends the connections that wait for a run which this caller has replaced, or has forgotten. */
void resume_forget_predecessors(const struct line *line, const struct hello *hello);

/* dial.c */
void dial_begin(struct conn *conn);
/* Calls `fire` after a pause that doubles each time. */
void dial_pause(struct conn *conn, void (*fire)(struct timer *timer));
void dial_again(struct conn *conn);
void dial_stop(struct conn *conn);
/* It will never dial again. */
void dial_forget(struct conn *conn);
/* Makes the ended connection's DOWN a RESTARTED, with a successor that dials. */
void dial_new_run(struct conn *conn);
/* The first record on a connection that we made. */
void dial_take_answer(struct conn *conn, const struct record *answer);

/* listen.c */
int listen_start(struct adv_ep *ep, const char *address);
void listen_stop(struct adv_ep *ep);
/* The first record of a caller. */
void listen_take_hello(struct line *line, const struct record *record);
void listen_refuse(struct line *line, enum farewell reason);
/* The caller's socket becomes the connection's, and is sent the welcome. */
void listen_welcome(struct line *line, struct conn *conn, const struct choice *choice);
