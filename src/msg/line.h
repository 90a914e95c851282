/*
 * A connection's TCP socket. It carries the set-up, and stays open to replace QPs. Each end says
 * goodbye before closing it, so a hang-up without one means that the peer has died.
 */
#pragma once

#include "msg/wire/record.h"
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
/* A failure shows when the socket is next read. */
void line_send(struct line *line, const struct record *record);

/* hello.c: what both ends say first. */
struct record hello_make(const struct conn *conn, enum record_type type);
/* Whether these two devices can talk. */
bool hello_reaches(const struct reach *ours, const struct reach *theirs);

/* dial.c */
void dial_begin(struct conn *conn);
void dial_stop(struct conn *conn);
/* The first record on a connection that we made. */
void dial_take_answer(struct conn *conn, const struct record *answer);

/* listen.c */
int listen_start(struct adv_ep *ep, const char *address);
void listen_stop(struct adv_ep *ep);
/* The first record of a caller. */
void listen_take_hello(struct line *line, const struct record *record);
void listen_refuse(struct line *line, enum farewell reason);
/* The open connection to this incarnation that either end may have dialled, or NULL. */
struct conn *symmetric_conn(struct adv_ep *ep, uint64_t incarnation);
