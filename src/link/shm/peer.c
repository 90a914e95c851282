#include "link/shm/peer.h"

#include "link/shm/memfd.h"
#include "link/shm/segments.h"
#include "util/error.h"
#include "util/fd.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { NOTICES_PER_TURN = 16 };

union fd_space {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(GREETING_FDS * sizeof(int))];
};

static int send_notice(struct shm_peer *peer, struct notice notice, const int *fds, size_t fd_count)
{
	union fd_space space = { 0 };
	struct iovec body = { &notice, sizeof(notice) };
	struct msghdr message = { .msg_iov = &body, .msg_iovlen = 1 };

	notice.magic = LAYOUT_MAGIC;
	notice.version = LAYOUT_VERSION;
	notice.word_size = sizeof(void *);
	if (fd_count > 0) {
		space.header = (struct cmsghdr){ .cmsg_len = CMSG_LEN(fd_count * sizeof(int)),
						 .cmsg_level = SOL_SOCKET,
						 .cmsg_type = SCM_RIGHTS };
		memcpy(CMSG_DATA(&space.header), fds, fd_count * sizeof(int));
		message.msg_control = &space;
		message.msg_controllen = CMSG_SPACE(fd_count * sizeof(int));
	}
	/* Not through libc, where it is a cancellation point. */
	return syscall(SYS_sendmsg, peer->socket.fd, &message, MSG_NOSIGNAL) < 0 ? -errno : 0;
}

bool peer_notify(struct shm_peer *peer, struct notice notice, int fd)
{
	return !peer->greeting_retry.running && send_notice(peer, notice, &fd, fd >= 0) == 0;
}

static void retry_greeting(struct timer *timer)
{
	struct shm_peer *peer = container_of(timer, struct shm_peer, greeting_retry);

	if (!peer_greet(peer, peer->greeting, peer->greeting_ring_fd))
		shutdown(peer->socket.fd, SHUT_RDWR); /* the engine then finds it lost */
}

bool peer_greet(struct shm_peer *peer, struct notice greeting, int ring_fd)
{
	struct link *link = peer->link;
	const int fds[GREETING_FDS] = { [GREETING_BOARD] = link->board_fd,
					[GREETING_WAKE] = link->host.wake_fd,
					[GREETING_RING] = ring_fd };

	greeting.flags |= link->heavy_barriers ? NOTICE_HEAVY_BARRIERS : 0;
	greeting.pid = link->pid;
	greeting.block = link->block;
	greeting.guard = (uintptr_t)link->guard_page;

	int ret = send_notice(peer, greeting, fds, GREETING_FDS);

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
	if (greeting->pid != peer->pid)
		peer->pid = 0;
	peer->guard = greeting->guard;
	peer->block = greeting->block;
	peer->always_fence =
		!(peer->link->heavy_barriers && greeting->flags & NOTICE_HEAVY_BARRIERS);
	peer->wake_fd = fds[GREETING_WAKE];
	fds[GREETING_WAKE] = -1;
	peer->board = memfd_map(fds[GREETING_BOARD], sizeof(struct shm_board), false);
	return peer->board && fcntl(peer->wake_fd, F_SETFL, O_NONBLOCK) == 0 &&
	       peer->role->greeted(peer, greeting, fds[GREETING_RING]);
}

static void take_fds(struct msghdr *message, int fds[GREETING_FDS])
{
	struct cmsghdr *header = CMSG_FIRSTHDR(message);

	if (!header || header->cmsg_level != SOL_SOCKET || header->cmsg_type != SCM_RIGHTS)
		return;
	for (size_t i = 0; i < (header->cmsg_len - CMSG_LEN(0)) / sizeof(int); i++) {
		int fd;

		memcpy(&fd, CMSG_DATA(header) + i * sizeof(int), sizeof(fd));
		if (i < GREETING_FDS)
			fds[i] = fd_own(fd);
		else
			close(fd);
	}
}

/* Returns 0, -EAGAIN, or another error if the peer is lost. */
static int receive_notice(struct shm_peer *peer)
{
	struct notice notice;
	union fd_space space;
	struct iovec body = { &notice, sizeof(notice) };
	struct msghdr message = { .msg_iov = &body,
				  .msg_iovlen = 1,
				  .msg_control = &space,
				  .msg_controllen = sizeof(space) };
	int fds[GREETING_FDS] = { -1, -1, -1 };
	ssize_t length = recvmsg(peer->socket.fd, &message, MSG_CMSG_CLOEXEC);

	if (length < 0)
		return negative_errno();
	take_fds(&message, fds);

	bool good = length == sizeof(notice) && notice.magic == LAYOUT_MAGIC &&
		    notice.version == LAYOUT_VERSION && notice.word_size == sizeof(void *) &&
		    (peer->board ? segments_notice(peer, &notice, fds[0])
				 : take_greeting(peer, &notice, fds));

	for (size_t i = 0; i < GREETING_FDS; i++)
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
	struct ucred owner;
	socklen_t size = sizeof(owner);

	if (getsockopt(peer->socket.fd, SOL_SOCKET, SO_PEERCRED, &owner, &size))
		return fail(errno, "cannot learn who owns the peer: %m");
	if (owner.uid != geteuid())
		return fail(EACCES, "the peer belongs to user %u: shared memory serves one user",
			    owner.uid);
	peer->pid = owner.pid;

	int ret = reactor_watch(reactor, &peer->socket, EPOLLIN, socket_ready);

	/* A child made without libc's fork keeps the socket open, and would hide the death. */
	if (ret == 0)
		peer->process.fd = fd_own((int)syscall(SYS_pidfd_open, owner.pid, 0));
	if (peer->process.fd >= 0)
		ret = reactor_watch(reactor, &peer->process, EPOLLIN, process_ended);
	return ret ? fail(-ret, "cannot watch the peer: %m") : 0;
}

int peer_open(struct shm_peer *peer, struct link *link, int socket, const struct peer_role *role)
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
