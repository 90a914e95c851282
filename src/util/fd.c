#include "util/fd.h"

#include "util/compiler.h"

#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

static pthread_once_t fork_handlers_once = PTHREAD_ONCE_INIT;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static bool *owned; /* by descriptor */
static size_t capacity;

static void lock(void)
{
	pthread_mutex_lock(&mutex);
}

static void unlock(void)
{
	pthread_mutex_unlock(&mutex);
}

static void close_all_in_child(void)
{
	for (size_t fd = 0; fd < capacity; fd++) {
		if (owned[fd])
			close((int)fd);
		owned[fd] = false;
	}
	unlock();
}

static void install_fork_handlers(void)
{
	pthread_atfork(lock, unlock, close_all_in_child);
}

void fd_prepare_for_fork(void)
{
	pthread_once(&fork_handlers_once, install_fork_handlers);
}

static bool make_room(size_t fd)
{
	if (fd < capacity)
		return true;

	size_t wanted = 2 * fd + 64;
	bool *grown = realloc(owned, wanted * sizeof(*grown));

	if (!grown)
		return false;
	memset(grown + capacity, 0, (wanted - capacity) * sizeof(*grown));
	owned = grown;
	capacity = wanted;
	return true;
}

int fd_own(int fd)
{
	if (fd < 0)
		return -1;
	fd_prepare_for_fork();
	lock();
	bool noted = make_room((size_t)fd);

	if (noted)
		owned[fd] = true;
	unlock();
	if (noted)
		return fd;
	close(fd);
	errno = ENOMEM;
	return -1;
}

void fd_close(int *fd)
{
	int saved_errno = errno, cancel_state;

	if (*fd < 0)
		return;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	lock();
	owned[*fd] = false;
	close(*fd);
	unlock();
	pthread_setcancelstate(cancel_state, &cancel_state);
	*fd = -1;
	errno = saved_errno;
}

int eventfd_open(void)
{
	return fd_own(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
}

int timerfd_open(void)
{
	return fd_own(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK));
}

NOINLINE void eventfd_signal(int fd)
{
	const uint64_t one = 1;
	int saved_errno = errno;

	/* The write fails only if the eventfd is full, and then it is readable anyway. */
	syscall(SYS_write, fd, &one, sizeof(one));
	errno = saved_errno;
}

void eventfd_clear(int fd)
{
	uint64_t count;

	syscall(SYS_read, fd, &count, sizeof(count));
}
