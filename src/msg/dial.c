/* Making a connection: each of the host's addresses in turn, and again later if asked to persist.
 */
#include "msg/address.h"
#include "msg/endpoint.h"
#include "msg/line.h"
#include "util/fd.h"

#include <poll.h>

#define FIRST_BACKOFF (2 * MILLISECOND)
#define LONGEST_BACKOFF (250 * MILLISECOND)

static void connect_ended(struct watch *watch);
static void dial_from_first(struct timer *timer);

static void dial_later(struct conn *conn)
{
	struct dial *dial = &conn->dial;

	dial->backoff = dial->backoff ? min_i64(2 * dial->backoff, LONGEST_BACKOFF) : FIRST_BACKOFF;
	timer_start(&conn->ep->timers, &dial->retry, clock_after(dial->backoff), dial_from_first);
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
	return error;
}

static void give_up(struct timer *timer)
{
	struct conn *conn = container_of(timer, struct conn, dial.retry);
	int error = conn->dial.error;

	if (error == ECONNREFUSED)
		conn_fail(conn, fail(error, "nobody is listening there (connection refused)"));
	else
		conn_fail(conn, fail(error, "%m"));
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
	if (dial->persistent)
		dial_later(conn);
	else /* in a poll, not under the call that dialled and may be about to post */
		timer_start(&conn->ep->timers, &dial->retry, clock_now(), give_up);
}

static void connect_ended(struct watch *watch)
{
	struct conn *conn = container_of(watch, struct line, watch)->conn;
	int error = say_hello(conn);

	if (error) {
		conn->dial.current = conn->dial.current->ai_next;
		dial_onwards(conn, error);
	}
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
	struct dial *dial = &conn->dial;

	timer_stop(&conn->ep->timers, &dial->retry);
	if (dial->addresses)
		freeaddrinfo(dial->addresses);
	*dial = (struct dial){ 0 };
}

static void take_welcome(struct conn *conn, const struct hello *welcome)
{
	const struct adv_ep *ep = conn->ep;

	if (welcome->peer_incarnation != ep->incarnation ||
	    (conn->incarnation && welcome->incarnation != conn->incarnation))
		conn_end(conn, -ESTALE, FAREWELL_STALE, "the answer is from, or for, another run");
	else if (welcome->dialler_nic >= ep->nics.count ||
		 welcome->acceptor_nic >= welcome->nic_count ||
		 !hello_reaches(&ep->nics.nics[welcome->dialler_nic].reach,
				&welcome->nics[welcome->acceptor_nic]))
		conn_violation(conn, "it chose devices that cannot talk");
	else
		conn_establish(conn, welcome, welcome->dialler_nic, welcome->acceptor_nic);
}

void dial_take_answer(struct conn *conn, const struct record *answer)
{
	if (answer->type == RECORD_WELCOME) {
		take_welcome(conn, &answer->hello);
	} else if (answer->type != RECORD_GOODBYE) {
		conn_violation(conn, "it did not answer the hello");
	} else if (answer->goodbye.reason == FAREWELL_CROSSED && conn->symmetric) {
		line_close(conn->line); /* the peer's own call is on its way */
		dial_later(conn);
	} else {
		conn_take_goodbye(conn, &answer->goodbye);
	}
}
