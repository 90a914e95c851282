#include "util/biased_lock.h"

#include "util/clock.h"

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#define FIRST_PAUSE MICROSECOND
#define LAST_PAUSE (32 * MICROSECOND)

enum {
	STREAK_FOR_FAVOUR = 512, /* enough to pay for the heavy barrier that ends it */
	SPINS_BEFORE_SLEEP = 200,
};

void biased_lock_init(struct biased_lock *lock)
{
	*lock = (struct biased_lock){ .may_favour = heavy_barrier_enable() };
	atomic_init(&lock->favoured, &lock->seats[0]);
	pthread_mutex_init(&lock->mutex, NULL);
	pthread_mutex_init(&lock->turnstile, NULL);
}

void biased_lock_destroy(struct biased_lock *lock)
{
	pthread_mutex_destroy(&lock->turnstile);
	pthread_mutex_destroy(&lock->mutex);
}

static void end_favour(struct biased_lock *lock)
{
	struct lock_seat *seat = atomic_load_explicit(&lock->favoured, memory_order_relaxed);
	const struct timespec nap = clock_timespec(10 * MICROSECOND);

	if (seat == &lock->seats[0])
		return;
	atomic_store_explicit(&lock->favoured, &lock->seats[0], memory_order_release);
	heavy_barrier_process();
	for (unsigned spins = 0; atomic_load_explicit(&seat->taken, memory_order_acquire);
	     spins++) {
		if (spins < SPINS_BEFORE_SLEEP)
			cpu_relax();
		else /* not through libc, where it is a cancellation point */
			syscall(SYS_clock_nanosleep, CLOCK_MONOTONIC, 0, &nap, NULL);
	}
}

static bool holder_may_be_running(const struct biased_lock *lock, int cpu)
{
	return atomic_load_explicit(&lock->holder_cpu, memory_order_relaxed) != cpu;
}

/* Ever longer pauses leave a busy holder its cache lines for a run of turns. */
static bool take_when_free(struct biased_lock *lock, int cpu)
{
	for (int64_t pause = FIRST_PAUSE; pause <= LAST_PAUSE; pause *= 2) {
		if (atomic_load_explicit(&lock->queued, memory_order_relaxed) == 0 &&
		    pthread_mutex_trylock(&lock->mutex) == 0)
			return true;
		for (const int64_t until = clock_after(pause);
		     holder_may_be_running(lock, cpu) && clock_now() < until;)
			cpu_relax();
	}
	return false;
}

static void take_next(struct biased_lock *lock, int cpu)
{
	const int64_t until = clock_after(LAST_PAUSE);

	atomic_fetch_add_explicit(&lock->queued, 1, memory_order_relaxed);
	pthread_mutex_lock(&lock->turnstile);
	while (pthread_mutex_trylock(&lock->mutex)) {
		if (!holder_may_be_running(lock, cpu) || clock_now() > until) {
			pthread_mutex_lock(&lock->mutex);
			break;
		}
		cpu_relax();
	}
	pthread_mutex_unlock(&lock->turnstile);
	atomic_fetch_sub_explicit(&lock->queued, 1, memory_order_relaxed);
}

NOINLINE void biased_lock_acquire_mutex(struct biased_lock *lock)
{
	const int cpu = sched_getcpu();

	if (!take_when_free(lock, cpu))
		take_next(lock, cpu);
	atomic_store_explicit(&lock->holder_cpu, cpu, memory_order_relaxed);
	end_favour(lock);
}

static void favour(struct biased_lock *lock, const void *thread)
{
	for (unsigned i = 1; i < BIASED_LOCK_SEATS; i++) {
		struct lock_seat *seat = &lock->seats[i];

		if (!seat->thread)
			seat->thread = thread;
		if (seat->thread == thread) {
			atomic_store_explicit(&lock->favoured, seat, memory_order_release);
			return;
		}
	}
}

NOINLINE void biased_lock_release_mutex(struct biased_lock *lock)
{
	const void *thread = __builtin_thread_pointer();

	lock->streak = lock->last_thread == thread ? lock->streak + 1 : 0;
	lock->last_thread = thread;
	if (lock->streak == STREAK_FOR_FAVOUR && lock->may_favour)
		favour(lock, thread);
	pthread_mutex_unlock(&lock->mutex);
}
