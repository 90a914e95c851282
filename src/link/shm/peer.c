#include "link/shm/peer.h"

#include "link/shm/notice.h"
#include "link/shm/segments.h"
#include "util/error.h"
#include "util/fd.h"
#include "util/local.h"
#include "util/memfd.h"
#include "util/valgrind.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

enum { NOTICES_PER_TURN = 16 };

bool peer_notify(struct shm_peer *peer, struct notice notice, int fd)
{
	return !peer->greeting_retry.running &&
	       notice_send(peer->socket.fd, notice, &fd, fd >= 0) == 0;
}

static void retry_greeting(struct timer *timer)
{
	struct shm_peer *peer = container_of(timer, struct shm_peer, greeting_retry);

	if (!peer_greet(peer, peer->greeting, peer->greeting_ring_fd))
		shutdown(peer->socket.fd, SHUT_RDWR); /* the engine then finds it lost */
}

bool peer_greet(struct shm_peer *peer, struct notice greeting, int ring_fd)
{
	struct shm_link *link = peer->link;
	const int fds[GREETING_FDS] = { [GREETING_BOARD] = link->board_fd,
					[GREETING_WAKE] = link->host.wake_fd,
					[GREETING_RING] = ring_fd };

	greeting.flags |= link->heavy_barriers ? NOTICE_HEAVY_BARRIERS : 0;
	greeting.pid = link->pid;
	greeting.block = link->block;
	greeting.witness = link->settings->witness;
	greeting.guard = (uintptr_t)link->guard_page;

	int ret = notice_send(peer->socket.fd, greeting, fds, GREETING_FDS);

	/* All of a user's descriptors in flight count against this process's limit. */
	if (ret != -ETOOMANYREFS)
		return ret == 0;
	peer->greeting = greeting;
	peer->greeting_ring_fd = ring_fd;
	timer_start(link->host.timers, &peer->greeting_retry, clock_after(5 * MILLISECOND),
		    retry_greeting);
	eventfd_signal(link->host.wake_fd);
	return true;
}

static bool take_greeting(struct shm_peer *peer, const struct notice *greeting,
			  int fds[GREETING_FDS])
{
	if (greeting->type == NOTICE_NO_DESCRIPTORS) {
		peer->obstacle = OBSTACLE_IT_LACKS_DESCRIPTORS;
		return false;
	}
	if (fds[GREETING_RING] < 0) {
		peer->obstacle = OBSTACLE_WE_LACK_DESCRIPTORS;
		peer_notify(peer, (struct notice){ .type = NOTICE_NO_DESCRIPTORS }, -1);
		return false;
	}
	if (greeting->pid != peer->pid)
		peer->pid = 0;
	peer->guard = greeting->guard;
	peer->witness = greeting->witness;
	peer->block = greeting->block;
	peer->always_fence =
		!(peer->link->heavy_barriers && greeting->flags & NOTICE_HEAVY_BARRIERS);
	peer->wake_fd = fds[GREETING_WAKE];
	fds[GREETING_WAKE] = -1;
	peer->board = memfd_map(fds[GREETING_BOARD], sizeof(struct shm_board), false);
	return peer->board && fcntl(peer->wake_fd, F_SETFL, O_NONBLOCK) == 0 &&
	       peer->role->greeted(peer, greeting, fds[GREETING_RING]);
}

/* Returns 0, -EAGAIN, or another error if the peer is lost. */
static int receive_notice(struct shm_peer *peer)
{
	struct notice notice;
	int fds[NOTICE_FDS_MAX];
	int ret = notice_receive(peer->socket.fd, &notice, fds);

	if (ret == -EPROTO && !peer->board) {
		peer->obstacle = OBSTACLE_OTHER_LAYOUT;
		peer_notify(peer, (struct notice){ 0 }, -1); /* so that it finds out too */
	}
	if (ret)
		return ret;

	bool good = peer->board ? segments_notice(peer, &notice, fds[0])
				: take_greeting(peer, &notice, fds);

	for (size_t i = 0; i < NOTICE_FDS_MAX; i++)
		fd_close(&fds[i]);
	return good ? 0 : -EPROTO;
}

static void socket_ready(struct watch *watch)
{
	struct shm_peer *peer = container_of(watch, struct shm_peer, socket);
	int ret = 0;

	for (int i = 0; i < NOTICES_PER_TURN && ret == 0; i++)
		ret = receive_notice(peer);
	if (ret && ret != -EAGAIN)
		peer->role->lost(peer);
}

static void process_ended(struct watch *watch)
{
	struct shm_peer *peer = container_of(watch, struct shm_peer, process);

	peer->role->lost(peer);
}

static int watch_peer(struct shm_peer *peer)
{
	struct reactor *reactor = peer->link->host.reactor;
	int ret = local_check_user(peer->socket.fd, &peer->pid);

	if (ret)
		return ret;
	ret = reactor_watch(reactor, &peer->socket, EPOLLIN, socket_ready);
	/* A child made without libc's fork keeps the socket open, and would hide the death. */
	if (ret == 0)
		peer->process.fd = fd_own(pidfd_of(peer->pid));
	if (peer->process.fd >= 0)
		ret = reactor_watch(reactor, &peer->process, EPOLLIN, process_ended);
	return ret ? fail(-ret, "cannot watch the peer: %m") : 0;
}

int peer_open(struct shm_peer *peer, struct shm_link *link, int socket,
	      const struct peer_role *role)
{
	*peer = (struct shm_peer){
		.link = link, .role = role, .socket.fd = socket, .process.fd = -1, .wake_fd = -1
	};

	int ret = watch_peer(peer);

	if (ret)
		peer_close(peer);
	return ret;
}

void peer_close(struct shm_peer *peer)
{
	const struct link_host *host = &peer->link->host;

	timer_stop(host->timers, &peer->greeting_retry);
	segments_forget_peer(peer);
	if (peer->socket.fd >= 0)
		shutdown(peer->socket.fd, SHUT_RDWR); /* whoever else may hold it */
	reactor_discard(host->reactor, &peer->socket);
	reactor_discard(host->reactor, &peer->process);
	fd_close(&peer->wake_fd);
	memfd_unmap(peer->board, sizeof(struct shm_board));
	peer->board = NULL;
}

bool peer_hung_up(const struct shm_peer *peer)
{
	struct pollfd fds[] = { { .fd = peer->socket.fd }, /* a hang-up is always reported */
				{ .fd = peer->process.fd, .events = POLLIN } };

	return poll(fds, ARRAY_SIZE(fds), 0) > 0;
}

NOINLINE void peer_wake(struct shm_peer *peer, uint32_t sleep)
{
	if (peer->woken_sleep == sleep)
		return;
	peer->woken_sleep = sleep;
	eventfd_signal(peer->wake_fd);
}
