#include "cm/host/local_conn.h"

#include "cm/address.h"
#include "cm/faults.h"
#include "cm/manager.h"
#include "diagnose/capture_file.h"
#include "link/common/capture.h"
#include "util/error.h"
#include "util/fd.h"
#include "util/valgrind.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
	/* More are dropped, which the protocol survives, so a peer that never reads costs 9 MiB. */
	OUTBOX_LIMIT = 1 << 15,
	FAIR_SHARE = 64, /* messages read from one local connection before others get a turn */
	WHOLE_QUEUE = 1 << 16, /* more than a socket holds */
	/* Besides MADs and arrivals there is one message, of this length: "the local listener you
	   called has closed". */
	LOCAL_LISTENER_CLOSED_LENGTH = 1,
};

struct queued_mad {
	struct list_node in_outbox;
	size_t length;
	uint8_t bytes[sizeof(struct arrival)];
};

struct local_conn {
	struct cm_peer peer;
	struct list_node in_manager;
	struct watch socket, process;
	struct list outbox;
	unsigned outbox_size;

	struct local_listener *local_listener; /* at the listener's end */
	enum local_listener_kind kind;
	bool peer_captures; /* to the same file */
	bool dialled;	    /* this is the caller's end, and the rest counts */
	bool local_listener_closed;
	uint64_t service_id;
	union ibv_gid gid;
	struct timer hang_up;
};

static struct local_conn *local_conn_of(struct cm_peer *peer)
{
	return container_of(peer, struct local_conn, peer);
}

static void close_local_conn(struct local_conn *local_conn)
{
	cm_peer_gone(&manager->exchange, &local_conn->peer, clock_now());
	timer_stop(&manager->timers, &local_conn->hang_up);
	shutdown(local_conn->socket.fd, SHUT_RDWR); /* whoever else may hold it */
	reactor_discard(&manager->reactor, &local_conn->socket);
	reactor_discard(&manager->reactor, &local_conn->process);
	list_for_each(struct queued_mad, queued_mad, &local_conn->outbox, in_outbox)
		free(queued_mad);
	list_remove(&manager->local_conns, &local_conn->in_manager);
	free(local_conn);
}

void local_conns_close_all(void)
{
	list_for_each(struct local_conn, local_conn, &manager->local_conns, in_manager)
		close_local_conn(local_conn);
}

static void hang_up_if_idle(struct timer *timer)
{
	struct local_conn *local_conn = container_of(timer, struct local_conn, hang_up);

	if (list_empty(&local_conn->peer.connections) && list_empty(&local_conn->outbox))
		close_local_conn(local_conn);
}

void local_conn_idle(struct cm_peer *peer)
{
	struct local_conn *local_conn = local_conn_of(peer);

	if (local_conn->dialled)
		timer_start(&manager->timers, &local_conn->hang_up, clock_now(), hang_up_if_idle);
}

/* False if there is no room. Other failures mean that the local connection has ended, which reading
 * finds. */
static bool put(const struct local_conn *local_conn, const uint8_t *bytes, size_t length)
{
	return send(local_conn->socket.fd, bytes, length, MSG_NOSIGNAL) >= 0 || errno != EAGAIN;
}

static void socket_ready(struct watch *watch);

static void post(struct local_conn *local_conn, const uint8_t *bytes, size_t length)
{
	if (local_conn->outbox_size == OUTBOX_LIMIT ||
	    (local_conn->outbox_size == 0 && put(local_conn, bytes, length)))
		return;

	struct queued_mad *queued_mad = malloc(sizeof(*queued_mad));

	if (!queued_mad)
		return;
	queued_mad->length = length;
	memcpy(queued_mad->bytes, bytes, length);
	list_append(&local_conn->outbox, &queued_mad->in_outbox);
	if (local_conn->outbox_size++ == 0)
		reactor_watch(&manager->reactor, &local_conn->socket, EPOLLIN | EPOLLOUT,
			      socket_ready);
}

/* The listener's end learns from the request which address was called. */
static void capture_incoming(struct local_conn *local_conn, const uint8_t *bytes, size_t length)
{
	struct cm_message message;

	if (!cm_decode(bytes, length, &message))
		return;
	if (message.type == CM_REQ)
		local_conn->gid = message.path.destination;
	if (!local_conn->peer_captures)
		capture_management(&local_conn->gid, bytes, CM_MAD_SIZE);
}

