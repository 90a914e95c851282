#include "pair.h"

#include <ctype.h>
#include <err.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* A process that spins would never notice that the other has gone. */
enum { TIME_LIMIT_SECONDS = 60 };

unsigned number_argument(const char *text, unsigned max)
{
	char *rest;
	unsigned long number = strtoul(text, &rest, 10);

	if (!isdigit((unsigned char)*text) || *rest || number > max)
		errx(EXIT_FAILURE, "'%s' is not a number from 0 to %u", text, max);
	return (unsigned)number;
}

void enter_network(const char *path)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);

	if (fd < 0 || setns(fd, CLONE_NEWNET) < 0)
		err(EXIT_FAILURE, "cannot enter %s", path);
	close(fd);
}

void move_to_cpu(const char *text)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(number_argument(text, CPU_SETSIZE - 1), &set);
	if (sched_setaffinity(0, sizeof(set), &set) < 0)
		err(EXIT_FAILURE, "cannot run on CPU %s", text);
}

struct pair pair_start(char *const cpus[2])
{
	int sockets[2];

	if (socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) < 0)
		err(EXIT_FAILURE, "socketpair");
	move_to_cpu(cpus[1]);

	pid_t child = fork();
	bool leads = child != 0;

	if (child < 0)
		err(EXIT_FAILURE, "fork");
	if (leads)
		move_to_cpu(cpus[0]);
	else
		prctl(PR_SET_PDEATHSIG, SIGKILL);
	alarm(TIME_LIMIT_SECONDS);
	close(sockets[!leads]);
	return (struct pair){ .leads = leads, .child = child, .socket = sockets[leads] };
}

void pair_exchange(const struct pair *pair, const void *ours, void *theirs, size_t length)
{
	if (send(pair->socket, ours, length, MSG_NOSIGNAL) != (ssize_t)length ||
	    recv(pair->socket, theirs, length, MSG_WAITALL) != (ssize_t)length)
		errx(EXIT_FAILURE, "the other process has gone");
}

void pair_meet(const struct pair *pair)
{
	char token = 0;

	pair_exchange(pair, &token, &token, sizeof(token));
}

void pair_finish(const struct pair *pair)
{
	pair_meet(pair);
	if (!pair->leads)
		_exit(EXIT_SUCCESS);
	waitpid(pair->child, NULL, 0);
}
