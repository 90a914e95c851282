#include "msg/connect/accept.h"

#include "msg/connect/caller_user.h"
#include "msg/connect/hello.h"
#include "msg/connect/outage.h"
#include "msg/connect/records.h"
#include "msg/connect/resume.h"
#include "util/error.h"
#include "util/random.h"

#include <unistd.h>

/* What the checks return for a caller that passes. Any other result comes with its sentence. */
#define ADMITTED REFUSAL_CAUSES

static enum refusal_cause check_user(const struct caller *caller)
{
	uid_t user = 0;

	if (caller->listener->loop->tune.users == USERS_ANY)
		return ADMITTED;
	switch (caller_identify(caller->socket.watch.fd, &user)) {
	case CALLER_REMOTE:
		return ADMITTED;
	case CALLER_LOCAL:
		if (user == geteuid() || user == 0)
			return ADMITTED;
		error_describe(EACCES, "it is user %u of this host: tune users=any to let it in",
			       user);
		return REFUSED_USER;
	case CALLER_UNKNOWN:
		error_point_at("it called from this host, and had gone before its user was known");
		return REFUSED_USER;
	case CALLER_NO_DESCRIPTORS:
		break;
	}
	error_point_at("this process has no descriptors left (see ulimit -n)");
	return REFUSED_DESCRIPTORS;
}

static enum refusal_cause check_newcomer(struct connector *connector, const struct caller *caller,
					 const struct hello *hello, struct choice *choice)
{
	const enum refusal_cause cause = check_user(caller);

	if (cause != ADMITTED)
		return cause;
	if (hello->fabric != connector->fabric) {
		error_point_at("it has another ADVERB_FABRIC");
		return REFUSED_FABRIC;
	}
	if (held_is_clogged(connector->core, sizeof(struct conn))) {
		error_point_at("unreceived messages of ended connections fill max_held");
		return REFUSED_FULL;
	}
	return hello_choose(&connector->transports, caller->socket.watch.fd, hello, choice)
		       ? ADMITTED
		       : REFUSED_TRANSPORT;
}

/* Of two calls that cross, the one from the higher incarnation survives. */
static bool loses_to_ours(const struct conn *ours, const struct hello *hello)
{
	return ours->phase != PHASE_MEETING || (control_socket_is_open(&ours->socket) &&
						ours->peer.core->incarnation > hello->incarnation);
}

static void welcome(struct conn *conn, struct caller *caller, const struct hello *hello,
		    const struct choice *choice)
{
	control_socket_close(&conn->socket, conn_loop(conn));
	conn_stop_dialling(conn);
	conn_forget_addresses(conn);
	conn->has_lost_socket = false;
	conn->socket.watch.fd = control_socket_detach(&caller->socket, conn_loop(conn));
	conn->socket.error = 0;
	conn->seen = caller->seen;
	conn->secret = random_u64();
	if (hello->address[0])
		memcpy(conn->address, hello->address, sizeof(conn->address));
	else
		address_format(&conn->seen, conn->address);
	outage_begin(conn);
	if (records_await(conn))
		peer_fail(&conn->peer, negative_errno());
	else
		hello_accept(conn, hello, choice);
}

static void take_newcomer(struct connector *connector, struct caller *caller,
			  const struct hello *hello)
{
	const bool is_symmetric = hello->flags & HELLO_SYMMETRIC &&
				  hello->incarnation != connector->core->incarnation;
	struct choice choice;
	const enum refusal_cause cause = check_newcomer(connector, caller, hello, &choice);

	if (cause != ADMITTED) {
		listener_refuse(caller, cause);
		return;
	}
	resume_forget_predecessors(connector, caller, hello);

	struct conn *conn =
		is_symmetric ? conn_find_symmetric(connector, hello->incarnation) : NULL;

	if (conn && loses_to_ours(conn, hello)) {
		control_socket_say_goodbye(&caller->socket, connector->loop,
					   &(struct goodbye){ .reason = FAREWELL_CROSSED });
		return;
	}
	if (!conn && !(conn = conn_new(connector, NULL))) {
		listener_refuse(caller, REFUSED_FULL);
		return;
	}
	conn->peer.incarnation = hello->incarnation;
	if (is_symmetric)
		conn_make_symmetric(conn);
	welcome(conn, caller, hello, &choice);
}

void accept_hello(struct caller *caller, const struct hello *hello)
{
	struct connector *connector = container_of(caller->listener, struct connector, listener);

	if (hello->peer_incarnation && hello->peer_incarnation != connector->core->incarnation) {
		error_point_at("it asks for another run of this endpoint");
		listener_refuse(caller, REFUSED_STALE);
	} else if (hello->flags & HELLO_RESUME) {
		resume_take_hello(connector, caller, hello);
	} else if (connector->is_closing) { /* it listens on only for those who resume */
		control_socket_close(&caller->socket, connector->loop);
	} else {
		take_newcomer(connector, caller, hello);
	}
}
