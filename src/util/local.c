#include "util/local.h"

#include "util/error.h"
#include "util/fd.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

struct name local_name(const char *format, ...)
{
	struct name name = { .local.sun_family = AF_UNIX };
	char *text = name.local.sun_path + 1;
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(name.local.sun_path) - 1, format, args);
	va_end(args);
	name.length = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + strlen(text));
	return name;
}

int local_open(int type)
{
	int fd = fd_own(socket(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));

	return fd >= 0 ? fd : fail(errno, "cannot open a Unix socket: %m");
}

int local_bind(const struct name *name, int type)
{
	int fd = local_open(type);

	if (fd < 0 || bind(fd, &name->any, name->length) == 0)
		return fd;
	fd_close(&fd);
	return errno == EADDRINUSE ? -EADDRINUSE
				   : fail(errno, "cannot bind an abstract Unix socket: %m");
}

int local_connect(const struct name *name)
{
	int fd = local_open(SOCK_SEQPACKET);

	/* A raw system call: the function in libc is a cancellation point. */
	if (fd < 0 || syscall(SYS_connect, fd, &name->any, name->length) == 0)
		return fd;
	fd_close(&fd);
	return errno == ECONNREFUSED
		       ? -ECONNREFUSED
		       : fail(errno, "cannot reach the owner of %s: %m", name->local.sun_path + 1);
}

int local_check_user(int socket, pid_t *pid)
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
