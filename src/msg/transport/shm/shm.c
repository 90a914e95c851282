/* The shared-memory transport's tables of operations, and the life of its pipes. */
#include "msg/transport/shm/shm.h"

#include "msg/base/host.h"
#include "msg/transport/shm/doorbell.h"
#include "msg/transport/shm/handshake.h"
#include "msg/transport/shm/polling.h"
#include "util/barrier.h"
#include "util/copy_paths.h"
#include "util/error.h"
#include "util/fd.h"
#include "util/memfd.h"

#include <stdlib.h>

enum {
	DEFAULT_EAGER = 48 * KIB,
	/* The reader copies one piece out while the writer copies the next in. */
	PIECE = 16 * KIB,
};

static struct shm *shm_of(struct transport *transport)
{
	return container_of(transport, struct shm, transport);
}

/* A peer that has mapped the rings empties them before it reports the connection's end. */
static bool has_delivered(struct pipe *base, enum packet_scope scope)
{
	(void)scope;
	return shm_pipe_of(base)->is_up;
}

/* Rings cannot break, and go on meanwhile. */
static void socket_changed(struct pipe *base, int socket)
{
	if (socket >= 0 && shm_pipe_of(base)->is_up)
		pipe_up(base->peer);
}

/* The acceptor may have come up, sent and closed before we saw its answer. */
static void drain(struct pipe *base)
{
	struct shm_pipe *pipe = shm_pipe_of(base);

	if (!pipe->is_up && pipe->doorbell.ready)
		pipe->doorbell.ready(&pipe->doorbell);
	shm_drain(base);
}

static void describe(struct pipe *base, struct pipe_figures *figures, struct text *text)
{
	const struct shm_pipe *pipe = shm_pipe_of(base);

	*figures =
		(struct pipe_figures){ .sent = pipe->out.at.slots, .received = pipe->in.at.slots };
	text_add(text, "rings: %s%s, %u packets written, %u read\n",
		 pipe->polled.listed ? "polled" : "parked",
		 pipe->wants_room ? ", ours is full" : "", pipe->out.at.slots, pipe->in.at.slots);
}

static void close_pipe(struct pipe *base)
{
	struct shm_pipe *pipe = shm_pipe_of(base);
	struct peer *peer = base->peer;

	polling_stop(pipe);
	list_unmark(&pipe->shm->expecting, &pipe->expecting);
	reactor_discard(&base->transport->loop->reactor, &pipe->doorbell);
	fd_close(&pipe->passed);
	for (size_t i = 0; i < ARRAY_SIZE(pipe->unsent); i++)
		fd_close(&pipe->unsent[i]);
	memfd_unmap(pipe->shared, sizeof(*pipe->shared));
	free(pipe);
	pipe_closed(peer);
}

static const struct pipe_ops pipe_ops = {
	.start = handshake_start,
	.reserve = shm_reserve,
	.commit = shm_commit,
	.send = shm_send,
	.has_delivered = has_delivered,
	.drain = drain,
	.socket_changed = socket_changed,
	.describe = describe,
	.close = close_pipe,
};

static struct reach advertise(struct transport *transport, int socket)
{
	const uint32_t eager = (uint32_t)transport->loop->tune.eager;

	(void)socket;
	return (struct reach){ .flags = REACH_SHM,
			       .eager = eager ? eager : DEFAULT_EAGER,
			       .domain = shm_of(transport)->host };
}

static unsigned rate(struct transport *transport, int socket, const struct reach *theirs,
		     struct reach *ours, struct text *why_not)
{
	(void)transport;
	(void)socket;
	if (!(theirs->flags & REACH_SHM))
		return MERIT_NONE;
	if (theirs->domain == ours->domain)
		return MERIT_BEST;
	text_add(why_not, "shm needs one host and one network namespace");
	return MERIT_NONE;
}

static struct pipe *connect_pipe(struct transport *transport, const struct pipe_terms *terms)
{
	struct shm_pipe *pipe = malloc(sizeof(*pipe));

	if (!pipe)
		return fail_null(ENOMEM, "no memory for a connection");
	*pipe = (struct shm_pipe){ .pipe = { &pipe_ops, transport, terms->peer, PIECE },
				   .shm = shm_of(transport),
				   .doorbell.fd = -1,
				   .passed = -1,
				   .dialled = terms->dialled,
				   .secret = terms->secret,
				   .peer_incarnation = terms->peer_incarnation,
				   .unsent = { -1, -1 } };
	return &pipe->pipe;
}

static void close_transport(struct transport *transport)
{
	struct shm *shm = shm_of(transport);

	reactor_discard(&transport->loop->reactor, &shm->arrivals);
	free(shm);
}

static const struct transport_ops transport_ops = {
	.name = "shm",
	.advertise = advertise,
	.rate = rate,
	.connect = connect_pipe,
	.progress = shm_progress,
	.arm = shm_arm,
	.close = close_transport,
	.mapping = &shm_mapping_ops,
};

struct transport *shm_open_transport(struct loop *loop, uint64_t incarnation)
{
	struct copy_paths allowed;

	if (copy_paths_read(&allowed))
		return NULL;

	struct shm *shm = malloc(sizeof(*shm));

	if (!shm)
		return fail_null(ENOMEM, "no memory for the shm transport");
	*shm = (struct shm){ .transport = { &transport_ops, loop, "shm", .in_use = true },
			     .has_heavy_barrier = heavy_barrier_enable(),
			     .may_map = allowed.mapped,
			     .host = host_identity(),
			     .arrivals.fd = -1 };
	if (handshake_listen(shm, incarnation) == 0)
		return &shm->transport;
	close_transport(&shm->transport);
	return NULL;
}
