#include "msg/transport/shm/handshake.h"

#include "msg/transport/shm/doorbell.h"
#include "msg/transport/shm/polling.h"
#include "util/error.h"
#include "util/fd.h"
#include "util/fd_passing.h"
#include "util/local.h"
#include "util/memfd.h"

#include <inttypes.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MEMFD, SOCKET, PASSED_COUNT, ARRIVALS_PER_TURN = 64 };

static struct name name_of(uint64_t incarnation)
{
	return local_name("adverb-shm-%016" PRIx64, incarnation);
}

static int watch_doorbell(struct shm_pipe *pipe, void (*ready)(struct watch *watch))
{
	const int ret = reactor_watch(&pipe->pipe.transport->loop->reactor, &pipe->doorbell,
				      EPOLLIN, ready);

	return ret ? fail(-ret, "cannot watch a socket: %m") : 0;
}

static void come_up(struct shm_pipe *pipe, uid_t peer_user)
{
	pipe->is_trusted = peer_user == geteuid() || peer_user == 0;
	madvise(pipe->shared, sizeof(*pipe->shared), MADV_NOHUGEPAGE);
	polling_start(pipe);
	pipe_up(pipe->pipe.peer);
}

/* ---- The acceptor ---- */

static struct shm_pipe *claim(struct shm *shm, uint64_t secret)
{
	list_for_each(struct shm_pipe, pipe, &shm->expecting, expecting.node) {
		if (pipe->secret == secret) {
			list_unmark(&shm->expecting, &pipe->expecting);
			return pipe;
		}
	}
	return NULL;
}

static void join(struct shm_pipe *pipe, int fds[PASSED_COUNT])
{
	struct peer *peer = pipe->pipe.peer;
	struct ucred dialler;

	pipe->doorbell.fd = fds[SOCKET];
	fds[SOCKET] = -1;
	if (pipe->doorbell.fd < 0) {
		pipe_failed(peer, fail(EMFILE, "no descriptors are left for shared memory (see "
					       "ulimit -n)"));
		return;
	}
	errno = 0;
	pipe->shared = memfd_map(fds[MEMFD], sizeof(*pipe->shared), true);
	if (!pipe->shared && errno == ENOMEM)
		pipe_failed(peer, fail(ENOMEM, "no memory to map the shared rings"));
	else if (!pipe->shared)
		pipe_violated(peer, "its shared memory is too small, or wrongly sealed");
	else if (getsockopt(pipe->doorbell.fd, SOL_SOCKET, SO_PEERCRED, &dialler,
			    &(socklen_t){ sizeof(dialler) }))
		pipe_violated(peer, "its doorbell is not a socket");
	else if (watch_doorbell(pipe, doorbell_rang))
		pipe_failed(peer, negative_errno());
	else if (send(pipe->doorbell.fd, "", 1, MSG_NOSIGNAL | MSG_DONTWAIT) == 1)
		come_up(pipe, dialler.uid);
	else /* the dialler has gone, which the connection's own socket will show */
		reactor_forget(&pipe->pipe.transport->loop->reactor, &pipe->doorbell);
}

static void take_arrivals(struct watch *watch)
{
	struct shm *shm = container_of(watch, struct shm, arrivals);

	for (int i = 0; i < ARRIVALS_PER_TURN; i++) {
		int fds[PASSED_COUNT];
		uint64_t secret;
		const int got =
			fds_receive(watch->fd, &secret, sizeof(secret), fds, PASSED_COUNT, 0);
		struct shm_pipe *pipe = got == sizeof(secret) ? claim(shm, secret) : NULL;

		if (pipe)
			join(pipe, fds);
		fd_close(&fds[MEMFD]);
		fd_close(&fds[SOCKET]);
		if (got == -EAGAIN)
			return;
	}
}

