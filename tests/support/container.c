#include "support/container.h"

#include "support/peer.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static bool write_setting(const char *path, const char *text)
{
	const int fd = open(path, O_WRONLY | O_CLOEXEC);

	if (fd < 0)
		return false;

	const bool written = write(fd, text, strlen(text)) > 0;

	close(fd);
	return written;
}

static bool try_enter(int kinds)
{
	char users[32], groups[32];

	snprintf(users, sizeof(users), "%u %u 1", geteuid(), geteuid());
	snprintf(groups, sizeof(groups), "%u %u 1", getegid(), getegid());
	return unshare(CLONE_NEWUSER | kinds) == 0 && write_setting("/proc/self/uid_map", users) &&
	       write_setting("/proc/self/setgroups", "deny") &&
	       write_setting("/proc/self/gid_map", groups) &&
	       (!(kinds & CLONE_NEWNS) || mount("none", "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0);
}

void container_enter(int kinds)
{
	require(try_enter(kinds), "cannot make namespaces: %m");
	if (!(kinds & CLONE_NEWPID))
		return;

	const pid_t first = fork();
	int status = 1;

	require(first >= 0, "fork: %m");
	if (first == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		return;
	}
	waitpid(first, &status, 0);
	_exit(status != 0);
}

static void report_refusal(struct peer *parent, void *kinds)
{
	const int code = try_enter(*(int *)kinds) ? 0 : errno;

	peer_send(parent, &code, sizeof(code));
	_exit(0);
}

void container_need(int kinds)
{
	struct peer probe = peer_start(report_refusal, &kinds);
	int code;

	peer_receive(&probe, &code, sizeof(code));
	peer_join(&probe);
	if (code == 0)
		return;
	printf("skipped: cannot make namespaces: %s%s\n", strerror(code),
	       THREAD_SANITIZER ? " (ThreadSanitizer has a thread of its own)" : "");
	skip();
}
