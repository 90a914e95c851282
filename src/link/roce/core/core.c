/* Opens and closes connections, and finds the one that a packet is for. */
#include "link/roce/core/connection.h"

#include "link/interface/upcalls.h"
#include "util/barrier.h"
#include "util/error.h"

#include <netinet/ip.h>
#include <stdio.h>
#include <stdlib.h>

#define PARTING_SPAN (100 * MILLISECOND)
#define NOTIFICATION_GAP (50 * MICROSECOND)

enum {
	PARTING_ACKS = 4,
	KEPT_WORKS = 48,
	KEPT_BYTES = 48 * KIB,
	KEPT_ACK_PACKETS = 2,
	ETHERNET_PAYLOAD = 1024, /* the largest path MTU that is sure to pass */
};

struct owned_connection {
	struct roce_connection connection;
	struct sequence sequence;
};

static struct path *get_path(struct roce_core *core, const union ibv_gid *destination,
			     uint32_t slot)
{
	list_for_each(struct path, path, &core->paths, node)
		if (path->slot == slot && gid_equals(&path->destination, destination))
			return path;

	struct path *path = calloc(1, sizeof(*path));

	if (!path)
		return NULL;
	path->destination = *destination;
	path->slot = slot;
	path_init(path, core->window_limit);
	list_append(&core->paths, &path->node);
	return path;
}

int core_connect(struct roce_core *core, struct send_queue *sq, const struct route *route,
		 uint32_t expected_psn)
{
	struct ip_info ip = route->ip;
	int ret = core->prepare(core, &ip, sq->peer_qpn);

	if (ret)
		return ret;

	struct owned_connection *owned = calloc(1, sizeof(*owned));
	struct path *path =
		owned ? get_path(core, &ip.destination, sq->peer_qpn >> QPN_SLOT_SHIFT) : NULL;

	if (!path) {
		free(owned);
		return fail(ENOMEM, "no memory for a connection");
	}
	path->users++;
	owned->connection =
		(struct roce_connection){ .core = core,
					  .sq = sq,
					  .path = path,
					  .ip = ip,
					  .mtu = route->mtu,
					  .peer_qpn = sq->peer_qpn,
					  .service = (uint8_t)service_of(sq->transport),
					  .responses = { core, path, .overdue = recover_overdue },
					  .sequence = &owned->sequence,
					  .requests = { core, path, .overdue = respond_overdue } };
	store_relaxed(&owned->sequence.expected, expected_psn);
	sq->roce = &owned->connection;
	return 0;
}

void core_halt(struct send_queue *sq)
{
	struct roce_connection *connection = sq->roce;
	struct sending *sending = &connection->sending;

	send_go_back(connection);
	sending->halted = true;
	reorder_clear(&connection->responses);
	list_unmark(&connection->path->ready, &sending->ready);
	timer_stop(&connection->core->timers, &sending->timer);
}

/*
 * Programs often end right after their last message. If its acknowledgement is lost, nobody is left
 * to answer the peer's retries. So on a network that has lost packets, the acknowledgement is sent
 * several times.
 */
static void acknowledge_in_parting(struct roce_connection *connection)
{
	struct roce_core *core = connection->core;
	const bool is_at_risk = core->counters.retransmits + core->counters.duplicates > 0 &&
				connection->owed_at &&
				core->now < connection->owed_at + PARTING_SPAN;

	for (int left = is_at_risk ? PARTING_ACKS : connection->owing.listed; left > 0; left--) {
		respond_acknowledge(connection);
		batch_flush(&core->batch); /* one burst would be lost whole */
	}
}

void core_disconnect(struct send_queue *sq)
{
	struct roce_connection *connection = sq->roce;
	struct roce_core *core = connection->core;
	struct path *path = connection->path;

	core_halt(sq);
	acknowledge_in_parting(connection);
	read_abandon(connection);
	reorder_clear(&connection->requests);
	if (--path->users == 0) {
		list_unmark(&core->stirred, &path->stirred);
		list_unmark(&core->deferred, &path->deferred);
		list_remove(&core->paths, &path->node);
		free(path);
	}
	free(container_of(connection, struct owned_connection, connection));
	sq->roce = NULL;
}

static bool is_worth_keeping(const struct roce_connection *connection)
{
	const struct sending *sending = &connection->sending;
	const struct send_queue *sq = connection->sq;
	const uint64_t wqes = sq->limit - sending->cursor;

	return sending->next != sending->oldest && wqes < KEPT_WORKS &&
	       wqes * sq_wqe(sq, sq->limit - 1)->length < KEPT_BYTES;
}