int handshake_listen(struct shm *shm, uint64_t incarnation)
{
	const struct name name = name_of(incarnation);
	int ret = local_bind(&name, SOCK_DGRAM);

	if (ret >= 0) {
		shm->arrivals.fd = ret;
		ret = reactor_watch(&shm->transport.loop->reactor, &shm->arrivals, EPOLLIN,
				    take_arrivals);
	}
	return ret ? fail(-ret, "cannot open the socket for shared memory: %m") : 0;
}

/* ---- The dialler ---- */

/* The kernel adds the sender's user to the byte. */
static void take_answer(struct watch *watch)
{
	struct shm_pipe *pipe = container_of(watch, struct shm_pipe, doorbell);
	union {
		struct cmsghdr header;
		char bytes[CMSG_SPACE(sizeof(struct ucred))];
	} control = { .bytes = { 0 } };
	struct ucred acceptor = { .uid = (uid_t)-1 };
	char byte;
	struct msghdr message = { .msg_iov = &(struct iovec){ &byte, 1 },
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = sizeof(control) };
	const ssize_t got = recvmsg(watch->fd, &message, MSG_DONTWAIT);

	if (got < 0 && (errno == EAGAIN || errno == EINTR))
		return;
	if (got <= 0) { /* the acceptor says why on the connection's own socket */
		reactor_forget(&pipe->pipe.transport->loop->reactor, watch);
		return;
	}
	if (control.header.cmsg_type == SCM_CREDENTIALS)
		memcpy(&acceptor, CMSG_DATA(&control.header), sizeof(acceptor));
	setsockopt(watch->fd, SOL_SOCKET, SO_PASSCRED, &(int){ 0 }, sizeof(int));
	watch->ready = doorbell_rang;
	come_up(pipe, acceptor.uid);
}

static int make_rings(struct shm_pipe *pipe)
{
	void *memory;
	int pair[2];
	const int fd =
		memfd_make("adverb-rings", sizeof(*pipe->shared), MEMFD_PEERS_WRITE, &memory);

	if (fd < 0)
		return fd;
	pipe->unsent[MEMFD] = fd;
	pipe->shared = memory;
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) == 0) {
		pipe->doorbell.fd = fd_own(pair[0]);
		pipe->unsent[SOCKET] = fd_own(pair[1]);
	}
	if (pipe->doorbell.fd < 0 || pipe->unsent[SOCKET] < 0 ||
	    setsockopt(pipe->doorbell.fd, SOL_SOCKET, SO_PASSCRED, &(int){ 1 }, sizeof(int)))
		return fail(errno, "cannot make a doorbell for shared memory: %m");
	return watch_doorbell(pipe, take_answer);
}

/* The acceptor's queue is short, and many may be calling. */
static void pass_rings(struct timer *timer)
{
	struct shm_pipe *pipe = container_of(timer, struct shm_pipe, housekeeping);
	const struct name name = name_of(pipe->peer_incarnation);
	int fd = local_open(SOCK_DGRAM);
	const int ret = fd < 0 || connect(fd, &name.any, name.length)
				? negative_errno()
				: fds_send(fd, &pipe->secret, sizeof(pipe->secret), pipe->unsent,
					   PASSED_COUNT);

	fd_close(&fd);
	if (ret == -EAGAIN) {
		loop_start_lazy_timer(pipe->pipe.transport->loop, timer, MILLISECOND, pass_rings);
		return;
	}
	fd_close(&pipe->unsent[MEMFD]);
	fd_close(&pipe->unsent[SOCKET]);
	if (ret)
		pipe_failed(pipe->pipe.peer,
			    fail(-ret, "cannot pass shared memory to the peer: %m"));
}

void handshake_start(struct pipe *base)
{
	struct shm_pipe *pipe = shm_pipe_of(base);

	if (!pipe->dialled)
		list_mark(&pipe->shm->expecting, &pipe->expecting);
	else if (make_rings(pipe))
		pipe_failed(base->peer, negative_errno());
	else
		pass_rings(&pipe->housekeeping);
}
