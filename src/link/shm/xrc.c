/*
 * Every opener of a file's domain listens on one socket, named after the file, and hands the
 * domain's descriptors to whoever calls. Holding a target QP is a lock on one byte of the memfd.
 */
#include "link/interface/xrc.h"

#include "link/common/names.h"
#include "link/interface/upcalls.h"
#include "link/shm/notice.h"
#include "link/shm/shm.h"
#include "util/error.h"
#include "util/fd.h"
#include "util/memfd.h"
#include "util/random.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>

enum { STORE_MEMORY, STORE_BLOCK, STORE_BELL, STORE_LISTENER, STORE_FDS };
enum { JOIN_ATTEMPTS = 200, JOIN_PATIENCE_MS = 10000 };

_Static_assert((int)STORE_FDS <= (int)NOTICE_FDS_MAX, "one notice carries a domain");

#define TARGETS_SIZE (QPN_BLOCK_MAX * sizeof(struct xrc_target))

struct xrc_store {
	struct shm_link *link;
	struct qpn_block block;
	struct xrc_target *targets;
	int fds[STORE_FDS];
	int locks; /* the memfd opened anew: locks belong to an opening */
	int file;  /* keeps its inode number from being reused */
	struct watch listener, bell;
	uint32_t last_index;
};

static int reopen(int fd, int flags)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	return fd_own(open(path, flags | O_CLOEXEC));
}

static int create(struct xrc_store *store)
{
	void *targets = NULL;

	store->fds[STORE_BLOCK] =
		names_claim(store->link->settings->fabric, BLOCK_ANY, &store->block);
	if (store->fds[STORE_BLOCK] < 0)
		return store->fds[STORE_BLOCK];
	store->fds[STORE_BELL] = eventfd_open();
	if (store->fds[STORE_BELL] < 0)
		return fail(errno, "cannot make an XRC domain's eventfd: %m");
	store->fds[STORE_MEMORY] =
		memfd_make("adverb-xrc", TARGETS_SIZE, MEMFD_PEERS_WRITE, &targets);
	store->targets = targets;
	return store->fds[STORE_MEMORY] < 0 ? store->fds[STORE_MEMORY] : 0;
}

/* -EAGAIN if its openers went away meanwhile. */
static int join(struct xrc_store *store, int socket)
{
	struct pollfd answer = { .fd = socket, .events = POLLIN };
	struct notice notice;
	pid_t pid;
	int ready, ret = local_check_user(socket, &pid);

	if (ret)
		return ret;
	do
		ready = poll(&answer, 1, JOIN_PATIENCE_MS);
	while (ready < 0 && errno == EINTR);
	if (ready <= 0)
		return fail(ETIMEDOUT, "no process that has the XRC domain open is running");
	ret = notice_receive(socket, &notice, store->fds);
	if (ret)
		return ret == -EPROTO ? fail(EPROTO, "the XRC domain is another version's")
				      : -EAGAIN;
	if (store->fds[STORE_FDS - 1] < 0)
		return fail(EMFILE, "joining an XRC domain needs %d free descriptors", STORE_FDS);
	store->block = names_block_of(notice.block.first & QPN_MASK);
	store->targets = memfd_map(store->fds[STORE_MEMORY], TARGETS_SIZE, true);
	if (notice.type != NOTICE_XRC_DOMAIN || !store->targets)
		return fail(EPROTO, "the XRC domain's memory cannot be mapped");
	return 0;
}

static int create_or_join(struct xrc_store *store, const struct name *name, int flags)
{
	int socket = local_connect(name);

	if (socket >= 0) {
		int ret = flags & O_EXCL ? fail(EINVAL, "the file has an XRC domain already")
					 : join(store, socket);

		fd_close(&socket);
		return ret;
	}
	if (socket != -ECONNREFUSED)
		return socket;
	if (!(flags & O_CREAT))
		return fail(EAGAIN, "the file has no XRC domain, and O_CREAT was not given");
	socket = local_bind(name, SOCK_SEQPACKET);
	if (socket < 0)
		return socket == -EADDRINUSE ? -EAGAIN : socket;
	store->fds[STORE_LISTENER] = socket;
	return listen(socket, SOMAXCONN) ? fail(errno, "cannot listen for an XRC domain: %m")
					 : create(store);
}

static int open_by_file(struct xrc_store *store, int fd, int flags)
{
	const struct timespec nap = clock_timespec(MILLISECOND);
	struct stat file;

	store->file = fstat(fd, &file) ? -1 : reopen(fd, O_PATH);
	if (store->file < 0)
		return fail(errno, "cannot use descriptor %d for an XRC domain: %m", fd);

	const uint64_t identity[] = { file.st_dev, file.st_ino };
	const struct name name = names_for(store->link->settings->fabric, "xrc", identity, 0);
	int ret = create_or_join(store, &name, flags);

	/* Another creator has the name and is about to listen, or the last opener has just left. */
	for (int i = 0; i < JOIN_ATTEMPTS && ret == -EAGAIN && flags & O_CREAT; i++) {
		nanosleep(&nap, NULL);
		ret = create_or_join(store, &name, flags);
	}
	return ret;
}

