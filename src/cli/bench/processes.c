#include "cli/bench/processes.h"

#include "cli/bench/options.h"
#include "cli/bench/rounds.h"
#include "cli/command.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static pid_t own_listener;

void move_to_cpu(int cpu)
{
	cpu_set_t set;

	if (cpu == ANY_CPU)
		return;
	CPU_ZERO(&set);
	CPU_SET((size_t)cpu, &set);
	if (sched_setaffinity(0, sizeof(set), &set) < 0)
		die(EXIT_FAILURE, "cannot run on CPU %d: %s", cpu,
		    errno == EINVAL ? "it does not exist or is not allowed" : strerror(errno));
}

static noreturn void be_own_listener(struct session *session, int cpu, pid_t parent, int to_parent)
{
	char address[ADV_ADDR_MAX] = "";

	/* Until there is a connection, nothing else would show that the parent has died. */
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (getppid() != parent)
		exit(EXIT_FAILURE);
	move_to_cpu(cpu);
	session->other = "the connecting end";
	session->other_reports = true;
	session_listen(session, "127.0.0.1:0", address);
	if (write(to_parent, address, sizeof(address)) < 0)
		die(EXIT_FAILURE, "cannot pass on the address: %m");
	close(to_parent);
	session_accept(session);
	prctl(PR_SET_PDEATHSIG, 0);
	rounds_follow(session);
	exit(EXIT_SUCCESS);
}

void await_own_listener(void)
{
	int status = 0;

	waitpid(own_listener, &status, 0);
	own_listener = 0;
	if (WIFSIGNALED(status))
		die(EXIT_FAILURE, "lost the listening end: %s", strsignal(WTERMSIG(status)));
	if (WEXITSTATUS(status) != EXIT_SUCCESS)
		exit(EXIT_FAILURE);
}

static void kill_own_listener(void)
{
	if (own_listener > 0) {
		kill(own_listener, SIGKILL);
		waitpid(own_listener, NULL, 0);
	}
}

void start_own_listener(struct session *session, int cpu, char address[ADV_ADDR_MAX])
{
	pid_t parent = getpid();
	int channel[2];

	if (pipe(channel) < 0 || (own_listener = fork()) < 0)
		die(EXIT_FAILURE, "cannot start the listening end: %m");
	if (own_listener == 0) {
		close(channel[0]);
		be_own_listener(session, cpu, parent, channel[1]);
	}
	atexit(kill_own_listener);
	close(channel[1]);
	if (read(channel[0], address, ADV_ADDR_MAX) != ADV_ADDR_MAX) {
		await_own_listener();
		die(EXIT_FAILURE, "the listening end gave no address");
	}
	close(channel[0]);
}