void local_conn_send(struct cm_peer *peer, const uint8_t mad[CM_MAD_SIZE])
{
	if (instrument_is_on(INSTRUMENT_CAPTURE))
		capture_management(&local_conn_of(peer)->gid, mad, CM_MAD_SIZE);
	post(local_conn_of(peer), mad, CM_MAD_SIZE);
}

static void flush(struct local_conn *local_conn)
{
	list_for_each(struct queued_mad, queued_mad, &local_conn->outbox, in_outbox) {
		if (!put(local_conn, queued_mad->bytes, queued_mad->length))
			return;
		list_remove(&local_conn->outbox, &queued_mad->in_outbox);
		local_conn->outbox_size--;
		free(queued_mad);
	}
	reactor_watch(&manager->reactor, &local_conn->socket, EPOLLIN, socket_ready);
	local_conn_idle(&local_conn->peer);
}

static bool take_relayed(const struct local_conn *local_conn, const uint8_t *bytes, size_t length)
{
	struct arrival arrival;

	if (length != sizeof(arrival))
		return false;
	memcpy(&arrival, bytes, sizeof(arrival));
	if (local_conn->local_listener)
		local_conn->local_listener->relayed(&arrival);
	return true;
}

static bool take(struct local_conn *local_conn, const uint8_t *bytes, size_t length)
{
	if (length == LOCAL_LISTENER_CLOSED_LENGTH && local_conn->dialled) {
		local_conn->local_listener_closed = true;
		return true;
	}
	if (local_conn->kind != LOCAL_LISTENER_FOR_CALLS)
		return take_relayed(local_conn, bytes, length);
	if (faults_cut_off())
		return true;
	if (instrument_is_on(INSTRUMENT_CAPTURE))
		capture_incoming(local_conn, bytes, length);
	return cm_receive(&manager->exchange, &local_conn->peer, bytes, length, clock_now());
}

/* False if the local connection has ended, or the peer talks nonsense. */
static bool read_messages(struct local_conn *local_conn, unsigned most)
{
	uint8_t bytes[sizeof(struct arrival) + 1];

	for (; most > 0; most--) {
		ssize_t length = recv(local_conn->socket.fd, bytes, sizeof(bytes), 0);

		if (length < 0 && errno == ECONNRESET)
			continue; /* it is reported ahead of the peer's last words */
		if (length < 0)
			return errno == EAGAIN;
		if (!take(local_conn, bytes, (size_t)length))
			return false;
	}
	return true;
}

static void socket_ready(struct watch *watch)
{
	struct local_conn *local_conn = container_of(watch, struct local_conn, socket);

	if (local_conn->outbox_size > 0)
		flush(local_conn);
	if (!read_messages(local_conn, FAIR_SHARE))
		close_local_conn(local_conn);
}

static void process_ended(struct watch *watch)
{
	struct local_conn *local_conn = container_of(watch, struct local_conn, process);

	read_messages(local_conn, WHOLE_QUEUE);
	close_local_conn(local_conn);
}

static int watch_local_conn(struct local_conn *local_conn)
{
	pid_t other;

	if (local_check_user(local_conn->socket.fd, &other))
		return -ECONNREFUSED;
	local_conn->peer_captures =
		instrument_is_on(INSTRUMENT_CAPTURE) && capture_file_is_claimed((uint64_t)other);
	/* A child made without libc's fork keeps the socket open, and would hide the death. */
	local_conn->process.fd = fd_own(pidfd_of(other));
	if (local_conn->process.fd < 0 && errno == ESRCH)
		return -ECONNREFUSED;

	int ret = reactor_watch(&manager->reactor, &local_conn->socket, EPOLLIN, socket_ready);

	if (ret == 0 && local_conn->process.fd >= 0)
		ret = reactor_watch(&manager->reactor, &local_conn->process, EPOLLIN,
				    process_ended);
	return ret ? fail(-ret, "the connection manager cannot watch a peer: %m") : 0;
}

/* Takes the socket, even on failure. */
static int open_local_conn(int socket, enum local_listener_kind kind, struct local_conn **opened)
{
	struct local_conn *local_conn = malloc(sizeof(*local_conn));

	if (!local_conn) {
		fd_close(&socket);
		error_describe(ENOMEM, "no memory for a line to a peer");
		return -ENOMEM;
	}
	*local_conn = (struct local_conn){ .socket.fd = socket, .process.fd = -1, .kind = kind };
	local_conn->gid = gid_from_ipv4((struct in_addr){ htonl(INADDR_LOOPBACK) });
	list_append(&manager->local_conns, &local_conn->in_manager);

	int ret = watch_local_conn(local_conn);

	if (ret)
		close_local_conn(local_conn);
	else
		*opened = local_conn;
	return ret;
}