int shm_link_open_store(struct shm_link *link, int fd, int flags, struct xrc_store **out)
{
	struct xrc_store *store = malloc(sizeof(*store));

	if (!store)
		return fail(ENOMEM, "no memory for an XRC domain");
	*store = (struct xrc_store){
		.link = link, .fds = { -1, -1, -1, -1 }, .locks = -1, .file = -1
	};

	int ret = fd == -1 ? create(store) : open_by_file(store, fd, flags);

	if (ret == 0) {
		store->locks = reopen(store->fds[STORE_MEMORY], O_RDWR);
		if (store->locks < 0)
			ret = fail(errno, "XRC domains need /proc/self/fd: %m");
	}
	if (ret) {
		xrc_store_close(store);
		return ret;
	}
	store->last_index = (uint32_t)(random_u64() % store->block.count);
	*out = store;
	return 0;
}

static void hand_over(struct watch *watch)
{
	struct xrc_store *store = container_of(watch, struct xrc_store, listener);
	int socket;
	pid_t pid;

	while ((socket = fd_own(accept4(watch->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC))) >=
	       0) {
		if (local_check_user(socket, &pid) == 0)
			notice_send(
				socket,
				(struct notice){ .type = NOTICE_XRC_DOMAIN, .block = store->block },
				store->fds, STORE_FDS);
		fd_close(&socket);
	}
}

static void bell_rung(struct watch *watch)
{
	responder_xrc_news(container_of(watch, struct xrc_store, bell)->link->host.shard);
}

int xrc_store_share(struct xrc_store *store)
{
	struct reactor *reactor = store->link->host.reactor;

	/*
	 * Edge-triggered: nobody empties the bell, and an opener that is out of descriptors would
	 * spin.
	 */
	store->bell.fd = store->fds[STORE_BELL];
	store->listener.fd = store->fds[STORE_LISTENER];

	int ret = reactor_watch(reactor, &store->bell, EPOLLIN | EPOLLET, bell_rung);

	if (ret == 0 && store->listener.fd >= 0)
		ret = reactor_watch(reactor, &store->listener, EPOLLIN | EPOLLET, hand_over);
	return ret ? fail(-ret, "cannot watch an XRC domain's descriptors: %m") : 0;
}

void xrc_store_ring(const struct xrc_store *store)
{
	eventfd_signal(store->fds[STORE_BELL]);
}

void xrc_store_close(struct xrc_store *store)
{
	reactor_forget(store->link->host.reactor, &store->listener);
	reactor_forget(store->link->host.reactor, &store->bell);
	memfd_unmap(store->targets, TARGETS_SIZE);
	for (size_t i = 0; i < STORE_FDS; i++)
		fd_close(&store->fds[i]);
	fd_close(&store->locks);
	fd_close(&store->file);
	free(store);
}

struct xrc_target *xrc_target_at(const struct xrc_store *store, uint32_t qpn)
{
	return block_holds(store->block, qpn) ? &store->targets[qpn - store->block.first] : NULL;
}

static struct flock byte_of(const struct xrc_store *store, uint32_t qpn, short type)
{
	return (struct flock){ .l_type = type, .l_start = qpn - store->block.first, .l_len = 1 };
}

static bool lock(const struct xrc_store *store, uint32_t qpn, short type)
{
	struct flock range = byte_of(store, qpn, type);

	return fcntl(store->locks, F_OFD_SETLK, &range) == 0;
}

/* Asked through the shared opening, which holds nothing, so our own holds count too. */
static bool is_held(const struct xrc_store *store, uint32_t qpn)
{
	struct flock range = byte_of(store, qpn, F_WRLCK);

	return fcntl(store->fds[STORE_MEMORY], F_OFD_GETLK, &range) == 0 && range.l_type != F_UNLCK;
}

int xrc_target_create(struct xrc_store *store, uint32_t *qpn)
{
	for (uint32_t tried = 0; tried < store->block.count; tried++) {
		store->last_index = (store->last_index + 1) % store->block.count;
		*qpn = store->block.first + store->last_index;
		if (!is_held(store, *qpn) && lock(store, *qpn, F_WRLCK) &&
		    lock(store, *qpn, F_RDLCK))
			return 0;
	}
	return fail(ENOMEM, "the XRC domain has its limit of %u target QPs", store->block.count);
}

int xrc_target_hold(struct xrc_store *store, uint32_t qpn)
{
	if (block_holds(store->block, qpn) && is_held(store, qpn) && lock(store, qpn, F_RDLCK))
		return 0;
	return fail(EINVAL, "the XRC domain has no target QP %#x", qpn);
}

bool xrc_target_let_go(struct xrc_store *store, uint32_t qpn)
{
	lock(store, qpn, F_UNLCK);
	return !is_held(store, qpn);
}
