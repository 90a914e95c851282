#include "msg/connect/listener.h"

#include "util/error.h"
#include "util/fd.h"
#include "util/number.h"

#include <stdio.h>
#include <stdlib.h>

enum { CALLERS_MAX = 512 };

#define HELLO_PATIENCE (10 * SECOND)

/* ---- Callers ---- */

void listener_refuse(struct caller *caller, enum refusal_cause cause)
{
	static const enum farewell farewells[REFUSAL_CAUSES] = {
		[REFUSED_PROTOCOL] = FAREWELL_PROTOCOL,
		[REFUSED_VERSION] = FAREWELL_VERSION,
		[REFUSED_SILENT] = FAREWELL_TIMEOUT,
		[REFUSED_HUNG_UP] = FAREWELL_FAILED,
		[REFUSED_FULL] = FAREWELL_FULL,
		[REFUSED_DESCRIPTORS] = FAREWELL_NO_DESCRIPTORS,
		[REFUSED_USER] = FAREWELL_OTHER_USER,
		[REFUSED_FABRIC] = FAREWELL_OTHER_FABRIC,
		[REFUSED_TRANSPORT] = FAREWELL_UNREACHABLE,
		[REFUSED_STALE] = FAREWELL_STALE,
		[REFUSED_RESUME] = FAREWELL_FORGOTTEN,
		[REFUSED_SETUP] = FAREWELL_FAILED,
	};
	struct listener *listener = caller->listener;
	struct goodbye goodbye = { .reason = farewells[cause] };

	/* For the other causes, the reason says all that the sentence does. */
	if (cause == REFUSED_FULL || cause == REFUSED_TRANSPORT || cause == REFUSED_SETUP)
		snprintf(goodbye.cause, sizeof(goodbye.cause), "%s", error_sentence());
	refusals_add(&listener->refusals, cause, &caller->seen, error_sentence());
	control_socket_say_goodbye(&caller->socket, listener->loop, &goodbye);
}

static void free_caller(struct caller *caller)
{
	struct listener *listener = caller->listener;

	control_socket_close(&caller->socket, listener->loop);
	timer_stop(&listener->loop->lazy_timers, &caller->timeout);
	list_remove(&listener->callers, &caller->node);
	listener->caller_count--;
	free(caller);
}

static void pass_on(struct caller *caller, const struct hello *hello)
{
	struct listener *listener = caller->listener;

	reactor_forget(&listener->loop->reactor, &caller->socket.watch);
	if (listener->shares_port &&
	    port_group_hand_over(&listener->member, caller->socket.watch.fd, hello))
		control_socket_detach(&caller->socket, listener->loop);
	else
		listener->take_hello(caller, hello);
}

/* Returns false while its hello has not come. */
static bool hear(struct caller *caller)
{
	struct record record;
	const enum control_result result = control_socket_read(&caller->socket, &record);

	if (result == CONTROL_NOTHING)
		return false;
	if (result == CONTROL_RECORD && record.type == RECORD_HELLO) {
		pass_on(caller, &record.hello);
	} else if (result == CONTROL_OTHER_VERSION) {
		error_describe(EPROTO,
			       "it speaks protocol version %d, and this endpoint version %d",
			       caller->socket.error, WIRE_VERSION);
		listener_refuse(caller, REFUSED_VERSION);
	} else if (result == CONTROL_LOST) {
		error_point_at("it hung up before its hello");
		listener_refuse(caller, REFUSED_HUNG_UP);
	} else {
		error_point_at("what it sent is not an adverb hello");
		listener_refuse(caller, REFUSED_PROTOCOL);
	}
	return true;
}

static void caller_is_readable(struct watch *watch)
{
	struct caller *caller = container_of(watch, struct caller, socket.watch);

	if (hear(caller))
		free_caller(caller);
}

/* This process may be the one that was stopped, so the socket is read once more. */
static void give_up_on(struct caller *caller, enum refusal_cause cause, const char *sentence)
{
	if (!hear(caller)) {
		error_point_at(sentence);
		listener_refuse(caller, cause);
	}
	free_caller(caller);
}

static void caller_is_late(struct timer *timer)
{
	give_up_on(container_of(timer, struct caller, timeout), REFUSED_SILENT,
		   "its hello did not come in time");
}

static struct caller make_caller(struct listener *listener, int socket)
{
	struct caller caller = { .listener = listener, .seen = address_of_peer(socket) };

	control_socket_adopt(&caller.socket, socket, &listener->loop->tune);
	return caller;
}

static void add_caller(struct listener *listener, int socket)
{
	struct loop *loop = listener->loop;
	struct caller *caller = malloc(sizeof(*caller));

	if (!caller) {
		fd_close(&socket);
		return;
	}
	if (listener->caller_count == CALLERS_MAX)
		give_up_on(list_first(&listener->callers, struct caller, node), REFUSED_FULL,
			   "too many callers have not sent their hello");
	*caller = make_caller(listener, socket);
	list_append(&listener->callers, &caller->node);
	listener->caller_count++;
	loop_start_lazy_timer(loop, &caller->timeout,
			      (int64_t)min_u64(HELLO_PATIENCE, (uint64_t)loop->tune.peer_timeout),
			      caller_is_late);
	if (hear(caller) ||
	    reactor_watch(&loop->reactor, &caller->socket.watch, EPOLLIN, caller_is_readable))
		free_caller(caller);
}

