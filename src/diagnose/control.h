/*
 * Sends a request to this user's processes that have the device open; diagnose/status.h has the
 * protocol. The command uses it, and so do NETLINK_RDMA and the counters in /sys.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

struct process {
	pid_t pid; /* 0 if it is in a pid namespace that cannot be seen from here */
	int socket;
	bool is_stopped;
	bool has_hung_up, has_answered;
	char *answer; /* ends with a zero byte */
	size_t length;
};

struct processes {
	struct process *each;
	size_t count;
};

/*
 * Sends the request to all such processes in this network namespace, or with a `pid` only to that
 * one, and waits a moment for the answers. A stopped process is not asked. The answers come in the
 * order of their pids. Returns 0 or a negative errno.
 */
int control_ask(const char *request, pid_t pid, struct processes *asked);
void processes_free(struct processes *processes);

struct process_facts {
	char name[32];
	char state; /* the letter of proc(5), or 0 if there is no such process */
	pid_t parent;
};

struct process_facts process_facts(pid_t pid);