/* Reads first: the local listener may have closed, and another have its name, before this call
 * began. */
static struct local_conn *find_local_conn(enum local_listener_kind kind, uint64_t service_id,
					  const union ibv_gid *gid)
{
	list_for_each(struct local_conn, local_conn, &manager->local_conns, in_manager) {
		if (!local_conn->dialled || local_conn->local_listener_closed ||
		    local_conn->kind != kind || local_conn->service_id != service_id ||
		    !gid_equals(&local_conn->gid, gid))
			continue;
		if (!read_messages(local_conn, WHOLE_QUEUE))
			close_local_conn(local_conn);
		else if (!local_conn->local_listener_closed)
			return local_conn;
	}
	return NULL;
}

static int call(enum local_listener_kind kind, uint64_t service_id, const union ibv_gid *gid)
{
	struct service service = { .id = service_id, .gid = *gid };
	int fd = local_open(SOCK_SEQPACKET);

	if (fd < 0)
		return fd;
	for (service.reach = 0; service.reach < REACH_COUNT; service.reach++) {
		struct name name = name_of_local_listener(kind, &service);

		if (!service_reaches(&service, gid))
			continue;
		if (connect(fd, &name.any, name.length) == 0)
			return fd;
		if (errno != ECONNREFUSED)
			break;
	}
	fd_close(&fd);
	return fail(errno, "cannot reach the listener: %m");
}

static int dial(enum local_listener_kind kind, uint64_t service_id, const union ibv_gid *gid,
		struct cm_peer **peer)
{
	struct local_conn *local_conn = find_local_conn(kind, service_id, gid);

	if (!local_conn) {
		int fd = call(kind, service_id, gid);
		int ret = fd < 0 ? fd : open_local_conn(fd, kind, &local_conn);

		if (ret)
			return ret;
		local_conn->dialled = true;
		local_conn->service_id = service_id;
		local_conn->gid = *gid;
		local_conn_idle(&local_conn->peer); /* in case no connection follows */
	}
	*peer = &local_conn->peer;
	return 0;
}

int local_conn_dial(uint64_t service_id, const union ibv_gid *gid, struct cm_peer **peer)
{
	return dial(LOCAL_LISTENER_FOR_CALLS, service_id, gid, peer);
}

int local_conn_relay(enum local_listener_kind kind, uint64_t service_id,
		     const struct arrival *arrival)
{
	struct cm_peer *peer;
	int ret = dial(kind, service_id, &arrival->addresses.local, &peer);

	if (ret == 0)
		post(local_conn_of(peer), (const uint8_t *)arrival, sizeof(*arrival));
	return ret;
}

struct local_listener *local_conn_local_listener(struct cm_peer *peer)
{
	return local_conn_of(peer)->local_listener;
}

static void accept_caller(struct acceptor *acceptor, int socket)
{
	struct local_listener *local_listener =
		container_of(acceptor, struct local_listener, acceptor);
	struct local_conn *local_conn;

	if (open_local_conn(socket, local_listener->kind, &local_conn) == 0)
		local_conn->local_listener = local_listener;
}

int local_listener_open(struct local_listener *local_listener, enum local_listener_kind kind,
			const struct service *service,
			void (*relayed)(const struct arrival *arrival))
{
	struct name name = name_of_local_listener(kind, service);
	const int socket = local_bind(&name, SOCK_SEQPACKET);

	*local_listener = (struct local_listener){
		.acceptor = { .socket.fd = socket,
			      .reactor = &manager->reactor,
			      .timers = &manager->timers,
			      .accepted = accept_caller },
		.kind = kind,
		.relayed = relayed,
	};
	if (socket < 0)
		return socket;

	const int ret = acceptor_start(&local_listener->acceptor);

	local_listener->open = ret == 0;
	if (ret == 0)
		return 0;
	acceptor_close(&local_listener->acceptor);
	return fail(-ret, "the connection manager cannot listen: %m");
}

void local_listener_close(struct local_listener *local_listener)
{
	static const uint8_t notice[LOCAL_LISTENER_CLOSED_LENGTH];

	if (!local_listener->open)
		return;
	local_listener->open = false;
	list_for_each(struct local_conn, local_conn, &manager->local_conns, in_manager) {
		if (local_conn->local_listener == local_listener) {
			local_conn->local_listener = NULL;
			post(local_conn, notice, sizeof(notice));
		}
	}
	acceptor_close(&local_listener->acceptor);
}
