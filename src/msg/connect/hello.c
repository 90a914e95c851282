#include "msg/connect/hello.h"

#include "msg/connect/liveness.h"
#include "msg/transport/upcalls.h"
#include "util/error.h"

#include <stdio.h>

enum { VERBS_LINKS = REACH_SOFTWARE | REACH_SHARED_MEMORY | REACH_ROCE | REACH_INFINIBAND };

static struct reach advertise(const struct transports *transports, uint32_t index, int socket)
{
	struct transport *transport = transports->all[index];
	struct reach reach = transport->ops->advertise(transport, socket);

	if (reach.flags && transport == transports->last_resort)
		reach.flags |= REACH_LAST_RESORT;
	return reach;
}

/* A loopback address would name the reader's own host. */
static const char *address_to_claim(const struct conn *conn)
{
	const struct advertised *ours = &conn->connector->listener.address;

	return ours->is_loopback && !address_is_loopback(&conn->seen) ? "" : ours->text;
}

struct record hello_make(struct conn *conn, enum record_type type)
{
	const struct connector *connector = conn->connector;
	const struct transports *transports = &connector->transports;
	const struct tune *tune = &connector->loop->tune;
	const bool resumes = conn->phase == PHASE_ESTABLISHED;
	struct record record = { .type = type };
	struct hello *hello = &record.hello;

	if (conn->phase == PHASE_MEETING)
		conn->asks_checksum = tune->checksum;
	hello->incarnation = connector->core->incarnation;
	hello->peer_incarnation = conn->peer.incarnation;
	hello->fabric = connector->fabric;
	hello->secret = conn->secret;
	hello->token = conn->token;
	hello->flags = (conn->asks_checksum ? HELLO_CHECKSUM : 0U) |
		       (conn->is_symmetric ? HELLO_SYMMETRIC : 0U) | (resumes ? HELLO_RESUME : 0U) |
		       (tune->window_grows ? HELLO_GROWS : 0U);
	hello->peer_token = conn->peer_token;
	hello->attempt = conn->attempt;
	hello->depth = (uint32_t)tune->depth;
	hello->window = (uint32_t)tune->window;
	hello->version = WIRE_VERSION;
	hello->reach_count = conn->offered = resumes ? 0 : (uint8_t)transports->count;
	for (uint32_t i = 0; i < hello->reach_count; i++) {
		hello->reaches[i] = advertise(transports, i, conn->socket.watch.fd);
		if (conn->unfit & 1U << i)
			hello->reaches[i].flags = 0;
	}
	memcpy(hello->address, address_to_claim(conn), strlen(address_to_claim(conn)));
	memcpy(hello->cause, conn->fallback_cause, sizeof(hello->cause));
	return record;
}

/* ---- Choosing ---- */

struct search {
	struct choice best;
	unsigned merit;
	unsigned usable; /* a bit for each of the dialler's transports that has a match */
	struct text why_not;
};

/* The first in the dialler's order wins, unless a later pair of verbs devices is a better pair. */
static void consider(struct search *search, struct transport *transport, int socket,
		     const struct reach *theirs, struct choice candidate)
{
	struct text unwanted = { 0 };
	const unsigned merit =
		transport->ops->rate(transport, socket, theirs, &candidate.ours,
				     search->why_not.length ? &unwanted : &search->why_not);

	if (merit == MERIT_NONE)
		return;
	search->usable |= 1U << candidate.dialler;
	if (search->merit == MERIT_NONE ||
	    (merit > search->merit && transport->ops->rdma &&
	     !((theirs->flags | candidate.ours.flags) & REACH_LAST_RESORT))) {
		search->best = candidate;
		search->merit = merit;
	}
}

