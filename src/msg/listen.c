/* Taking connections. A caller costs only a socket until its hello has been accepted. */
#include "msg/address.h"
#include "msg/endpoint.h"
#include "msg/line.h"
#include "util/fd.h"

#include <unistd.h>

enum { CALLERS_MAX = 512, ACCEPTS_PER_TURN = 16 };

#define HELLO_PATIENCE (10 * SECOND)
#define ACCEPT_PAUSE (100 * MILLISECOND)

static void accept_callers(struct watch *watch);

void listen_refuse(struct line *line, enum farewell reason)
{
	line_send(line, &(struct record){ .type = RECORD_GOODBYE, .goodbye.reason = reason });
	line_close(line);
}

static void caller_was_silent(struct timer *timer)
{
	listen_refuse(container_of(timer, struct line, caller_timeout), FAREWELL_TIMEOUT);
}

static void add_caller(struct adv_ep *ep, int socket)
{
	struct line *line = line_open(ep, socket, NULL);

	if (!line)
		return;
	if (ep->caller_count == CALLERS_MAX)
		listen_refuse(list_first(&ep->callers, struct line, caller.node), FAREWELL_FULL);
	list_mark(&ep->callers, &line->caller);
	ep->caller_count++;
	timer_start(&ep->timers, &line->caller_timeout,
		    min_i64(clock_after(HELLO_PATIENCE), clock_after(ep->peer_timeout)),
		    caller_was_silent);
	line->watch.ready(&line->watch); /* its hello is usually there */
}

static void resume_accepting(struct timer *timer)
{
	struct adv_ep *ep = container_of(timer, struct adv_ep, listener_pause);

	if (reactor_watch(&ep->reactor, &ep->listener, EPOLLIN, accept_callers))
		timer_start(&ep->timers, timer, clock_after(ACCEPT_PAUSE), resume_accepting);
}

static void accept_callers(struct watch *watch)
{
	struct adv_ep *ep = container_of(watch, struct adv_ep, listener);

	for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
		int socket = fd_own(accept4(watch->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));

		if (socket >= 0) {
			add_caller(ep, socket);
			continue;
		}
		if (errno != EAGAIN &&
		    errno != ECONNABORTED) { /* out of descriptors: they can wait */
			reactor_forget(&ep->reactor, watch);
			timer_start(&ep->timers, &ep->listener_pause, clock_after(ACCEPT_PAUSE),
				    resume_accepting);
		}
		return;
	}
}

static int open_listener(const struct addrinfo *address)
{
	int fd = fd_own(socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
	const int on = 1;

	if (fd >= 0 && (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) ||
			bind(fd, address->ai_addr, address->ai_addrlen) || listen(fd, SOMAXCONN)))
		fd_close(&fd);
	return fd;
}

int listen_start(struct adv_ep *ep, const char *address)
{
	struct addrinfo *results;
	int ret = address_resolve(address, true, &results);

	if (ret)
		return ret;
	for (const struct addrinfo *each = results; each; each = each->ai_next) {
		ep->listener.fd = open_listener(each);
		ret = ep->listener.fd < 0 ? negative_errno() : 0;
		/* Diallers would reach whoever holds the port first. */
		if (ret == 0 || ret == -EADDRINUSE)
			break;
	}
	freeaddrinfo(results);
	if (ret == 0)
		ret = reactor_watch(&ep->reactor, &ep->listener, EPOLLIN, accept_callers);
	if (ret)
		return fail(-ret, "cannot listen on %s: %m", address);
	return address_of_listener(ep->listener.fd, ep->address);
}

void listen_stop(struct adv_ep *ep)
{
	timer_stop(&ep->timers, &ep->listener_pause);
	reactor_discard(&ep->reactor, &ep->listener);
	list_for_each(struct line, line, &ep->callers, caller.node)
		line_close(line);
}

struct conn *symmetric_conn(struct adv_ep *ep, uint64_t incarnation)
{
	for (uint32_t i = 0; i < ep->conn_limit; i++) {
		struct conn *conn = ep->conns[i].conn;

		if (conn && conn->symmetric && conn->incarnation == incarnation &&
		    conn->state < CONN_CLOSING)
			return conn;
	}
	return NULL;
}

/* In the dialler's order of preference. Returns FAREWELL_ORDERLY if there is a pair. */
static enum farewell choose_nics(const struct adv_ep *ep, const struct hello *hello,
				 uint8_t *dialler_nic, uint8_t *acceptor_nic)
{
	enum farewell refusal = FAREWELL_UNREACHABLE;

	for (*dialler_nic = 0; *dialler_nic < hello->nic_count; ++*dialler_nic) {
		const struct reach *theirs = &hello->nics[*dialler_nic];

		for (*acceptor_nic = 0; *acceptor_nic < ep->nics.count; ++*acceptor_nic) {
			if (!hello_reaches(&ep->nics.nics[*acceptor_nic].reach, theirs))
				continue;
			if (!theirs->software || hello->user_id == geteuid())
				return FAREWELL_ORDERLY;
			refusal = FAREWELL_OTHER_USER;
		}
	}
	return refusal;
}

/* Of two calls that cross, the one from the higher incarnation survives. */
static enum farewell find_conn(struct adv_ep *ep, const struct hello *hello, struct conn **out)
{
	bool symmetric = hello->flags & HELLO_SYMMETRIC && hello->incarnation != ep->incarnation;
	struct conn *conn = symmetric ? symmetric_conn(ep, hello->incarnation) : NULL;

	if (conn && (conn->nic || (conn->line && ep->incarnation > hello->incarnation)))
		return FAREWELL_CROSSED;
	if (conn && conn->line)
		line_close(conn->line);
	if (!conn)
		conn = conn_new(ep);
	if (!conn)
		return FAREWELL_FULL;
	conn->symmetric = symmetric;
	*out = conn;
	return FAREWELL_ORDERLY;
}

static void hand_over(struct line *line, struct conn *conn, const struct hello *hello)
{
	struct adv_ep *ep = line->ep;

	list_unmark(&ep->callers, &line->caller);
	ep->caller_count--;
	timer_stop(&ep->timers, &line->caller_timeout);
	line->conn = conn;
	conn->line = line;
	conn->incarnation = hello->incarnation;
	if (hello->address[0])
		memcpy(conn->address, hello->address, sizeof(conn->address));
	else
		address_of_peer(line->watch.fd, conn->address);
	conn_start_timeout(conn);
}

void listen_take_hello(struct line *line, const struct record *record)
{
	struct adv_ep *ep = line->ep;
	const struct hello *hello = &record->hello;
	uint8_t dialler_nic = 0, acceptor_nic = 0;
	struct conn *conn = NULL;
	enum farewell refusal;

	if (record->type != RECORD_HELLO)
		refusal = FAREWELL_PROTOCOL;
	else if (hello->peer_incarnation && hello->peer_incarnation != ep->incarnation)
		refusal = FAREWELL_STALE;
	else
		refusal = choose_nics(ep, hello, &dialler_nic, &acceptor_nic);
	if (refusal == FAREWELL_ORDERLY)
		refusal = find_conn(ep, hello, &conn);
	if (!conn) {
		listen_refuse(line, refusal);
		return;
	}
	hand_over(line, conn, hello);

	struct record welcome = hello_make(conn, RECORD_WELCOME);

	welcome.hello.dialler_nic = dialler_nic;
	welcome.hello.acceptor_nic = acceptor_nic;
	line_send(line, &welcome);
	conn_establish(conn, hello, acceptor_nic, dialler_nic);
}