void core_transmit(struct send_queue *sq)
{
	struct roce_connection *connection = sq->roce;
	struct roce_core *core = connection->core;

	if (!sq_is_reliable(sq)) {
		segment_send_unreliable(connection);
		return;
	}
	send_resume(connection);
	send_when_possible(connection);
	if (!connection->sending.ready.listed)
		return;
	if (is_worth_keeping(connection))
		list_mark(&core->deferred, &connection->path->deferred);
	else
		list_mark(&core->stirred, &connection->path->stirred);
}

static void send_stirred(struct roce_core *core)
{
	while (!list_empty(&core->stirred)) {
		struct path *path = list_first(&core->stirred, struct path, stirred.node);

		list_unmark(&core->stirred, &path->stirred);
		list_unmark(&core->deferred, &path->deferred);
		send_on_path(path);
	}
}

static void acknowledge_alone(struct roce_connection *connection)
{
	connection->answers = false;
	respond_acknowledge(connection);
}

void core_send_urgent(struct roce_core *core)
{
	list_for_each(struct roce_connection, connection, &core->owing, owing.node)
		if (!connection->answers || connection->unacknowledged > KEPT_ACK_PACKETS)
			acknowledge_alone(connection);
	send_stirred(core);
	batch_flush(&core->batch);
}

void core_send_all(struct roce_core *core)
{
	list_for_each(struct path, path, &core->deferred, deferred.node)
		list_mark(&core->stirred, &path->stirred);
	send_stirred(core);
	list_for_each(struct roce_connection, connection, &core->owing, owing.node)
		acknowledge_alone(connection);
	batch_flush(&core->batch);
}

static bool take_datagram(struct roce_core *core, const struct ip_info *ip,
			  const struct packet *packet)
{
	uint8_t data[GRH_SIZE + PAYLOAD_MAX];
	const struct request request = { .opcode = operation_opcode(packet->operation),
					 .solicited = packet->solicited,
					 .length = GRH_SIZE + packet->length,
					 .total = GRH_SIZE + packet->length,
					 .immediate = packet->immediate,
					 .rkey = packet->key };

	grh_write(data, ip, packet->length);
	memcpy(data + GRH_SIZE, packet->payload, packet->length);
	if (!responder_take_datagram(core->shard, packet->qpn, packet->source_qpn, &request, data))
		return false;
	core->carried = true;
	return true;
}

static bool take_for_target(struct roce_core *core, const struct ip_info *ip,
			    const struct packet *packet)
{
	struct remote_target *target = responder_remote_target(core->shard, packet->qpn);

	if (!target)
		return false;

	struct roce_connection connection = { .core = core,
					      .ip = target->route.ip,
					      .mtu = target->route.mtu,
					      .peer_qpn = target->peer_qpn,
					      .service = SERVICE_XRC,
					      .sequence = &target->sequence,
					      .requests.core = core };

	light_barrier(); /* from here on only the copy is read */
	if (!gid_equals(&ip->source, &connection.ip.destination) || connection.mtu > PAYLOAD_MAX ||
	    __builtin_popcount(connection.mtu) != 1 ||
	    core->prepare(core, &connection.ip, connection.peer_qpn))
		return false;
	respond_to(&connection, packet, PACKET_GOOD);
	return true;
}

/* A switch has marked a packet from the peer, in place of dropping it. */
COLD static void notify_of_congestion(struct roce_connection *connection)
{
	struct roce_core *core = connection->core;
	const struct packet packet = { .service = SERVICE_CNP,
				       .operation = OP_CNP,
				       .qpn = connection->peer_qpn };
	struct ip_info ip = connection->ip;

	if (core->now < connection->path->notified_at + NOTIFICATION_GAP)
		return;
	connection->path->notified_at = core->now;
	ip.traffic_class &= (uint8_t)~IPTOS_ECN_MASK;
	batch_add(&core->batch, &packet);
	core_commit(core, &ip);
}

/* Only a connected QP has a path to slow down. */
COLD static bool take_notification(struct roce_core *core, const struct ip_info *ip,
				   const struct packet *packet)
{
	const struct send_queue *sq = responder_open_sq(core->shard, packet->qpn);
	const struct roce_connection *connection = sq ? sq->roce : NULL;

	if (!sq || (connection && !gid_equals(&ip->source, &connection->ip.destination)))
		return false;
	core->counters.congestion_notifications++;
	if (connection)
		path_note_congestion(connection->path, core->now);
	return true;
}