static void search_pairs(struct search *search, const struct transports *transports, int socket,
			 const struct hello *hello)
{
	struct reach ours[REACHES_MAX];

	for (uint32_t i = 0; i < transports->count; i++)
		ours[i] = advertise(transports, i, socket);
	for (unsigned resort = 0; resort <= REACH_LAST_RESORT; resort += REACH_LAST_RESORT) {
		for (uint8_t t = 0; t < hello->reach_count; t++) {
			const struct reach *theirs = &hello->reaches[t];

			for (uint32_t o = 0; theirs->flags && o < transports->count; o++)
				if (ours[o].flags &&
				    ((theirs->flags | ours[o].flags) & REACH_LAST_RESORT) == resort)
					consider(search, transports->all[o], socket, theirs,
						 (struct choice){ t, (uint8_t)o, ours[o], false });
		}
	}
}

static unsigned flags_offered(const struct hello *hello)
{
	unsigned flags = 0;

	for (uint8_t i = 0; i < hello->reach_count; i++)
		flags |= hello->reaches[i].flags;
	return flags;
}

static void describe_mismatch(const struct transports *transports, const struct hello *hello,
			      const char *why_not)
{
	const unsigned offered = flags_offered(hello);
	char letters[REASON_MAX];
	struct text text = { letters, sizeof(letters), 0 };

	text_add(&text, "the caller offers%s%s%s%s, the listener",
		 offered & REACH_SHM ? " shm" : "", offered & VERBS_LINKS ? " verbs" : "",
		 offered & REACH_TCP ? " tcp" : "", offered ? "" : " nothing");
	for (uint32_t i = 0; i < transports->count; i++)
		text_add(&text, " %s", transports->all[i]->device);
	error_describe(EHOSTUNREACH, "%s%s%s", letters, *why_not ? "; " : "", why_not);
}

bool hello_choose(struct transports *transports, int socket, const struct hello *hello,
		  struct choice *choice)
{
	char why_not[REASON_MAX] = "";
	struct search search = { .why_not = { why_not, sizeof(why_not), 0 } };

	search_pairs(&search, transports, socket, hello);
	if (search.merit == MERIT_NONE && flags_offered(hello) & (REACH_SOFTWARE | REACH_ROCE) &&
	    transports_add_last_resort(transports))
		search_pairs(&search, transports, socket, hello);
	if (search.merit == MERIT_NONE) {
		describe_mismatch(transports, hello, why_not);
		return false;
	}
	*choice = search.best;
	/* TCP has worked already, and its frames leave no way back to records. */
	choice->has_next =
		!(choice->ours.flags & REACH_TCP) && search.usable != 1U << choice->dialler;
	return true;
}

/* ---- Starting the pipe ---- */

static const char *why_chosen(const struct conn *conn, const struct hello *theirs)
{
	const struct transports *transports = &conn->connector->transports;

	if (conn->fallback_cause[0])
		return "it fell back, since the first choice failed: ";
	if (transports->origin == TRANSPORTS_GIVEN)
		return "the option device, or ADVERB_DEVICE, names it";
	if (transports->origin == TRANSPORTS_SOFTWARE)
		return "adverb run, sharing=xrc, or ADVERB_LINK, _FAULT, _CHECK or _PCAP asks for "
		       "verbs";
	if (conn->transport == transports->shm)
		return "both ends are on one host";
	if (conn->transport == transports->last_resort)
		return "the peer offers nothing else";
	if (conn->transport->ops->rdma)
		return "both ends have a verbs device, and share no memory";
	return flags_offered(theirs) & REACH_SHM
		       ? "the peer is on another host or in another network namespace, and there "
			 "is "
			 "no pair of adapters"
		       : "the peer does not offer shm, and there is no pair of adapters";
}

