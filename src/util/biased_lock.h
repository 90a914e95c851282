/*
 * A mutex that costs its usual taker two plain stores. An atomic instruction would wait for the
 * store that has just published a message to reach the other core, on every call. A shard's lock is
 * one.
 *
 * A thread that takes the mutex many times in a row becomes favoured, and from then on only marks
 * its seat. Any other thread takes the mutex, ends the favour with a heavy barrier and waits for
 * the seat to empty.
 */
#pragma once

#include "util/barrier.h"
#include "util/compiler.h"

#include <pthread.h>

enum { BIASED_LOCK_SEATS = 16 };

struct lock_seat {
	const void *thread; /* set once: a late store of its owner's must hit no other thread */
	atomic_bool taken;
};

struct biased_lock {
	_Atomic(struct lock_seat *) favoured;
	struct lock_seat seats[BIASED_LOCK_SEATS]; /* the first is nobody's */
	pthread_mutex_t mutex;
	pthread_mutex_t turnstile; /* keeps a thread that loops on the mutex from starving others */
	atomic_uint queued;	   /* at the turnstile */
	atomic_int holder_cpu;
	const void *last_thread;
	unsigned streak;
	bool may_favour;
};

void biased_lock_init(struct biased_lock *lock);
void biased_lock_destroy(struct biased_lock *lock);
void biased_lock_acquire_mutex(struct biased_lock *lock);
void biased_lock_release_mutex(struct biased_lock *lock);

/* Pass the result to biased_lock_release(). */
static inline struct lock_seat *biased_lock_acquire(struct biased_lock *lock)
{
	struct lock_seat *seat = atomic_load_explicit(&lock->favoured, memory_order_acquire);

	if (likely(seat->thread == __builtin_thread_pointer())) {
		atomic_store_explicit(&seat->taken, true, memory_order_relaxed);
		light_barrier(); /* the seat is marked before the favour is checked */
		if (likely(atomic_load_explicit(&lock->favoured, memory_order_acquire) == seat))
			return seat;
		atomic_store_explicit(&seat->taken, false, memory_order_release);
	}
	biased_lock_acquire_mutex(lock);
	return NULL;
}

static inline void biased_lock_release(struct biased_lock *lock, struct lock_seat *seat)
{
	if (likely(seat))
		atomic_store_explicit(&seat->taken, false, memory_order_release);
	else
		biased_lock_release_mutex(lock);
}
