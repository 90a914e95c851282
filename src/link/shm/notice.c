#include "link/shm/notice.h"

#include "util/error.h"
#include "util/fd.h"

#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

union fd_space {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(NOTICE_FDS_MAX * sizeof(int))];
};

int notice_check_user(int socket, pid_t *pid)
{
	struct ucred owner;
	socklen_t size = sizeof(owner);

	if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &owner, &size))
		return fail(errno, "cannot learn who owns the peer: %m");
	if (owner.uid != geteuid())
		return fail(EACCES, "the peer belongs to user %u: shared memory serves one user",
			    owner.uid);
	*pid = owner.pid;
	return 0;
}

int notice_send(int socket, struct notice notice, const int *fds, size_t fd_count)
{
	union fd_space space = { .bytes = { 0 } };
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
	return syscall(SYS_sendmsg, socket, &message, MSG_NOSIGNAL) < 0 ? -errno : 0;
}

static void take_fds(struct msghdr *message, int fds[NOTICE_FDS_MAX], bool wanted)
{
	struct cmsghdr *header = CMSG_FIRSTHDR(message);

	if (!header || header->cmsg_level != SOL_SOCKET || header->cmsg_type != SCM_RIGHTS)
		return;
	for (size_t i = 0; i < (header->cmsg_len - CMSG_LEN(0)) / sizeof(int); i++) {
		int fd;

		memcpy(&fd, CMSG_DATA(header) + i * sizeof(int), sizeof(fd));
		if (wanted && i < NOTICE_FDS_MAX)
			fds[i] = fd_own(fd);
		else
			close(fd);
	}
}

int notice_receive(int socket, struct notice *notice, int fds[NOTICE_FDS_MAX])
{
	union fd_space space;
	struct iovec body = { notice, sizeof(*notice) };
	struct msghdr message = { .msg_iov = &body,
				  .msg_iovlen = 1,
				  .msg_control = &space,
				  .msg_controllen = sizeof(space) };
	ssize_t length = recvmsg(socket, &message, MSG_CMSG_CLOEXEC);

	for (size_t i = 0; i < NOTICE_FDS_MAX; i++)
		fds[i] = -1;
	if (length < 0)
		return negative_errno();

	bool good = length == sizeof(*notice) && notice->magic == LAYOUT_MAGIC &&
		    notice->version == LAYOUT_VERSION && notice->word_size == sizeof(void *);

	take_fds(&message, fds, good);
	if (length == 0)
		return -ECONNRESET;
	return good ? 0 : -EPROTO;
}