static void start_pipe(struct conn *conn, const struct hello *theirs, struct transport *transport,
		       const struct reach *our_reach, const struct reach *their_reach)
{
	const struct tune *tune = &conn_loop(conn)->tune;

	conn_stop_dialling(conn);
	conn->phase = PHASE_STARTING;
	conn->is_greeted = true;
	conn->has_said_ready = false;
	conn->is_neighbour = liveness_look(theirs->incarnation) == LIVENESS_ALIVE;
	conn->peer.incarnation = theirs->incarnation;
	conn->peer_token = theirs->token;
	conn->transport = transport;
	conn->why = why_chosen(conn, theirs);
	conn->terms = (struct peer_terms){ min_u32(our_reach->eager, their_reach->eager),
					   min_u32((uint32_t)tune->depth, theirs->depth),
					   min_u32((uint32_t)tune->window, theirs->window),
					   tune->window_grows && theirs->flags & HELLO_GROWS };

	const struct pipe_terms terms = {
		.peer = &conn->peer,
		.socket = conn->socket.watch.fd,
		.dialled = conn_dials(conn),
		.has_next = conn->has_next,
		.checksum = conn->asks_checksum || theirs->flags & HELLO_CHECKSUM,
		.token = conn->token,
		.peer_token = conn->peer_token,
		.secret = conn->secret,
		.peer_incarnation = theirs->incarnation,
		.eager = conn->terms.eager,
		.depth = conn->terms.depth,
		.window = conn->terms.window,
		.ours = *our_reach,
		.theirs = *their_reach,
	};

	conn->pipe = transport->ops->connect(transport, &terms);
	if (!conn->pipe) {
		pipe_failed(&conn->peer, negative_errno());
		return;
	}
	transports_note_use(&conn->connector->transports);
	if (conn->pipe->ops->reads_socket) {
		reactor_forget(&conn_loop(conn)->reactor, &conn->socket.watch);
		control_socket_keep_alive(&conn->socket, tune, true);
	}
	conn->pipe->ops->start(conn->pipe);
}

NOINLINE static void send_welcome(struct conn *conn, const struct choice *choice)
{
	struct record welcome = hello_make(conn, RECORD_WELCOME);

	welcome.hello.flags |= choice->has_next ? HELLO_HAS_NEXT : 0U;
	welcome.hello.dialler_choice = choice->dialler;
	welcome.hello.acceptor_choice = choice->acceptor;
	memcpy(welcome.hello.reaches[choice->acceptor].gid, choice->ours.gid, GID_SIZE);
	control_socket_send(&conn->socket, &welcome);
}

void hello_accept(struct conn *conn, const struct hello *hello, const struct choice *choice)
{
	conn->has_next = choice->has_next;
	send_welcome(conn, choice);
	start_pipe(conn, hello, conn->connector->transports.all[choice->acceptor], &choice->ours,
		   &hello->reaches[choice->dialler]);
}

static bool are_of_one_kind(const struct reach *a, const struct reach *b)
{
	return a->flags & b->flags & (REACH_SHM | REACH_TCP) ||
	       (a->flags & VERBS_LINKS && b->flags & VERBS_LINKS);
}

void hello_take_welcome(struct conn *conn, const struct hello *welcome)
{
	const struct transports *transports = &conn->connector->transports;
	const uint8_t index = welcome->dialler_choice;

	if (index >= transports->count || conn->unfit & 1U << index ||
	    welcome->acceptor_choice >= welcome->reach_count) {
		pipe_violated(&conn->peer, "it chose a transport that was not offered");
		return;
	}

	const struct reach ours = advertise(transports, index, conn->socket.watch.fd);
	const struct reach *theirs = &welcome->reaches[welcome->acceptor_choice];

	/* A device whose port has just gone down has no flags, and fails by itself. */
	if (ours.flags && !are_of_one_kind(&ours, theirs)) {
		pipe_violated(&conn->peer, "it chose transports that cannot talk");
		return;
	}
	conn->secret = welcome->secret;
	conn->has_next = welcome->flags & HELLO_HAS_NEXT && !(ours.flags & REACH_TCP);
	start_pipe(conn, welcome, transports->all[index], &ours, theirs);
}
