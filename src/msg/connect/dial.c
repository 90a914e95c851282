#include "msg/connect/dial.h"

#include "msg/connect/ending.h"
#include "msg/connect/hello.h"
#include "msg/connect/outage.h"
#include "msg/connect/records.h"
#include "msg/connect/resume.h"
#include "msg/transport/upcalls.h"
#include "util/error.h"
#include "util/fd.h"

#include <poll.h>
#include <stdio.h>

/* TCP's own pauses grow until a healed network goes unnoticed for many seconds. */
#define REDIAL_PATIENCE (2 * SECOND)

static void connect_ended(struct watch *watch);
static void connect_is_slow(struct timer *timer);

static bool resumes(const struct conn *conn)
{
	return conn->phase == PHASE_ESTABLISHED;
}

/* With nobody listening, TCP can connect a socket to itself. */
static bool is_own_echo(int socket)
{
	const struct socket_address ours = address_of_our_end(socket);
	const struct socket_address theirs = address_of_peer(socket);

	return address_has_same_host(&ours, &theirs) &&
	       socket_address_port(&ours) == socket_address_port(&theirs);
}

/* These return 0, or an errno after closing the socket. */
NOINLINE static int say_hello(struct conn *conn)
{
	const int fd = conn->socket.watch.fd;
	int error = 0;

	getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){ sizeof(error) });
	/* A listener may have said why it refuses, and closed, before we got here. */
	if ((error == ECONNRESET || error == EPIPE) && !resumes(conn))
		error = 0;
	if (!error)
		error = is_own_echo(fd) ? ECONNREFUSED : -records_await(conn);
	if (error) {
		control_socket_close(&conn->socket, conn_loop(conn));
		return error;
	}
	conn->seen = address_copy(conn->dial.current->ai_addr);
	conn->attempt += resumes(conn);

	const struct record hello = hello_make(conn, RECORD_HELLO);

	control_socket_send(&conn->socket, &hello);
	return 0;
}

static int try_address(struct conn *conn, const struct addrinfo *address)
{
	struct loop *loop = conn_loop(conn);
	int fd = fd_own(socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));

	if (fd >= 0 && connect(fd, address->ai_addr, address->ai_addrlen) && errno != EINPROGRESS)
		fd_close(&fd);
	if (fd < 0)
		return -negative_errno();
	control_socket_adopt(&conn->socket, fd, &loop->tune);
	conn->is_greeted = false;
	/* A connect on this host has ended already, so the hello need not wait for a turn. */
	if (poll(&(struct pollfd){ .fd = fd, .events = POLLOUT }, 1, 0) > 0)
		return say_hello(conn);

	const int error =
		-reactor_watch(&loop->reactor, &conn->socket.watch, EPOLLOUT, connect_ended);

	if (error)
		control_socket_close(&conn->socket, loop);
	else if (resumes(conn) || address->ai_next)
		timer_start(&loop->timers, &conn->dial.retry, clock_after(REDIAL_PATIENCE),
			    connect_is_slow);
	return error;
}

static void give_up(struct timer *timer)
{
	struct conn *conn = container_of(timer, struct conn, dial.retry);
	const int error = conn->dial.error;

	if (resumes(conn))
		error_describe(ECONNRESET, "the peer died: nobody is listening there any more");
	else if (error == ECONNREFUSED)
		error_describe(error, "nobody is listening there (connection refused)");
	else if (error == EMFILE)
		error_describe(error, "this process has no descriptors left (see ulimit -n)");
	else
		error_describe(error, "%m");
	peer_fail(&conn->peer, negative_errno());
}

static bool is_worth_redialling(const struct conn *conn)
{
	if (conn->dial.is_persistent || !resumes(conn))
		return conn->dial.is_persistent;
	return conn->is_neighbour ? !resume_is_hopeless(conn) : conn->dial.error != ECONNREFUSED;
}

/* `error` is that of the address before. */
static void dial_onwards(struct conn *conn, int error)
{
	struct dial *dial = &conn->dial;

	if (conn_is_ending(conn))
		return;
	for (; dial->current; dial->current = dial->current->ai_next) {
		error = try_address(conn, dial->current);
		if (!error)
			return;
	}
	dial->error = error;
	if (resumes(conn) || error != ECONNREFUSED)
		snprintf(conn->peer.reason, sizeof(conn->peer.reason), "cannot dial: %s",
			 strerror(error));
	if (is_worth_redialling(conn))
		dial_again(conn);
	else /* in a turn, not under the call that dialled and may be about to post */
		timer_start(&conn_loop(conn)->timers, &dial->retry, clock_now(), give_up);
}

static void connect_ended(struct watch *watch)
{
	struct conn *conn = container_of(watch, struct conn, socket.watch);

	timer_stop(&conn_loop(conn)->timers, &conn->dial.retry);

	const int error = say_hello(conn);

	if (error) {
		conn->dial.current = conn->dial.current->ai_next;
		dial_onwards(conn, error);
	}
}

