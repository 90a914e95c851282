/* Namespaces of a process's own, as a container has them. */
#pragma once

#include <sched.h>

/*
 * For a peer, before it starts a thread. `kinds` are CLONE_NEW* flags; a user namespace comes with
 * them, and keeps the uid. With CLONE_NEWPID the caller goes on as process 1, and must end with
 * _exit(), since the leak check cannot find it in /proc.
 */
void container_enter(int kinds);

/* Skips the test, saying why, on a host that refuses such namespaces. */
void container_need(int kinds);
