#include "cm/host/line.h"

#include "cm/address.h"
#include "cm/faults.h"
#include "cm/manager.h"
#include "diagnose/capture_file.h"
#include "link/capture.h"
#include "util/error.h"
#include "util/fd.h"
#include "util/valgrind.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
	/* More are dropped, which the protocol survives, so a peer that never reads costs 9 MiB. */
	OUTBOX_LIMIT = 1 << 15,
	FAIR_SHARE = 64,       /* messages read from one line before others get a turn */
	WHOLE_QUEUE = 1 << 16, /* more than a socket holds */
	/* Besides MADs and arrivals there is one message, of this length: "the door you called has
	   closed". */
	DOOR_CLOSED_LENGTH = 1,
};

#define DOOR_REST (20 * MILLISECOND)

struct letter {
	struct list_node in_outbox;
	size_t length;
	uint8_t bytes[sizeof(struct arrival)];
};

struct line {
	struct cm_peer peer;
	struct list_node in_manager;
	struct watch socket, process;
	struct list outbox;
	unsigned outbox_size;

	struct door *door; /* at the listener's end */
	enum door_kind kind;
	bool peer_captures; /* to the same file */
	bool dialled;	    /* this is the caller's end, and the rest counts */
	bool door_closed;
	uint64_t service_id;
	union ibv_gid gid;
	struct timer hang_up;
};

static struct line *line_of(struct cm_peer *peer)
{
	return container_of(peer, struct line, peer);
}

static void close_line(struct line *line)
{
	cm_peer_gone(&manager->exchange, &line->peer, clock_now());
	timer_stop(&manager->timers, &line->hang_up);
	shutdown(line->socket.fd, SHUT_RDWR); /* whoever else may hold it */
	reactor_discard(&manager->reactor, &line->socket);
	reactor_discard(&manager->reactor, &line->process);
	list_for_each(struct letter, letter, &line->outbox, in_outbox)
		free(letter);
	list_remove(&manager->lines, &line->in_manager);
	free(line);
}

void lines_close_all(void)
{
	list_for_each(struct line, line, &manager->lines, in_manager)
		close_line(line);
}

static void hang_up_if_idle(struct timer *timer)
{
	struct line *line = container_of(timer, struct line, hang_up);

	if (list_empty(&line->peer.connections) && list_empty(&line->outbox))
		close_line(line);
}

void line_idle(struct cm_peer *peer)
{
	struct line *line = line_of(peer);

	if (line->dialled)
		timer_start(&manager->timers, &line->hang_up, clock_now(), hang_up_if_idle);
}

/* False if there is no room. Other failures mean that the line has ended, which reading finds. */
static bool put(const struct line *line, const uint8_t *bytes, size_t length)
{
	return send(line->socket.fd, bytes, length, MSG_NOSIGNAL) >= 0 || errno != EAGAIN;
}

static void socket_ready(struct watch *watch);

static void post(struct line *line, const uint8_t *bytes, size_t length)
{
	if (line->outbox_size == OUTBOX_LIMIT ||
	    (line->outbox_size == 0 && put(line, bytes, length)))
		return;

	struct letter *letter = malloc(sizeof(*letter));

	if (!letter)
		return;
	letter->length = length;
	memcpy(letter->bytes, bytes, length);
	list_append(&line->outbox, &letter->in_outbox);
	if (line->outbox_size++ == 0)
		reactor_watch(&manager->reactor, &line->socket, EPOLLIN | EPOLLOUT, socket_ready);
}

/* The listener's end learns from the request which address was called. */
static void capture_incoming(struct line *line, const uint8_t *bytes, size_t length)
{
	struct cm_message message;

	if (!cm_decode(bytes, length, &message))
		return;
	if (message.type == CM_REQ)
		line->gid = message.path.destination;
	if (!line->peer_captures)
		capture_management(&line->gid, bytes, CM_MAD_SIZE);
}

