/*
 * Atomic loads and stores of words that processes share, in a form that ThreadSanitizer can follow.
 */
#pragma once

#include <stdatomic.h>

#define load_relaxed(pointer) atomic_load_explicit(pointer, memory_order_relaxed)
#define store_relaxed(pointer, value) atomic_store_explicit(pointer, value, memory_order_relaxed)

#ifndef __SANITIZE_THREAD__

#define load_acquire(pointer) atomic_load_explicit(pointer, memory_order_acquire)
#define store_release(pointer, value) atomic_store_explicit(pointer, value, memory_order_release)

#else

#include <sanitizer/tsan_interface.h>
#include <stdint.h>

/*
 * Two contexts in one process map a word at two addresses, and ThreadSanitizer pairs a release with
 * an acquire by address. So it is also told of each at the word's place in a page, which they
 * share.
 */
__attribute__((weak)) char ordering_stand_ins[4096];

#define stand_in_for(word) (&ordering_stand_ins[(uintptr_t)(word) % sizeof(ordering_stand_ins)])

#define load_acquire(pointer) \
	__extension__({ \
		__auto_type from_ = (pointer); \
		__auto_type loaded_ = atomic_load_explicit(from_, memory_order_acquire); \
		__tsan_acquire(stand_in_for(from_)); \
		loaded_; \
	})

#define store_release(pointer, value) \
	__extension__({ \
		__auto_type to_ = (pointer); \
		__tsan_release(stand_in_for(to_)); \
		atomic_store_explicit(to_, value, memory_order_release); \
	})

#endif
