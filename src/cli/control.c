#include "cli/control.h"

#include "cli/command.h"
#include "diagnose/status.h"
#include "util/clock.h"
#include "util/local.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

/* Without a byte from anyone. */
enum { PATIENCE_MS = 2000, READ_SIZE = 1 << 16 };

static void *grow(void *memory, size_t size)
{
	memory = realloc(memory, size);
	if (!memory)
		die(EXIT_FAILURE, "out of memory");
	return memory;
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

/* False unless it is this user's. One whose backlog is full is known only by its name. */
static bool dial(const char *name, struct process *process)
{
	const struct name address = local_name("%s", name);
	struct ucred owner = { (pid_t)strtol(name + strlen(CONTROL_PREFIX), NULL, 10), .uid = -1U };
	socklen_t size = sizeof(owner);
	const int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0)
		die(EXIT_FAILURE, "cannot open a socket: %m");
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

static struct processes find(pid_t wanted)
{
	struct processes found = { 0 };
	FILE *sockets = fopen("/proc/net/unix", "re");
	char line[512];

	if (!sockets)
		die(EXIT_FAILURE, "cannot read /proc/net/unix: %m");
	while (fgets(line, sizeof(line), sockets)) {
		const char *name = listener_in(line);
		struct process process;

		if (!name || !dial(name, &process))
			continue;
		if (wanted && process.pid != wanted) {
			hang_up(&process);
			continue;
		}
		found.each = grow(found.each, (found.count + 1) * sizeof(process));
		found.each[found.count++] = process;
	}
	fclose(sockets);
	return found;
}

static void read_some(struct process *process)
{
	process->answer = grow(process->answer, process->length + READ_SIZE + 1);

	const ssize_t got = read(process->socket, process->answer + process->length, READ_SIZE);

	process->length += got > 0 ? (size_t)got : 0;
	process->answer[process->length] = '\0';
	process->has_answered = got == 0 && process->length > 0;
	process->has_hung_up = got == 0;
	if (got == 0 || (got < 0 && errno != EAGAIN))
		hang_up(process);
}

static void gather(const struct processes *processes)
{
	struct pollfd *fds = grow(NULL, (processes->count + 1) * sizeof(*fds));

	for (;;) {
		bool waits = false;

		for (size_t i = 0; i < processes->count; i++) {
			fds[i] = (struct pollfd){ processes->each[i].socket, POLLIN, 0 };
			waits |= fds[i].fd >= 0;
		}
		if (!waits || poll(fds, processes->count, PATIENCE_MS) == 0)
			break;
		for (size_t i = 0; i < processes->count; i++)
			if (fds[i].revents)
				read_some(&processes->each[i]);
	}
	free(fds);
}

static int by_pid(const void *a, const void *b)
{
	return ((const struct process *)a)->pid - ((const struct process *)b)->pid;
}

/* Each process takes a descriptor. */
static void allow_many_descriptors(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(RLIMIT_NOFILE, &limit);
	}
}

struct processes processes_ask(const char *request, pid_t pid)
{
	allow_many_descriptors();

	const struct processes found = find(pid);

	for (struct process *each = found.each; each < found.each + found.count; each++)
		if (each->is_stopped ||
		    send(each->socket, request, strlen(request), MSG_NOSIGNAL) < 0 ||
		    shutdown(each->socket, SHUT_WR))
			hang_up(each);
	gather(&found);
	for (size_t i = 0; i < found.count; i++)
		hang_up(&found.each[i]);
	if (found.count > 0)
		qsort(found.each, found.count, sizeof(*found.each), by_pid);
	return found;
}

void processes_free(struct processes *processes)
{
	for (size_t i = 0; i < processes->count; i++)
		free(processes->each[i].answer);
	free(processes->each);
}
