/*
 * Macros with which the files of this folder stand in for functions of libc. Until a hook sees one
 * of our paths or descriptors, it adds a few comparisons to the call and is as safe as the function
 * that it hides.
 */
#pragma once

#include "preload/libc/symbols.h"
#include "preload/tree/node.h"
#include "util/compiler.h"

#include <errno.h>

_Static_assert(sizeof(long) == 8, "the hooks take each function and its *64 twin to be alike");

/* Only the linker sees `name`: libc's headers rename, wrap and annotate many of these. */
#define HOOK(type, name, ...) \
	EXPORT type hook_##name(__VA_ARGS__) __asm__(#name); \
	type hook_##name(__VA_ARGS__)

/* The function that the hook `name` hides: libc's, or that of a later preload. */
#define NEXT(name) \
	({ \
		static void *cache; \
		(__typeof__(&hook_##name))next_cached(&cache, #name); \
	})

BEFORE_SANITIZERS static inline void *next_cached(void **cache, const char *name)
{
	void *function = __atomic_load_n(cache, __ATOMIC_RELAXED);

	if (unlikely(!function)) {
		function = symbol_next(name);
		__atomic_store_n(cache, function, __ATOMIC_RELAXED);
	}
	return function;
}

/* Yields `ours` if node_find() says so, and otherwise `theirs`. Both may use `node`. */
#define BY_PATH_AT(folder, path, flags, ours, theirs) \
	({ \
		struct node node; \
		node_find(folder, path, flags, &node) ? (ours) : (theirs); \
	})

#define BY_PATH(path, ours, theirs) BY_PATH_AT(AT_FDCWD, path, 0, ours, theirs)
/* For a call that is about a link, not about its target. */
#define BY_LINK(path, ours, theirs) BY_PATH_AT(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, ours, theirs)
