#include "fabric/progress_thread.h"

#include "fabric/progress.h"
#include "util/clock.h"
#include "util/ordering.h"
#include "util/thread.h"

#define PERIOD (5 * MILLISECOND)

static void *run(void *argument)
{
	struct domain *domain = argument;

	for (;;) {
		const uint32_t polls = load_relaxed(&domain->polls);
		const struct timespec next = clock_timespec(clock_after(PERIOD));

		if (sem_clockwait(&domain->closing, CLOCK_MONOTONIC, &next) == 0)
			return NULL;
		/* A program that polls this often has made a sweep, and keeps its lock biased. */
		if (load_relaxed(&domain->polls) - polls >= POLLS_PER_SWEEP)
			continue;

		DOMAIN_LOCK(domain);

		domain_sweep(domain);
	}
}

int domain_thread_start(struct domain *domain)
{
	if (domain->has_thread)
		return 0;
	sem_init(&domain->closing, 0, 0);

	const int error = thread_start(&domain->thread, "adverb-fabric", run, domain);

	domain->has_thread = !error;
	if (!error)
		return 0;
	sem_destroy(&domain->closing);
	return fail(error, "cannot start the domain's progress thread: %m");
}

void domain_thread_stop(struct domain *domain)
{
	if (!domain->has_thread)
		return;
	sem_post(&domain->closing);
	pthread_join(domain->thread, NULL);
	sem_destroy(&domain->closing);
	domain->has_thread = false;
}
