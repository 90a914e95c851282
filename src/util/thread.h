/* Starts the libraries' own threads. */
#pragma once

#include <pthread.h>

/* A library's own thread: it takes none of the program's signals. Returns 0 or an errno. */
int thread_start(pthread_t *thread, const char *name, void *(*run)(void *argument), void *argument);
