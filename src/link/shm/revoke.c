#include "link/shm/revoke.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* A copy takes well under a millisecond; these only bound the wait on a claim that is a lie. */
#define WAIT_WATCHED (2 * SECOND)
#define WAIT_UNWATCHED (50 * MILLISECOND)

#define CLAIM_QPN UINT64_C(0xffffffff)
#define CLAIM_KEY (~CLAIM_QPN)

/* The state letter of proc(5), or 0 if there is no such thread. */
static char thread_state(pid_t process, pid_t thread)
{
	char path[64], line[128];

	snprintf(path, sizeof(path), "/proc/%d/task/%d/stat", process, thread);

	int fd = open(path, O_RDONLY | O_CLOEXEC);

	if (fd < 0) /* out of descriptors, it may well be running */
		return access(path, F_OK) == 0 ? 'R' : '\0';

	ssize_t length = read(fd, line, sizeof(line) - 1);

	close(fd);
	line[length > 0 ? length : 0] = '\0';

	const char *name_end = strrchr(line, ')');

	return (char)(name_end && name_end[1] ? name_end[2] : '\0');
}

bool revoke_can_watch(const struct shm_link *link, pid_t pid)
{
	char self[32] = "";

	/* /proc may belong to another pid namespace. */
	return pid != 0 && readlink("/proc/self", self, sizeof(self) - 1) > 0 &&
	       strtol(self, NULL, 10) == link->pid && thread_state(pid, pid);
}

COLD bool revoke_sees_stopped(pid_t pid)
{
	int cancel_state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);

	const char state = thread_state(pid, pid);

	pthread_setcancelstate(cancel_state, &cancel_state);
	return state == 'T' || state == 't';
}

/* Signals stop a thread only between system calls, and this one never sleeps interruptibly. */
static bool may_be_copying(const struct shm_receiver *receiver)
{
	if (!receiver->can_watch)
		return true;

	char state =
		thread_state(receiver->peer.pid, load_relaxed(&receiver->channel->copy.thread));

	return state == 'R' || state == 'D';
}

static bool claims(const struct shm_direct_copy *copy, uint64_t mask, uint64_t value)
{
	uint64_t claim = atomic_load(&copy->claim);

	return claim != 0 && (claim & mask) == value;
}

/* Call with copy->emptying set, which keeps the requester from starting on anything else. */
static void stop_copy(struct shm_receiver *receiver, uint64_t mask, uint64_t value)
{
	struct shm_direct_copy *copy = &receiver->channel->copy;
	int64_t give_up = clock_after(receiver->can_watch ? WAIT_WATCHED : WAIT_UNWATCHED);
	const struct timespec nap = clock_timespec(20 * MICROSECOND);
	int cancel_state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	while (claims(copy, mask, value)) {
		/* Last piece first, or the kernel might put the body's first byte there. */
		atomic_store(&copy->remote[COPY_LAST_BYTE].length, 0);
		atomic_store(&copy->remote[COPY_BODY].length, 0);
		if (!may_be_copying(receiver) || clock_now() > give_up)
			break;
		nanosleep(&nap, NULL);
	}
	pthread_setcancelstate(cancel_state, &cancel_state);
}

void revoke_channel(struct shm_receiver *receiver)
{
	atomic_store(&receiver->channel->copy.emptying, 1); /* and it stays so */
	stop_copy(receiver, 0, 0);
}

/* Either the requester sees the withdrawn right after making its claim, or we see the claim. */
static void fence(struct shm_link *link, uint64_t mask, uint64_t value)
{
	full_barrier();
	list_for_each(struct shm_receiver, receiver, &link->receivers, in_link) {
		if (!receiver->channel || !claims(&receiver->channel->copy, mask, value))
			continue;
		atomic_store(&receiver->channel->copy.emptying, 1);
		stop_copy(receiver, mask, value);
		atomic_store(&receiver->channel->copy.emptying, 0);
	}
}

void shm_link_fence_key(struct shm_link *link, uint32_t key)
{
	fence(link, CLAIM_KEY, (uint64_t)key << 32);
}

COLD void shm_link_fence_qp(struct shm_link *link, uint32_t qpn)
{
	fence(link, CLAIM_QPN, qpn);
}

void shm_link_fence_all(struct shm_link *link)
{
	fence(link, 0, 0);
}
