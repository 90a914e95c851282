/*
 * Staying beside the program. A device that finds ADVERB_WITNESS set sends a datagram to a socket
 * of that name before its first data completes, and at its first finding, so all is known by the
 * time the program ends.
 */
#include "cli/command.h"
#include "cli/run/launch.h"
#include "cm/wire/standby.h"
#include "diagnose/finding.h"
#include "diagnose/witness.h"
#include "util/random.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

struct witness {
	uint64_t token;
	int fds[WITNESS_SOCKETS];
	uint64_t outer; /* of a run that this one is part of, or 0 */
	bool heard[TESTIMONIES];
};

/* It needs no file: without a /tmp to write to, only other network namespaces go unheard. */
static struct witness witness_open(void)
{
	struct witness witness = { .token = random_u64() | 1 };
	/* The program may become another user. */
	const mode_t mask = umask(0);
	char digits[2 * sizeof(witness.token) + 1];

	for (enum witness_socket which = 0; which < WITNESS_SOCKETS; which++) {
		const struct name name = witness_name(witness.token, which);
		const int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

		if (fd < 0 || (bind(fd, &name.any, name.length) < 0 && which == WITNESS_ABSTRACT))
			die(EXIT_LAUNCHER_FAILED, "cannot watch the program: %m");
		witness.fds[which] = fd;
	}
	umask(mask);
	witness_read(&witness.outer);
	snprintf(digits, sizeof(digits), "%016" PRIx64, witness.token);
	set_variable(WITNESS_VARIABLE, digits);
	return witness;
}

static void witness_remove_file(const struct witness *witness)
{
	const struct name name = witness_name(witness->token, WITNESS_FILE);
	const int saved = errno;

	unlink(name.local.sun_path);
	errno = saved;
}

/* Findings stay here: an outer run learns of them from our exit status, if it cares to. */
static void witness_check(struct witness *witness, enum witness_socket which)
{
	uint8_t testimony;

	while (recv(witness->fds[which], &testimony, 1, 0) == 1) {
		if (testimony == SAW_TRAFFIC && !witness->heard[SAW_TRAFFIC])
			witness_tell(witness->outer, SAW_TRAFFIC);
		if (testimony < TESTIMONIES)
			witness->heard[testimony] = true;
	}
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
		struct pollfd ready[] = { { signals, POLLIN, 0 },
					  { witness->fds[WITNESS_ABSTRACT], POLLIN, 0 },
					  { witness->fds[WITNESS_FILE], POLLIN, 0 } };
		int status;

		poll(ready, ARRAY_SIZE(ready), -1);
		pass_on_signals(signals, child);

		pid_t ended = waitpid(child, &status, WNOHANG);

		if (ended < 0)
			die(EXIT_LAUNCHER_FAILED, "cannot wait for the program: %m");
		witness_check(witness, WITNESS_ABSTRACT);
		witness_check(witness, WITNESS_FILE);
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

void supervise(const char *program, bool require_traffic)
{
	const pid_t launcher = getpid();
	sigset_t all, inherited_mask;

	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &inherited_mask);

	struct witness witness = witness_open();
	struct adv_cm_standby *standby = adv_cm_standby_start();
	/* If it were ignored, the child's status would be lost. */
	sighandler_t inherited_handler = signal(SIGCHLD, SIG_DFL);
	int signals = signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK);
	pid_t child = signals < 0 ? -1 : fork();

	if (child < 0) {
		witness_remove_file(&witness);
		die(EXIT_LAUNCHER_FAILED, "cannot start '%s': %m", program);
	}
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

	adv_cm_standby_stop(standby);
	witness_remove_file(&witness);
	if (status == 0 && witness.heard[SAW_FINDING])
		die(EXIT_FINDINGS, "'%s' succeeded, but --check has findings", program);
	if (status == 0 && witness.heard[SAW_BROKEN_CAPTURE])
		die(EXIT_LAUNCHER_FAILED, "'%s' succeeded, but the capture is incomplete", program);
	if (status == 0 && require_traffic && !witness.heard[SAW_TRAFFIC])
		die(EXIT_NO_TRAFFIC, "'%s' succeeded, but no data went through adverb0", program);
	end_like(status);
}
