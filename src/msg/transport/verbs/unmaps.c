#include "msg/transport/verbs/unmaps.h"

#include "util/compiler.h"
#include "util/fd.h"
#include "util/thread.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Each can split a mapping in three, and a process may have only so many. */
enum { WATCHED_MAX = 2048 };

#define PAGE_IS_SHARED_OR_FILE (UINT64_C(1) << 61)
#define EVERYTHING ((struct span){ 0, UINT64_MAX })

/* A thread that unmaps waits for the reader, which takes `mutex`. So nothing is freed under it. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER, holders_mutex = PTHREAD_MUTEX_INITIALIZER;
static struct monitor {
	unsigned holders;
	int faults, stop, pagemap;
	pthread_t reader;
	struct span log[UNMAPS_KEPT];
	uint64_t logged;
	struct span watched[WATCHED_MAX];
	unsigned watched_count;
} monitor;

static void note(struct span span)
{
	monitor.log[monitor.logged++ % UNMAPS_KEPT] = span;
}

/* Reading lets the other thread go on, so it is under the lock that a look-up takes. */
static void *read_events(void *unused)
{
	struct pollfd fds[] = { { monitor.faults, POLLIN, 0 }, { monitor.stop, POLLIN, 0 } };
	struct uffd_msg event;

	while (poll(fds, ARRAY_SIZE(fds), -1) < 0 || !fds[1].revents) {
		pthread_mutex_lock(&mutex);
		while (read(monitor.faults, &event, sizeof(event)) == sizeof(event)) {
			if (event.event == UFFD_EVENT_REMAP)
				note((struct span){ event.arg.remap.from,
						    event.arg.remap.from + event.arg.remap.len });
			else
				note((struct span){ event.arg.remove.start, event.arg.remove.end });
		}
		pthread_mutex_unlock(&mutex);
	}
	/* Here, since joining may unmap a stack, which would wait for a reader. */
	fd_close(&monitor.faults);
	return unused;
}

static void close_all(void)
{
	fd_close(&monitor.faults);
	fd_close(&monitor.stop);
	fd_close(&monitor.pagemap);
}

/* Before Linux 5.12, a write after a fork moves the parent to other pages than those pinned. */
static void forget_after_fork(void)
{
	pthread_mutex_lock(&mutex);
	note(EVERYTHING);
	pthread_mutex_unlock(&mutex);
}

static void forget_in_child(void)
{
	mutex = holders_mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	monitor.holders = 0;
}

static void prepare_for_fork(void)
{
	pthread_atfork(NULL, forget_after_fork, forget_in_child);
}

static int start(void)
{
	struct uffdio_api api = { UFFD_API,
				  UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE |
					  UFFD_FEATURE_EVENT_REMAP | UFFD_FEATURE_PAGEFAULT_FLAG_WP,
				  0 };

	monitor.watched_count = 0;
	monitor.stop = fd_own(eventfd(0, EFD_CLOEXEC));
	monitor.pagemap = fd_own(open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC));
	monitor.faults =
		fd_own((int)syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | UFFD_USER_MODE_ONLY));

	const int error =
		monitor.stop < 0 || monitor.pagemap < 0 || monitor.faults < 0 ||
				ioctl(monitor.faults, UFFDIO_API, &api)
			? errno
			: thread_start(&monitor.reader, "adverb-unmaps", read_events, NULL);

	if (error)
		close_all();
	return error;
}

int unmaps_hold(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, prepare_for_fork);
	pthread_mutex_lock(&holders_mutex);

	const int error = monitor.holders ? 0 : start();

	monitor.holders += error == 0;
	pthread_mutex_unlock(&holders_mutex);
	return error;
}

void unmaps_release(void)
{
	pthread_mutex_lock(&holders_mutex);
	if (--monitor.holders == 0) {
		eventfd_signal(monitor.stop);
		pthread_join(monitor.reader, NULL);
		close_all();
	}
	pthread_mutex_unlock(&holders_mutex);
}

/* A hole punched through a file's descriptor raises no event. */
static bool is_anonymous(uint64_t address)
{
	uint64_t entry;

	return pread(monitor.pagemap, &entry, sizeof(entry),
		     (off_t)(address / (uint64_t)getpagesize() * sizeof(entry))) == sizeof(entry) &&
	       !(entry & PAGE_IS_SHARED_OR_FILE);
}

static struct uffdio_range range_of(struct span span)
{
	return (struct uffdio_range){ span.start, span.end - span.start };
}

static void unwatch_all(void)
{
	while (monitor.watched_count > 0) {
		struct uffdio_range range = range_of(monitor.watched[--monitor.watched_count]);

		ioctl(monitor.faults, UFFDIO_UNREGISTER, &range);
	}
	note(EVERYTHING);
}

/* For write protection, which is never switched on: so no access ever waits for the reader. */
bool unmaps_watch(struct span span)
{
	const uint64_t mask = (uint64_t)getpagesize() - 1;

	span = (struct span){ span.start & ~mask, (span.end + mask) & ~mask };
	if (!is_anonymous(span.start) || !is_anonymous(span.end - 1))
		return false;

	struct uffdio_register request = { range_of(span), UFFDIO_REGISTER_MODE_WP, 0 };

	pthread_mutex_lock(&mutex);
	if (monitor.watched_count == WATCHED_MAX)
		unwatch_all();

	const bool is_watched = ioctl(monitor.faults, UFFDIO_REGISTER, &request) == 0;

	if (is_watched)
		monitor.watched[monitor.watched_count++] = span;
	pthread_mutex_unlock(&mutex);
	return is_watched;
}

/*
 * An event is raised after the unmapping, and another thread may have mapped the addresses again by
 * then. Until it has been read, the kernel answers any such call with EAGAIN.
 */
static bool has_unread_event(void)
{
	struct uffdio_writeprotect nothing = { .mode = UFFDIO_WRITEPROTECT_MODE_DONTWAKE };

	return ioctl(monitor.faults, UFFDIO_WRITEPROTECT, &nothing) && errno == EAGAIN;
}

unsigned unmaps_collect(uint64_t *cursor, struct span changes[UNMAPS_KEPT])
{
	const bool is_unsure = has_unread_event();
	unsigned count = 0;

	pthread_mutex_lock(&mutex);
	if (is_unsure || monitor.logged - *cursor > UNMAPS_KEPT) {
		changes[count++] = EVERYTHING;
		*cursor = monitor.logged;
	}
	for (; *cursor != monitor.logged; ++*cursor)
		changes[count++] = monitor.log[*cursor % UNMAPS_KEPT];
	pthread_mutex_unlock(&mutex);
	return count;
}
