#include "util/thread.h"

#include <signal.h>

int thread_start(pthread_t *thread, const char *name, void *(*run)(void *argument), void *argument)
{
	sigset_t all, kept;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &kept);

	int ret = pthread_create(thread, NULL, run, argument);

	pthread_sigmask(SIG_SETMASK, &kept, NULL);
	if (ret == 0)
		pthread_setname_np(*thread, name);
	return ret;
}