static void take_handovers(struct watch *watch)
{
	struct listener *listener = container_of(watch, struct listener, handovers);
	struct hello hello;

	eventfd_clear(watch->fd);
	for (int socket; (socket = port_group_take(&listener->member, &hello)) >= 0;) {
		struct caller caller = make_caller(listener, socket);

		listener->take_hello(&caller, &hello);
	}
}

/* ---- The listening socket ---- */

static void take_socket(struct acceptor *acceptor, int socket)
{
	struct listener *listener = container_of(acceptor, struct listener, acceptor);

	if (listener->spare < 0)
		listener->spare = eventfd_open();
	add_caller(listener, socket);
}

/* Returns false, with errno set, if no caller could be taken even so. */
static bool refuse_for_descriptors(struct acceptor *acceptor)
{
	struct listener *listener = container_of(acceptor, struct listener, acceptor);

	fd_close(&listener->spare);

	const int socket = acceptor_take(acceptor), error = errno;

	if (socket >= 0) {
		struct caller caller = make_caller(listener, socket);

		error_point_at("this process has no descriptors left (see ulimit -n)");
		listener_refuse(&caller, REFUSED_DESCRIPTORS);
	}
	listener->spare = eventfd_open();
	errno = error;
	return socket >= 0;
}

static int listen_at(const struct addrinfo *address)
{
	int fd = fd_own(socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));

	if (fd >= 0 && address->ai_family == AF_INET6)
		setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){ 0 }, sizeof(int));
	if (fd >= 0 && (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) ||
			bind(fd, address->ai_addr, address->ai_addrlen) || listen(fd, SOMAXCONN)))
		fd_close(&fd);
	return fd;
}

static bool is_ipv6_wildcard(const struct addrinfo *address)
{
	const struct socket_address copy = address_copy(address->ai_addr);

	return address->ai_family == AF_INET6 && address_is_wildcard(&copy);
}

/* IPv6's wildcard goes first, since it takes IPv4 too. */
static int open_socket(const struct addrinfo *addresses)
{
	for (int pass = 0; pass < 2; pass++) {
		for (const struct addrinfo *each = addresses; each; each = each->ai_next) {
			if (is_ipv6_wildcard(each) != (pass == 0))
				continue;

			const int fd = listen_at(each);

			/* With the port taken at one address, diallers might reach its holder. */
			if (fd >= 0 || errno == EADDRINUSE)
				return fd;
		}
	}
	return -1;
}

static int open_descriptors(struct listener *listener, const struct addrinfo *addresses)
{
	struct reactor *reactor = &listener->loop->reactor;
	struct acceptor *acceptor = &listener->acceptor;

	listener->spare = eventfd_open();
	if (listener->spare < 0)
		return negative_errno();
	if (listener->shares_port) {
		listener->handovers.fd = listener->member.bell = eventfd_open();
		if (listener->handovers.fd < 0 ||
		    reactor_watch(reactor, &listener->handovers, EPOLLIN, take_handovers))
			return negative_errno();
	}
	acceptor->socket.fd = listener->shares_port
				      ? port_group_join(&listener->member, addresses, open_socket)
				      : open_socket(addresses);
	return acceptor->socket.fd < 0 ? negative_errno() : acceptor_start(acceptor);
}

int listener_refresh_address(struct listener *listener)
{
	return advertise_address(&listener->bound, listener->preferred_family,
				 listener->loop->tune.advertise, &listener->address);
}

int listener_start(struct listener *listener, const char *address)
{
	struct addrinfo *addresses;

	listener->acceptor = (struct acceptor){ .socket.fd = -1,
						.reactor = &listener->loop->reactor,
						.timers = &listener->loop->lazy_timers,
						.accepted = take_socket,
						.is_starved = refuse_for_descriptors };
	listener->handovers.fd = listener->spare = -1;

	int ret = address_resolve(address, true, &addresses);

	if (ret)
		return ret;
	ret = open_descriptors(listener, addresses);
	listener->preferred_family = addresses->ai_next ? AF_INET : addresses->ai_family;
	freeaddrinfo(addresses);
	if (ret)
		return fail(-ret, "cannot listen on %s: %m", address);
	listener->bound = address_of_our_end(listener->acceptor.socket.fd);
	return listener_refresh_address(listener);
}

void listener_stop(struct listener *listener)
{
	struct loop *loop = listener->loop;

	if (!loop)
		return;
	if (listener->shares_port)
		port_group_leave(&listener->member);
	acceptor_close(&listener->acceptor);
	reactor_discard(&loop->reactor, &listener->handovers);
	fd_close(&listener->spare);
	list_for_each(struct caller, caller, &listener->callers, node)
		free_caller(caller);
}
