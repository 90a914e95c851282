/* Dialling: each of the host's addresses in turn, and again later to persist or to resume. */
#include "msg/address.h"
#include "msg/endpoint.h"
#include "msg/line.h"
#include "util/fd.h"

#include <poll.h>
#include <stdio.h>

#define FIRST_BACKOFF MILLISECOND
/* TCP's own pauses grow until a healed network goes unnoticed for many seconds. */
#define REDIAL_PATIENCE (2 * SECOND)

static void connect_ended(struct watch *watch);
static void connect_is_slow(struct timer *timer);
static void dial_from_first(struct timer *timer);

void dial_pause(struct conn *conn, void (*fire)(struct timer *timer))
{
	struct dial *dial = &conn->dial;

	timer_start(&conn->ep->timers, &dial->retry, clock_after(dial->backoff), fire);
	dial->backoff =
		min_i64(dial->backoff ? 2 * dial->backoff : FIRST_BACKOFF, conn->ep->tune.backoff);
}

void dial_again(struct conn *conn)
{
	dial_pause(conn, dial_from_first);
}

/* With nobody listening, TCP can connect a socket to itself. */
static bool is_own_echo(int socket)
{
	struct sockaddr_storage ours = { 0 }, theirs = { 0 };
	socklen_t our_size = sizeof(ours), their_size = sizeof(theirs);

	return getsockname(socket, (struct sockaddr *)&ours, &our_size) == 0 &&
	       getpeername(socket, (struct sockaddr *)&theirs, &their_size) == 0 &&
	       memcmp(&ours, &theirs, our_size) == 0;
}

/* These return 0, or an errno after closing the line. */
static int say_hello(struct conn *conn)
{
	struct line *line = conn->line;
	int error = 0;
	socklen_t size = sizeof(error);

	getsockopt(line->watch.fd, SOL_SOCKET, SO_ERROR, &error, &size);
	if (!error)
		error = is_own_echo(line->watch.fd) ? ECONNREFUSED : -line_await_records(line);
	if (error) {
		line_close(line);
		return error;
	}

	conn->dial.attempt += conn->nic != NULL;

	const struct record hello = hello_make(conn, RECORD_HELLO);

	line_send(line, &hello);
	return 0;
}

static int try_address(struct conn *conn, const struct addrinfo *address)
{
	int fd = fd_own(socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));

	if (fd >= 0 && connect(fd, address->ai_addr, address->ai_addrlen) && errno != EINPROGRESS)
		fd_close(&fd);

	struct line *line = fd >= 0 ? line_open(conn->ep, fd, conn) : NULL;

	if (!line)
		return -negative_errno();
	/* On this host the outcome is known already, and the peer need not wait for our next poll.
	 */
	if (poll(&(struct pollfd){ .fd = fd, .events = POLLOUT }, 1, 0) > 0)
		return say_hello(conn);

	int error = -line_await_connect(line, connect_ended);

	if (error)
		line_close(line);
	else if (conn->nic)
		timer_start(&conn->ep->timers, &conn->dial.retry, clock_after(REDIAL_PATIENCE),
			    connect_is_slow);
	return error;
}

static void give_up(struct timer *timer)
{
	struct conn *conn = container_of(timer, struct conn, dial.retry);
	int error = conn->dial.error;

	if (conn->nic)
		conn_fail(conn,
			  fail(ECONNRESET, "the peer died: nobody is listening there any more"));
	else if (error == ECONNREFUSED)
		conn_fail(conn, fail(error, "nobody is listening there (connection refused)"));
	else
		conn_fail(conn, fail(error, "%m"));
}

static bool is_worth_redialling(const struct conn *conn)
{
	if (conn->dial.persistent || !conn->nic)
		return conn->dial.persistent;
	return conn->is_neighbour ? !resume_is_hopeless(conn) : conn->dial.error != ECONNREFUSED;
}

/* `error` is that of the address before. */
static void dial_onwards(struct conn *conn, int error)
{
	struct dial *dial = &conn->dial;

	for (; dial->current; dial->current = dial->current->ai_next) {
		error = try_address(conn, dial->current);
		if (!error)
			return;
	}
	dial->error = error;
	if (conn->nic || error != ECONNREFUSED)
		snprintf(conn->reason, sizeof(conn->reason), "cannot dial: %s", strerror(error));
	if (is_worth_redialling(conn))
		dial_again(conn);
	else /* in a poll, not under the call that dialled and may be about to post */
		timer_start(&conn->ep->timers, &dial->retry, clock_now(), give_up);
}

static void connect_ended(struct watch *watch)
{
	struct conn *conn = container_of(watch, struct line, watch)->conn;

	timer_stop(&conn->ep->timers, &conn->dial.retry);

	int error = say_hello(conn);

	if (error) {
		conn->dial.current = conn->dial.current->ai_next;
		dial_onwards(conn, error);
	}
}

