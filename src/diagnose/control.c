#include "diagnose/control.h"

#include "diagnose/status.h"
#include "util/error.h"
#include "util/local.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* Give up after this long without a byte from any process. */
enum { PATIENCE_MS = 2000, READ_SIZE = 1 << 16 };

static int lack_memory(void)
{
	return fail(ENOMEM, "no memory for the processes' answers");
}

struct process_facts process_facts(pid_t pid)
{
	struct process_facts facts = { .name = "" };
	char path[32], line[256] = "";

	snprintf(path, sizeof(path), "/proc/%d/stat", pid);

	FILE *file = fopen(path, "re");

	if (file) {
		line[fread(line, 1, sizeof(line) - 1, file)] = '\0';
		fclose(file);
	}

	const char *start = strchr(line, '('), *end = strrchr(line, ')');

	if (start && end && strlen(end) > strlen(") S ")) {
		snprintf(facts.name, sizeof(facts.name), "%.*s", (int)(end - start - 1), start + 1);
		facts.state = end[2];
		facts.parent = (pid_t)strtol(end + 3, NULL, 10);
	}
	for (char *letter = facts.name; *letter; letter++)
		if (*letter < ' ' || *letter > '~')
			*letter = '?';
	return facts;
}

static bool is_stopped(pid_t pid)
{
	const char state = process_facts(pid).state;

	return state == 'T' || state == 't';
}

/*
 * Takes the socket. False unless the process is this user's. One whose backlog is full is known
 * only by its socket's name.
 */
static bool dial(int fd, const char *name, struct process *process)
{
	const struct name address = local_name("%s", name);
	struct ucred owner = { (pid_t)strtol(name + strlen(CONTROL_PREFIX), NULL, 10), .uid = -1U };
	socklen_t size = sizeof(owner);

	if (connect(fd, &address.any, address.length) == 0 &&
	    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &owner, &size) == 0 && owner.uid == geteuid()) {
		*process = (struct process){ owner.pid, fd, .is_stopped = is_stopped(owner.pid) };
		return true;
	}

	const bool is_full = owner.uid == -1U && errno == EAGAIN;

	close(fd);
	*process = (struct process){ owner.pid, -1, .is_stopped = is_stopped(owner.pid) };
	return is_full && owner.pid > 0 && kill(owner.pid, 0) == 0;
}

static void hang_up(struct process *process)
{
	if (process->socket >= 0)
		close(process->socket);
	process->socket = -1;
}

/* A listening socket has these flags; those that it has accepted have its name too. */
static const char *listener_in(char *line)
{
	char *name = strstr(line, " @" CONTROL_PREFIX);

	if (!name || !strstr(line, " 00010000 "))
		return NULL;
	name[strcspn(name, "\n")] = '\0';
	return strlen(name) < sizeof(struct sockaddr_un) / 2 ? name + strlen(" @") : NULL;
}

static int add_listener(const char *name, pid_t wanted, struct processes *found)
{
	struct process *each = reallocarray(found->each, found->count + 1, sizeof(*each));

	if (!each)
		return lack_memory();
	found->each = each;

	const int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	struct process *process = &each[found->count];

	if (fd < 0)
		return fail(errno, "cannot open a socket: %m");
	if (dial(fd, name, process) && (!wanted || process->pid == wanted))
		found->count++;
	else
		hang_up(process);
	return 0;
}

static int find(pid_t wanted, struct processes *found)
{
	FILE *sockets = fopen("/proc/net/unix", "re");
	char line[512];
	int ret = 0;

	if (!sockets)
		return fail(errno, "cannot read /proc/net/unix: %m");
	while (ret == 0 && fgets(line, sizeof(line), sockets)) {
		const char *name = listener_in(line);

		if (name)
			ret = add_listener(name, wanted, found);
	}
	fclose(sockets);
	return ret;
}

static int read_some(struct process *process)
{
	char *answer = realloc(process->answer, process->length + READ_SIZE + 1);

	if (!answer)
		return lack_memory();
	process->answer = answer;

	const ssize_t got = read(process->socket, answer + process->length, READ_SIZE);

	process->length += got > 0 ? (size_t)got : 0;
	answer[process->length] = '\0';
	process->has_answered = got == 0 && process->length > 0;
	process->has_hung_up = got == 0;
	if (got == 0 || (got < 0 && errno != EAGAIN))
		hang_up(process);
	return 0;
}

static int gather(const struct processes *processes)
{
	struct pollfd *fds = calloc(processes->count + 1, sizeof(*fds));
	int ret = 0;

	if (!fds)
		return lack_memory();
	while (ret == 0) {
		bool waits = false;

		for (size_t i = 0; i < processes->count; i++) {
			fds[i] = (struct pollfd){ processes->each[i].socket, POLLIN, 0 };
			waits |= fds[i].fd >= 0;
		}
		if (!waits || poll(fds, processes->count, PATIENCE_MS) == 0)
			break;
		for (size_t i = 0; i < processes->count && ret == 0; i++)
			if (fds[i].revents)
				ret = read_some(&processes->each[i]);
	}
	free(fds);
	return ret;
}

static int by_pid(const void *a, const void *b)
{
	return ((const struct process *)a)->pid - ((const struct process *)b)->pid;
}

static void send_request(const struct processes *processes, const char *request)
{
	for (size_t i = 0; i < processes->count; i++) {
		struct process *each = &processes->each[i];

		if (each->is_stopped ||
		    send(each->socket, request, strlen(request), MSG_NOSIGNAL) < 0 ||
		    shutdown(each->socket, SHUT_WR))
			hang_up(each);
	}
}

int control_ask(const char *request, pid_t pid, struct processes *asked)
{
	*asked = (struct processes){ 0 };

	int ret = find(pid, asked);

	if (ret == 0) {
		send_request(asked, request);
		ret = gather(asked);
	}
	for (size_t i = 0; i < asked->count; i++)
		hang_up(&asked->each[i]);
	if (ret)
		processes_free(asked);
	else if (asked->count > 0)
		qsort(asked->each, asked->count, sizeof(*asked->each), by_pid);
	return ret;
}

void processes_free(struct processes *processes)
{
	for (size_t i = 0; i < processes->count; i++)
		free(processes->each[i].answer);
	free(processes->each);
}
