/* Two processes on chosen CPUs, for the measuring programs. Calls that fail end the process. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

struct pair {
	bool leads;  /* true in the parent, which measures and prints */
	pid_t child; /* in the parent */
	int socket;
};

unsigned number_argument(const char *text, unsigned max);
/* Moves the calling thread. */
void move_to_cpu(const char *text);
/* `path` names a network namespace. */
void enter_network(const char *path);

/* Forks. `cpus` are two arguments: the parent's CPU and the child's. */
struct pair pair_start(char *const cpus[2]);
/* Gives `length` bytes to the other process and takes as many from it. */
void pair_exchange(const struct pair *pair, const void *ours, void *theirs, size_t length);
void pair_meet(const struct pair *pair);
/* Once both have come here, the child exits and the parent returns. */
void pair_finish(const struct pair *pair);