void line_send(struct cm_peer *peer, const uint8_t mad[CM_MAD_SIZE])
{
	if (instrument_is_on(INSTRUMENT_CAPTURE))
		capture_management(&line_of(peer)->gid, mad, CM_MAD_SIZE);
	post(line_of(peer), mad, CM_MAD_SIZE);
}

static void flush(struct line *line)
{
	list_for_each(struct letter, letter, &line->outbox, in_outbox) {
		if (!put(line, letter->bytes, letter->length))
			return;
		list_remove(&line->outbox, &letter->in_outbox);
		line->outbox_size--;
		free(letter);
	}
	reactor_watch(&manager->reactor, &line->socket, EPOLLIN, socket_ready);
	line_idle(&line->peer);
}

static bool take_relayed(const struct line *line, const uint8_t *bytes, size_t length)
{
	struct arrival arrival;

	if (length != sizeof(arrival))
		return false;
	memcpy(&arrival, bytes, sizeof(arrival));
	if (line->door)
		line->door->relayed(&arrival);
	return true;
}

static bool take(struct line *line, const uint8_t *bytes, size_t length)
{
	if (length == DOOR_CLOSED_LENGTH && line->dialled) {
		line->door_closed = true;
		return true;
	}
	if (line->kind != DOOR_FOR_CALLS)
		return take_relayed(line, bytes, length);
	if (faults_cut_off())
		return true;
	if (instrument_is_on(INSTRUMENT_CAPTURE))
		capture_incoming(line, bytes, length);
	return cm_receive(&manager->exchange, &line->peer, bytes, length, clock_now());
}

/* False if the line has ended, or the peer talks nonsense. */
static bool read_messages(struct line *line, unsigned most)
{
	uint8_t bytes[sizeof(struct arrival) + 1];

	for (; most > 0; most--) {
		ssize_t length = recv(line->socket.fd, bytes, sizeof(bytes), 0);

		if (length < 0 && errno == ECONNRESET)
			continue; /* it is reported ahead of the peer's last words */
		if (length < 0)
			return errno == EAGAIN;
		if (!take(line, bytes, (size_t)length))
			return false;
	}
	return true;
}

static void socket_ready(struct watch *watch)
{
	struct line *line = container_of(watch, struct line, socket);

	if (line->outbox_size > 0)
		flush(line);
	if (!read_messages(line, FAIR_SHARE))
		close_line(line);
}

static void process_ended(struct watch *watch)
{
	struct line *line = container_of(watch, struct line, process);

	read_messages(line, WHOLE_QUEUE);
	close_line(line);
}

static int watch_line(struct line *line)
{
	pid_t other;

	if (local_check_user(line->socket.fd, &other))
		return -ECONNREFUSED;
	line->peer_captures =
		instrument_is_on(INSTRUMENT_CAPTURE) && capture_file_is_claimed((uint64_t)other);
	/* A child made without libc's fork keeps the socket open, and would hide the death. */
	line->process.fd = fd_own(pidfd_of(other));
	if (line->process.fd < 0 && errno == ESRCH)
		return -ECONNREFUSED;

	int ret = reactor_watch(&manager->reactor, &line->socket, EPOLLIN, socket_ready);

	if (ret == 0 && line->process.fd >= 0)
		ret = reactor_watch(&manager->reactor, &line->process, EPOLLIN, process_ended);
	return ret ? fail(-ret, "the connection manager cannot watch a peer: %m") : 0;
}

/* Takes the socket, even on failure. */
static int open_line(int socket, enum door_kind kind, struct line **opened)
{
	struct line *line = malloc(sizeof(*line));

	if (!line) {
		fd_close(&socket);
		error_describe(ENOMEM, "no memory for a line to a peer");
		return -ENOMEM;
	}
	*line = (struct line){ .socket.fd = socket, .process.fd = -1, .kind = kind };
	line->gid = gid_from_ipv4((struct in_addr){ htonl(INADDR_LOOPBACK) });
	list_append(&manager->lines, &line->in_manager);

	int ret = watch_line(line);

	if (ret)
		close_line(line);
	else
		*opened = line;
	return ret;
}

