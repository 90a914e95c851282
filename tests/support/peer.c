#include "support/peer.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SIGNAL_BYTE = 0xa5 };

struct peer peer_start(void (*body)(struct peer *parent, void *argument), void *argument)
{
	pid_t parent_pid = getpid();
	int ends[2];

	require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0, "socketpair: %m");
	fflush(NULL);

	pid_t pid = fork();

	require(pid >= 0, "fork: %m");
	if (pid > 0) {
		close(ends[1]);
		return (struct peer){ .pid = pid, .fd = ends[0] };
	}

	struct peer parent = { .pid = parent_pid, .fd = ends[1] };

	harness_leave();
	close(ends[0]);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (getppid() != parent_pid)
		_exit(EXIT_FAILURE);
	body(&parent, argument);
	exit(EXIT_SUCCESS); /* not _exit(), which would skip the leak check */
}

static bool is_ready(const struct peer *peer, short event, int64_t patience)
{
	struct pollfd wait = { .fd = peer->fd, .events = event };

	return TEMP_FAILURE_RETRY(poll(&wait, 1, (int)(patience / MILLISECOND))) > 0;
}

void peer_send(struct peer *peer, const void *bytes, size_t length)
{
	for (size_t done = 0; done < length;) {
		require(is_ready(peer, POLLOUT, TEST_PATIENCE), "process %d is not listening",
			peer->pid);

		ssize_t sent = send(peer->fd, (const char *)bytes + done, length - done,
				    MSG_NOSIGNAL | MSG_DONTWAIT);

		require(sent > 0, "process %d has gone: %m", peer->pid);
		done += (size_t)sent;
	}
}

void peer_receive(struct peer *peer, void *bytes, size_t length)
{
	for (size_t done = 0; done < length;) {
		require(is_ready(peer, POLLIN, TEST_PATIENCE), "process %d is silent", peer->pid);

		ssize_t got = recv(peer->fd, (char *)bytes + done, length - done, MSG_DONTWAIT);

		require(got > 0, "process %d has gone", peer->pid);
		done += (size_t)got;
	}
}

void peer_exchange(struct peer *peer, const void *mine, void *theirs, size_t length)
{
	peer_send(peer, mine, length);
	peer_receive(peer, theirs, length);
}

void peer_signal(struct peer *peer)
{
	const uint8_t byte = SIGNAL_BYTE;

	peer_send(peer, &byte, 1);
}

void peer_await(struct peer *peer)
{
	uint8_t byte = 0;

	peer_receive(peer, &byte, 1);
	require(byte == SIGNAL_BYTE, "process %d sent data where a signal was due", peer->pid);
}

void peer_meet(struct peer *peer)
{
	peer_signal(peer);
	peer_await(peer);
}

bool peer_has_spoken(struct peer *peer)
{
	return is_ready(peer, POLLIN, 0);
}

/* waitpid() has no timeout. */
static int await_status(const struct peer *peer, int options)
{
	const int64_t deadline = clock_after(TEST_PATIENCE);
	int status;

	for (;;) {
		pid_t changed = waitpid(peer->pid, &status, options | WNOHANG);

		if (changed > 0)
			return status;
		require(changed == 0, "waitpid for process %d: %m", peer->pid);
		require(clock_now() < deadline, "process %d is still running", peer->pid);
		pause_for(100 * MICROSECOND);
	}
}

static void deliver(const struct peer *peer, int signal_number)
{
	require(peer->pid > 0, "the peer has been reaped already");
	require(kill(peer->pid, signal_number) == 0, "kill %d: %m", peer->pid);
}

void peer_stop(struct peer *peer)
{
	deliver(peer, SIGSTOP);

	int status = await_status(peer, WUNTRACED);

	require(WIFSTOPPED(status), "process %d ended with wait status %#x", peer->pid, status);
}

void peer_continue(struct peer *peer)
{
	deliver(peer, SIGCONT);
}

static int reap(struct peer *peer)
{
	require(peer->pid > 0, "the peer has been reaped already");

	int status = await_status(peer, 0);

	close(peer->fd);
	*peer = (struct peer){ .fd = -1 };
	return status;
}

void peer_kill(struct peer *peer)
{
	deliver(peer, SIGKILL);

	int status = reap(peer);

	require(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL,
		"the peer had ended already, with wait status %#x", status);
}

void peer_join(struct peer *peer)
{
	int status = reap(peer);

	require(status == 0, "the peer failed, with wait status %#x", status);
}
