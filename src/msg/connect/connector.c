#include "msg/connect/connector.h"

#include "msg/connect/accept.h"
#include "msg/connect/ending.h"
#include "msg/connect/fallback.h"
#include "msg/connect/liveness.h"
#include "msg/connect/outage.h"
#include "msg/connect/resume.h"
#include "util/error.h"
#include "util/fd.h"
#include "util/random.h"
#include "util/words.h"

static uint64_t fabric_digest(void)
{
	const char *given = variable_value("ADVERB_FABRIC"), *name = given ? given : "default";

	return digest_add(DIGEST_START, name, strlen(name));
}

int connector_init(struct connector *connector, struct core *core,
		   const struct connector_options *options)
{
	connector->core = core;
	connector->loop = core->loop;
	connector->fabric = fabric_digest();
	connector->liveness = liveness_open(core->incarnation);
	buckets_init(&connector->symmetric);
	connector->transports = (struct transports){ .loop = core->loop,
						     .incarnation = core->incarnation,
						     .max_peers = core->peers.capacity };

	const int ret = transports_open(&connector->transports, options->devices);

	if (ret || !options->listen)
		return ret;
	connector->listener.loop = core->loop;
	connector->listener.take_hello = accept_hello;
	connector->listener.shares_port = options->shares_port;
	connector->listener.member.incarnation = core->incarnation;
	return listener_start(&connector->listener, options->listen);
}

void connector_free(struct connector *connector)
{
	if (!connector->core)
		return;
	listener_stop(&connector->listener);
	list_for_each(struct peer, peer, &connector->core->peers.all, in_table)
		conn_free(conn_of(peer));
	ending_free_sentences(connector);
	buckets_free(&connector->symmetric);
	fd_close(&connector->liveness);
}

NOINLINE void connector_service(struct connector *connector)
{
	struct list *changed = &connector->core->changed;

	for (struct peer *peer; (peer = list_first(changed, struct peer, changed.node));) {
		struct conn *conn = conn_of(peer);

		list_unmark(changed, &peer->changed);
		if (conn->has_lost_socket && !conn_is_ending(conn))
			resume_after_loss(conn);
		if (conn->pipe_is_unfit && !conn_is_ending(conn))
			fallback_begin(conn);
		ending_advance(conn);
	}
}

void connector_disconnect_all(struct connector *connector, int64_t linger)
{
	list_for_each(struct peer, peer, &connector->core->peers.all, in_table)
		ending_disconnect(conn_of(peer), linger);
}

void connector_close(struct connector *connector, int64_t linger)
{
	connector->is_closing = true;
	if (connector->listener.shares_port)
		port_group_retire(&connector->listener.member);
	connector_disconnect_all(connector, linger);
}

int connector_report_losses(const struct connector *connector)
{
	list_for_each(struct peer, peer, &connector->core->peers.all, in_table) {
		const struct conn *conn = conn_of(peer);

		if (conn->sends_lost && conn->down.queued.listed)
			return fail(peer->status ? -peer->status : ECONNRESET,
				    "messages to %s may have been lost: %s", conn->address,
				    peer->reason);
	}
	return 0;
}

void connector_retune(struct connector *connector)
{
	list_for_each(struct peer, peer, &connector->core->peers.all, in_table) {
		struct conn *conn = conn_of(peer);

		peer->bundling.is_on = false;
		if (control_socket_is_open(&conn->socket))
			control_socket_keep_alive(&conn->socket, &connector->loop->tune,
						  conn->pipe && conn->pipe->ops->reads_socket);
		outage_retune(conn);
	}
}