static void connect_is_slow(struct timer *timer)
{
	struct conn *conn = container_of(timer, struct conn, dial.retry);

	control_socket_abandon(&conn->socket, conn_loop(conn));
	conn->dial.current = conn->dial.current->ai_next;
	dial_onwards(conn, ETIMEDOUT);
}

static void dial_from_first(struct timer *timer)
{
	struct conn *conn = container_of(timer, struct conn, dial.retry);

	conn->dial.current = conn->dial.addresses;
	dial_onwards(conn, EHOSTUNREACH);
}

void dial_again(struct conn *conn)
{
	control_socket_close(&conn->socket, conn_loop(conn));
	conn_back_off(conn, dial_from_first);
}

void dial_begin(struct conn *conn)
{
	conn->dial.is_lazy = false;
	outage_begin(conn);
	dial_from_first(&conn->dial.retry);
}

struct conn *dial_connect(struct connector *connector, const char *address,
			  struct addrinfo *addresses, uint64_t incarnation,
			  const struct adv_peer_opts *options)
{
	struct conn *conn = incarnation ? conn_find_symmetric(connector, incarnation) : NULL;

	if (conn || !(conn = conn_new(connector, NULL))) {
		freeaddrinfo(addresses);
		if (!conn)
			return NULL;
	} else {
		conn->peer.incarnation = incarnation;
		if (incarnation)
			conn_make_symmetric(conn);
		conn->dial = (struct dial){ .addresses = addresses,
					    .is_lazy = true,
					    .is_persistent = options->flags & ADV_PEER_PERSIST };
		snprintf(conn->address, sizeof(conn->address), "%s", address);
	}
	conn->is_known = true;
	if (options->timeout) {
		conn->timeout = options->timeout;
		outage_retune(conn);
	}
	if (conn->dial.is_lazy && !(options->flags & ADV_PEER_LAZY))
		dial_begin(conn);
	return conn;
}

void dial_new_run(struct conn *conn)
{
	struct conn *next = conn_new(conn->connector, conn);

	if (!next)
		return;
	next->dial = (struct dial){ .addresses = conn->dial.addresses,
				    .is_persistent = conn->dial.is_persistent };
	conn->dial.addresses = NULL;
	next->is_known = true;
	next->timeout = conn->timeout;
	memcpy(next->address, conn->address, sizeof(next->address));
	conn->down.body.type = ADV_EV_PEER_RESTARTED;
	conn->down.body.next = next->peer.handle;
	dial_begin(next);
}

/* ---- Answers ---- */

static void take_welcome(struct conn *conn, const struct hello *welcome)
{
	struct peer *peer = &conn->peer;

	if (welcome->peer_incarnation != peer->core->incarnation ||
	    (peer->incarnation && welcome->incarnation != peer->incarnation))
		peer_end(peer, -ESTALE, FAREWELL_STALE, "the answer is from, or for, another run");
	else if (welcome->version != WIRE_VERSION)
		pipe_violated(peer, "it chose a protocol version that was not offered");
	else if (!resumes(conn))
		hello_take_welcome(conn, welcome);
	else if (welcome->token != conn->peer_token)
		pipe_violated(peer, "it resumed another connection");
	else
		resume_on_new_socket(conn);
}

/* Unlike a goodbye, it says nothing of what has arrived. */
static void take_refusal_to_resume(struct conn *conn, const struct goodbye *refusal)
{
	const enum farewell reason = refusal->reason;

	if (reason == FAREWELL_FULL || reason == FAREWELL_TIMEOUT ||
	    reason == FAREWELL_NO_DESCRIPTORS) {
		dial_again(conn);
		return;
	}
	conn->has_new_run = reason == FAREWELL_STALE && !conn->is_symmetric;
	ending_take_refusal(conn, reason == FAREWELL_ORDERLY ? FAREWELL_FORGOTTEN : reason,
			    refusal->cause);
}

static bool has_more_to_offer(struct conn *conn)
{
	struct transports *transports = &conn->connector->transports;

	return transports_add_last_resort(transports) || conn->offered < transports->count;
}

void dial_take_answer(struct conn *conn, const struct record *answer)
{
	const enum farewell reason = answer->goodbye.reason;

	if (answer->type == RECORD_WELCOME)
		take_welcome(conn, &answer->hello);
	else if (answer->type != RECORD_GOODBYE)
		pipe_violated(&conn->peer, "it did not answer the hello");
	else if (resumes(conn))
		take_refusal_to_resume(conn, &answer->goodbye);
	else if ((reason == FAREWELL_CROSSED && conn->is_symmetric) || /* its own call is coming */
		 (reason == FAREWELL_UNREACHABLE && has_more_to_offer(conn)))
		dial_again(conn);
	else
		ending_take_refusal(conn, reason, answer->goodbye.cause);
}
