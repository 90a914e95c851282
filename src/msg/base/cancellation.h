/* Keeps pthread_cancel() from acting in a system call that is made under the endpoint's lock. */
#pragma once

#include <pthread.h>

/* Pass the result to cancellation_restore(). */
static inline int cancellation_disable(void)
{
	int state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
	return state;
}

static inline void cancellation_restore(int state)
{
	pthread_setcancelstate(state, &state);
}
