/*
 * --require-traffic. A device that finds ADVERB_WITNESS set sends a datagram to the socket of that
 * name before its first data completes, so the answer is in by the time the program ends.
 */
#include "cli/command.h"
#include "cli/run/launch.h"
#include "util/random.h"

#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#define WITNESS_VARIABLE "ADVERB_WITNESS"

struct witness_address {
	struct sockaddr_un name;
	socklen_t length; /* 0 for none */
};

struct witness {
	int fd;			      /* -1 once it has seen traffic */
	struct witness_address outer; /* of a run that this one is part of */
};

static struct witness_address address_of(uint64_t token)
{
	struct witness_address address = { .name.sun_family = AF_UNIX };
	int length = snprintf(address.name.sun_path + 1, sizeof(address.name.sun_path) - 1,
			      "adverb/witness/%016" PRIx64, token);

	if (token)
		address.length = offsetof(struct sockaddr_un, sun_path) + 1 + (socklen_t)length;
	return address;
}

static struct witness witness_open(void)
{
	const char *outer = getenv(WITNESS_VARIABLE);
	const uint64_t token = random_u64() | 1;
	const struct witness_address own = address_of(token);
	const struct witness witness = {
		socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0),
		address_of(outer ? strtoull(outer, NULL, 16) : 0),
	};
	char digits[2 * sizeof(token) + 1];

	if (witness.fd < 0 || bind(witness.fd, (const struct sockaddr *)&own.name, own.length) < 0)
		die(EXIT_LAUNCHER_FAILED, "cannot watch for traffic: %m");
	snprintf(digits, sizeof(digits), "%016" PRIx64, token);
	set_variable(WITNESS_VARIABLE, digits);
	return witness;
}

static void witness_check(struct witness *witness)
{
	char byte;

	if (witness->fd < 0 || recv(witness->fd, &byte, 1, 0) < 1)
		return;
	if (witness->outer.length)
		sendto(witness->fd, &byte, 1, 0, (const struct sockaddr *)&witness->outer.name,
		       witness->outer.length);
	close(witness->fd);
	witness->fd = -1;
}

/* Lets one blocked signal have its default effect on this process. */
static void suffer(int number)
{
	sigset_t only;

	sigemptyset(&only);
	sigaddset(&only, number);
	raise(number);
	sigprocmask(SIG_UNBLOCK, &only, NULL);
	sigprocmask(SIG_BLOCK, &only, NULL);
}

/* The terminal signals its whole group, except that a hang-up goes to the session's leader. */
static bool child_has_it_too(const struct signalfd_siginfo *signal, pid_t child)
{
	if (signal->ssi_code != SI_KERNEL)
		return (pid_t)signal->ssi_pid == child;
	if (signal->ssi_signo == SIGHUP || signal->ssi_signo == SIGCONT)
		return getsid(0) != getpid();
	/* An alarm that was set before exec stays with this process. */
	return signal->ssi_signo != SIGALRM && getpgid(child) == getpgrp();
}

static void pass_on_signals(int signals, pid_t child)
{
	struct signalfd_siginfo signal;

	while (read(signals, &signal, sizeof(signal)) == sizeof(signal)) {
		int number = (int)signal.ssi_signo;

		if (number != SIGCHLD && !child_has_it_too(&signal, child))
			kill(child, number);
		if (number == SIGTSTP || number == SIGTTIN || number == SIGTTOU)
			suffer(number);
	}
}

static int await_end(pid_t child, int signals, struct witness *witness)
{
	for (;;) {
		struct pollfd ready[] = { { signals, POLLIN, 0 }, { witness->fd, POLLIN, 0 } };
		int status;

		poll(ready, ARRAY_SIZE(ready), -1);
		pass_on_signals(signals, child);

		pid_t ended = waitpid(child, &status, WNOHANG);

		if (ended < 0)
			die(EXIT_LAUNCHER_FAILED, "cannot wait for the program: %m");
		witness_check(witness);
		if (ended)
			return status;
	}
}

static noreturn void end_like(int status)
{
	if (WIFEXITED(status))
		exit(WEXITSTATUS(status));
	/* A core file of this process would replace the program's. */
	prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
	signal(WTERMSIG(status), SIG_DFL);
	suffer(WTERMSIG(status));
	exit(128 + WTERMSIG(status)); /* a container's first process cannot kill itself */
}

void supervise_traffic(const char *program)
{
	struct witness witness = witness_open();
	const pid_t launcher = getpid();
	sigset_t all, inherited_mask;

	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &inherited_mask);

	/* If it were ignored, the child's status would be lost. */
	sighandler_t inherited_handler = signal(SIGCHLD, SIG_DFL);
	int signals = signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK);
	pid_t child = signals < 0 ? -1 : fork();

	if (child < 0)
		die(EXIT_LAUNCHER_FAILED, "cannot start '%s': %m", program);
	if (child == 0) {
		/* SIGKILL is the one that cannot be passed on. */
		prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
		if (getppid() != launcher)
			raise(SIGKILL);
		signal(SIGCHLD, inherited_handler);
		sigprocmask(SIG_SETMASK, &inherited_mask, NULL);
		return;
	}
	/* So that a pipe ends when the program closes it. */
	close(STDIN_FILENO);
	close(STDOUT_FILENO);

	int status = await_end(child, signals, &witness);

	if (status == 0 && witness.fd >= 0)
		die(EXIT_NO_TRAFFIC, "'%s' succeeded, but no data went through adverb0", program);
	end_like(status);
}
