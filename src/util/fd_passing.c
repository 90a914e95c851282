#include "util/fd_passing.h"

#include "util/error.h"
#include "util/fd.h"

#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

union fd_space {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(PASSED_FDS_MAX * sizeof(int))];
};

int fds_send(int socket, const void *bytes, size_t length, const int *fds, size_t fd_count)
{
	union fd_space space = { .bytes = { 0 } };
	struct iovec body = { (void *)bytes, length };
	struct msghdr message = { .msg_iov = &body, .msg_iovlen = 1 };

	if (fd_count > 0) {
		space.header = (struct cmsghdr){ .cmsg_len = CMSG_LEN(fd_count * sizeof(int)),
						 .cmsg_level = SOL_SOCKET,
						 .cmsg_type = SCM_RIGHTS };
		memcpy(CMSG_DATA(&space.header), fds, fd_count * sizeof(int));
		message.msg_control = &space;
		message.msg_controllen = CMSG_SPACE(fd_count * sizeof(int));
	}
	/* A raw system call: the function in libc is a cancellation point. */
	return syscall(SYS_sendmsg, socket, &message, MSG_NOSIGNAL) < 0 ? -errno : 0;
}

static void take_fds(struct msghdr *message, int *fds, size_t fd_count)
{
	struct cmsghdr *header = CMSG_FIRSTHDR(message);

	if (!header || header->cmsg_level != SOL_SOCKET || header->cmsg_type != SCM_RIGHTS)
		return;
	for (size_t i = 0; i < (header->cmsg_len - CMSG_LEN(0)) / sizeof(int); i++) {
		int fd;

		memcpy(&fd, CMSG_DATA(header) + i * sizeof(int), sizeof(fd));
		if (i < fd_count)
			fds[i] = fd_own(fd);
		else
			close(fd);
	}
}

int fds_receive(int socket, void *bytes, size_t length, int *fds, size_t fd_count, int flags)
{
	union fd_space space;
	struct iovec body = { bytes, length };
	struct msghdr message = { .msg_iov = &body,
				  .msg_iovlen = 1,
				  .msg_control = &space,
				  .msg_controllen = CMSG_SPACE(fd_count * sizeof(int)) };
	ssize_t received = recvmsg(socket, &message, flags | MSG_CMSG_CLOEXEC | MSG_DONTWAIT);

	for (size_t i = 0; i < fd_count; i++)
		fds[i] = -1;
	if (received < 0)
		return negative_errno();
	take_fds(&message, fds, fd_count);
	return received == 0 ? -ECONNRESET : (int)received;
}
