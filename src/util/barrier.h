/*
 * Asymmetric fences, for the biased lock and for rings in shared memory. Where two sides each store
 * and then load, the side that runs often may use only light_barrier(). The side that runs rarely
 * then uses a heavy barrier, which has the kernel fence every running thread (membarrier(2)).
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

/* Enrols this process. If false, both sides need full_barrier(). */
bool heavy_barrier_enable(void);
void heavy_barrier_process(void);
/* Reaches every enrolled process. */
void heavy_barrier_host(void);

static inline void light_barrier(void)
{
	atomic_signal_fence(memory_order_seq_cst);
}

static inline void full_barrier(void)
{
	atomic_thread_fence(memory_order_seq_cst);
}