/* Reads first: the door may have closed, and another have its name, before this call began. */
static struct line *find_line(enum door_kind kind, uint64_t service_id, const union ibv_gid *gid)
{
	list_for_each(struct line, line, &manager->lines, in_manager) {
		if (!line->dialled || line->door_closed || line->kind != kind ||
		    line->service_id != service_id || !gid_equals(&line->gid, gid))
			continue;
		if (!read_messages(line, WHOLE_QUEUE))
			close_line(line);
		else if (!line->door_closed)
			return line;
	}
	return NULL;
}

static int call(enum door_kind kind, uint64_t service_id, const union ibv_gid *gid)
{
	struct service service = { .id = service_id, .gid = *gid };
	int fd = local_open(SOCK_SEQPACKET);

	if (fd < 0)
		return fd;
	for (service.reach = 0; service.reach < REACH_COUNT; service.reach++) {
		struct name name = name_of_door(kind, &service);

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

static int dial(enum door_kind kind, uint64_t service_id, const union ibv_gid *gid,
		struct cm_peer **peer)
{
	struct line *line = find_line(kind, service_id, gid);

	if (!line) {
		int fd = call(kind, service_id, gid);
		int ret = fd < 0 ? fd : open_line(fd, kind, &line);

		if (ret)
			return ret;
		line->dialled = true;
		line->service_id = service_id;
		line->gid = *gid;
		line_idle(&line->peer); /* in case no connection follows */
	}
	*peer = &line->peer;
	return 0;
}

int line_dial(uint64_t service_id, const union ibv_gid *gid, struct cm_peer **peer)
{
	return dial(DOOR_FOR_CALLS, service_id, gid, peer);
}

int line_relay(enum door_kind kind, uint64_t service_id, const struct arrival *arrival)
{
	struct cm_peer *peer;
	int ret = dial(kind, service_id, &arrival->addresses.local, &peer);

	if (ret == 0)
		post(line_of(peer), (const uint8_t *)arrival, sizeof(*arrival));
	return ret;
}

struct door *line_door(struct cm_peer *peer)
{
	return line_of(peer)->door;
}

static void door_ready(struct watch *watch);

static void door_rested(struct timer *timer)
{
	struct door *door = container_of(timer, struct door, rest);

	if (reactor_watch(&manager->reactor, &door->socket, EPOLLIN, door_ready))
		timer_start(&manager->timers, timer, clock_after(DOOR_REST), door_rested);
}

static void door_ready(struct watch *watch)
{
	struct door *door = container_of(watch, struct door, socket);
	int fd = fd_own(accept4(watch->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));
	struct line *line;

	if (fd >= 0) {
		if (open_line(fd, door->kind, &line) == 0)
			line->door = door;
	} else if (errno != EAGAIN) {
		reactor_forget(&manager->reactor, watch);
		timer_start(&manager->timers, &door->rest, clock_after(DOOR_REST), door_rested);
	}
}

int door_open(struct door *door, enum door_kind kind, const struct service *service,
	      void (*relayed)(const struct arrival *arrival))
{
	struct name name = name_of_door(kind, service);

	*door = (struct door){ .socket.fd = local_bind(&name, SOCK_SEQPACKET),
			       .kind = kind,
			       .relayed = relayed };
	if (door->socket.fd < 0)
		return door->socket.fd;
	door->open = listen(door->socket.fd, SOMAXCONN) == 0 &&
		     reactor_watch(&manager->reactor, &door->socket, EPOLLIN, door_ready) == 0;
	if (door->open)
		return 0;
	fd_close(&door->socket.fd);
	return fail(errno, "the connection manager cannot listen: %m");
}

void door_close(struct door *door)
{
	static const uint8_t notice[DOOR_CLOSED_LENGTH];

	if (!door->open)
		return;
	door->open = false;
	list_for_each(struct line, line, &manager->lines, in_manager) {
		if (line->door == door) {
			line->door = NULL;
			post(line, notice, sizeof(notice));
		}
	}
	timer_stop(&manager->timers, &door->rest);
	reactor_discard(&manager->reactor, &door->socket);
}
