/* Taking connections. A caller costs only a socket until its hello has been accepted. */
#include "msg/address.h"
#include "msg/endpoint.h"
#include "msg/line.h"
#include "util/fd.h"

enum { CALLERS_MAX = 512, ACCEPTS_PER_TURN = 16 };

#define HELLO_PATIENCE (10 * SECOND)
#define ACCEPT_PAUSE (100 * MILLISECOND)

static void accept_callers(struct watch *watch);

void listen_refuse(struct line *line, enum farewell reason)
{
	line_send_last(line, &(struct record){ .type = RECORD_GOODBYE, .goodbye.reason = reason });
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
		    min_i64(clock_after(HELLO_PATIENCE), clock_after(ep->tune.peer_timeout)),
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
	dial_stop(conn);
	dial_forget(conn);
	conn->incarnation = hello->incarnation;
	if (symmetric)
		conn_make_symmetric(conn);
	*out = conn;
	return FAREWELL_ORDERLY;
}

void listen_welcome(struct line *line, struct conn *conn, const struct choice *choice)
{
	struct adv_ep *ep = line->ep;

	list_unmark(&ep->callers, &line->caller);
	ep->caller_count--;
	timer_stop(&ep->timers, &line->caller_timeout);
	line->conn = conn;
	conn->line = line;

	struct record welcome = hello_make(conn, RECORD_WELCOME);

	welcome.hello.dialler_nic = choice->dialler_nic;
	welcome.hello.acceptor_nic = choice->acceptor_nic;
	memcpy(welcome.hello.nics[choice->acceptor_nic].gid, choice->path.gid.raw, GID_SIZE);
	line_send(line, &welcome);
}

static void take_newcomer(struct line *line, const struct hello *hello)
{
	struct conn *conn = NULL;
	struct choice choice;
	enum farewell refusal = hello_choose(line, hello, &choice);

	if (refusal == FAREWELL_ORDERLY) {
		resume_forget_predecessors(line, hello);
		refusal = find_conn(line->ep, hello, &conn);
	}
	if (!conn) {
		listen_refuse(line, refusal);
		return;
	}
	if (hello->address[0])
		memcpy(conn->address, hello->address, sizeof(conn->address));
	else
		address_of_peer(line->watch.fd, conn->address);
	conn_start_timeout(conn);
	listen_welcome(line, conn, &choice);
	conn_establish(conn, hello, choice.acceptor_nic, choice.dialler_nic, &choice.path);
}

void listen_take_hello(struct line *line, const struct record *record)
{
	const struct hello *hello = &record->hello;

	if (record->type != RECORD_HELLO)
		listen_refuse(line, FAREWELL_PROTOCOL);
	else if (hello->peer_incarnation && hello->peer_incarnation != line->ep->incarnation)
		listen_refuse(line, FAREWELL_STALE);
	else if (hello->flags & HELLO_RESUME)
		resume_take_hello(line, hello);
	else if (line->ep->closing) /* it listens on only for those who resume */
		line_close(line);
	else
		take_newcomer(line, hello);
}