static bool take_for_sq(struct roce_core *core, const struct ip_info *ip,
			const struct packet *packet, enum packet_status status)
{
	const struct send_queue *sq = responder_open_sq(core->shard, packet->qpn);
	struct roce_connection *connection = sq ? sq->roce : NULL;

	if (!connection || connection->service != packet->service ||
	    !gid_equals(&ip->source, &connection->ip.destination))
		return false;
	if (unlikely(IPTOS_ECN(ip->traffic_class) == IPTOS_ECN_CE))
		notify_of_congestion(connection);
	if (operation_is_response(packet->operation))
		recover_take_response(connection, packet);
	else
		respond_to(connection, packet, status);
	return true;
}

const char *core_receive(struct roce_core *core, struct ip_info *ip, const uint8_t *bytes,
			 uint32_t size)
{
	struct packet packet;
	const enum packet_status status = packet_decode(bytes, size, &packet);
	bool taken;

	core->counters.packets_received++;
	core->counters.bytes_received += size;
	core->counters.dropped_malformed += status != PACKET_GOOD;
	if (status == PACKET_MALFORMED)
		return "it is not RoCEv2, or is cut short";
	if (!icrc_accept(&core->senders, ip, bytes, size)) {
		core->counters.dropped_bad_icrc++;
		return "its ICRC is wrong";
	}
	if (packet.service == SERVICE_UD)
		taken = take_datagram(core, ip, &packet);
	else if (packet.service == SERVICE_CNP)
		taken = take_notification(core, ip, &packet);
	else if (packet.service == SERVICE_XRC && !operation_is_response(packet.operation))
		taken = take_for_target(core, ip, &packet);
	else
		taken = take_for_sq(core, ip, &packet, status);
	core->counters.dropped_misaddressed += !taken;
	return NULL;
}

void core_bounced(struct roce_core *core, const union ibv_gid *destination, int error)
{
	list_for_each(struct path, path, &core->paths, node)
		if (gid_equals(&path->destination, destination))
			path->bounce = error;
}

void core_narrowed(struct roce_core *core, const union ibv_gid *destination, uint32_t widest,
		   int64_t now)
{
	list_for_each(struct path, path, &core->paths, node)
		if (gid_equals(&path->destination, destination))
			path_note_narrow(path, widest, now);
}

const struct ip_info *core_unanswered_ends(const struct send_queue *sq)
{
	const struct roce_connection *connection = sq->roce;

	return connection->path->heard || connection->path->bounce ||
			       connection->sending.misunderstood
		       ? NULL
		       : &connection->ip;
}

uint64_t core_retransmits(const struct send_queue *sq)
{
	return sq->roce->retransmits;
}

void core_explain_silence(const struct send_queue *sq, char *text, size_t size)
{
	const struct roce_connection *connection = sq->roce;
	const struct path *path = connection->path;
	const struct gid_text host = gid_text(&path->destination);
	const unsigned port = connection->ip.port;
	const uint32_t payload = min_u32(sq_wqe(sq, sq->done)->length, connection->mtu);

	if (path->bounce == ECONNREFUSED)
		snprintf(text, size,
			 "%s refuses UDP port %u: the peer has gone, uses another port, or is "
			 "behind a firewall",
			 host.text, port);
	else if (path->bounce == EMSGSIZE)
		snprintf(text, size, "the way to %s is too narrow for a path MTU of %u", host.text,
			 connection->mtu);
	else if (path->bounce == EPERM || path->bounce == EACCES)
		snprintf(text, size, "a firewall blocks UDP port %u to %s", port, host.text);
	else if (path->bounce)
		snprintf(text, size, "%s is unreachable: %s", host.text, strerror(path->bounce));
	else if (connection->sending.misunderstood)
		snprintf(text, size,
			 "QP %#x at %s expects another PSN: its rq_psn must be this QP's sq_psn",
			 connection->peer_qpn, host.text);
	else if (payload > ETHERNET_PAYLOAD)
		snprintf(text, size,
			 "%s does not answer packets of %u bytes: the way may be too narrow for "
			 "that path MTU, %s",
			 host.text, payload,
			 path->heard ? "or the peer has stopped or gone" : "or UDP is blocked");
	else if (path->heard)
		snprintf(text, size,
			 "%s has ceased to answer: QP %#x or its process has stopped or gone, or "
			 "the network is down",
			 host.text, connection->peer_qpn);
	else
		snprintf(text, size,
			 "%s has never answered: UDP port %u may be blocked, the host down, or QP "
			 "%#x not connected to this one",
			 host.text, port, connection->peer_qpn);
}