static void connect_is_slow(struct timer *timer)
{
	struct conn *conn = container_of(timer, struct conn, dial.retry);

	line_abandon(conn->line);
	conn->dial.current = conn->dial.current->ai_next;
	dial_onwards(conn, ETIMEDOUT);
}

static void dial_from_first(struct timer *timer)
{
	struct conn *conn = container_of(timer, struct conn, dial.retry);

	conn->dial.current = conn->dial.addresses;
	dial_onwards(conn, EHOSTUNREACH);
}

void dial_begin(struct conn *conn)
{
	conn->dial.lazy = false;
	conn_start_timeout(conn);
	dial_from_first(&conn->dial.retry);
}

void dial_stop(struct conn *conn)
{
	timer_stop(&conn->ep->timers, &conn->dial.retry);
	conn->dial.lazy = false;
	conn->dial.backoff = 0;
}

void dial_forget(struct conn *conn)
{
	if (conn->dial.addresses)
		freeaddrinfo(conn->dial.addresses);
	conn->dial.addresses = conn->dial.current = NULL;
	conn->dial.persistent = false;
}

void dial_new_run(struct conn *conn)
{
	struct conn *next = conn_new_after(conn);

	if (!next)
		return;
	next->dial = (struct dial){ .addresses = conn->dial.addresses,
				    .persistent = conn->dial.persistent };
	conn->dial.addresses = NULL;
	next->known = true;
	next->timeout = conn->timeout;
	memcpy(next->address, conn->address, sizeof(next->address));
	conn->down.body.type = ADV_EV_PEER_RESTARTED;
	conn->down.body.next = next->handle;
	dial_begin(next);
}

static void take_first_welcome(struct conn *conn, const struct hello *welcome)
{
	const struct nic_set *set = &conn->ep->nics;
	const struct socket_ends ends = gids_of_socket(conn->line->watch.fd);
	struct path path = { .kind = PATH_NONE };

	if (welcome->dialler_nic < set->count && welcome->acceptor_nic < welcome->nic_count) {
		const struct reach ours = path_advertise(&set->nics[welcome->dialler_nic], &ends);
		const struct reach *theirs = &welcome->nics[welcome->acceptor_nic];

		path.kind = path_kind_between(&ours, theirs);
		memcpy(path.gid.raw, ours.gid, GID_SIZE);
		memcpy(path.peer_gid.raw, theirs->gid, GID_SIZE);
	}
	if (path.kind == PATH_NONE)
		conn_violation(conn, "it chose devices that cannot talk");
	else
		conn_establish(conn, welcome, welcome->dialler_nic, welcome->acceptor_nic, &path);
}

static void take_welcome(struct conn *conn, const struct hello *welcome)
{
	if (welcome->peer_incarnation != conn->ep->incarnation ||
	    (conn->incarnation && welcome->incarnation != conn->incarnation))
		conn_end(conn, -ESTALE, FAREWELL_STALE, "the answer is from, or for, another run");
	else if (welcome->version != WIRE_VERSION)
		conn_violation(conn, "it chose a protocol version that was not offered");
	else if (!conn->nic)
		take_first_welcome(conn, welcome);
	else if (welcome->token != conn->peer_token)
		conn_violation(conn, "it resumed another connection");
	else
		resume_on_new_line(conn);
}

/* Unlike a goodbye, it says nothing of what has arrived. */
static void take_refusal_to_resume(struct conn *conn, const struct goodbye *refusal)
{
	struct goodbye goodbye = *refusal;

	if (refusal->reason == FAREWELL_FULL || refusal->reason == FAREWELL_TIMEOUT) {
		line_close(conn->line);
		dial_again(conn);
		return;
	}
	if (refusal->reason == FAREWELL_ORDERLY)
		goodbye.reason = FAREWELL_FORGOTTEN;
	goodbye.received = conn->outbox.acknowledged;
	goodbye.credit = conn->outbox.credit;
	conn->has_new_run = refusal->reason == FAREWELL_STALE && !conn->symmetric;
	conn_take_goodbye(conn, &goodbye);
}

void dial_take_answer(struct conn *conn, const struct record *answer)
{
	if (answer->type == RECORD_WELCOME) {
		take_welcome(conn, &answer->hello);
	} else if (answer->type != RECORD_GOODBYE) {
		conn_violation(conn, "it did not answer the hello");
	} else if (conn->nic) {
		take_refusal_to_resume(conn, &answer->goodbye);
	} else if (answer->goodbye.reason == FAREWELL_CROSSED && conn->symmetric) {
		line_close(conn->line); /* the peer's own call is on its way */
		dial_again(conn);
	} else {
		conn_take_goodbye(conn, &answer->goodbye);
	}
}
