/*
 * A look-up through the handle of libibverbs passes over preloads, so programs that load it by
 * hand would get the real functions. These give them ours. The entries are in dlsym.S.
 */
#include "preload/libc/hook.h"

#include <dlfcn.h>
#include <string.h>

typedef void *plain_lookup(void *handle, const char *name);
typedef void *versioned_lookup(void *handle, const char *name, const char *version);

__attribute__((used)) plain_lookup *route_dlsym(void *handle, const char *name);
__attribute__((used)) versioned_lookup *route_dlvsym(void *handle, const char *name);

BEFORE_SANITIZERS static plain_lookup *next_dlsym(void)
{
	static void *cache;

	return next_cached(&cache, "dlsym");
}

BEFORE_SANITIZERS static versioned_lookup *next_dlvsym(void)
{
	static void *cache;

	return next_cached(&cache, "dlvsym");
}

BEFORE_SANITIZERS static bool is_our_verb(const char *name)
{
	return name && skip_prefix(name + (name[0] == '_'), "ibv_") && symbol_own(name);
}

BEFORE_SANITIZERS static bool is_library(const void *handle)
{
	return handle != RTLD_DEFAULT && handle != RTLD_NEXT;
}

/* A failed look-up stays one, and a program's own function of that name stays its own. */
static void *replace(void *found, const char *name)
{
	Dl_info place;

	if (!found || !dladdr(found, &place) || !strstr(basename(place.dli_fname), "libibverbs"))
		return found;
	return symbol_own(name);
}

static void *find_verb(void *handle, const char *name)
{
	return replace(next_dlsym()(handle, name), name);
}

/* Our symbols have no version, so dlvsym() would pass over them even in the global scope. */
static void *find_versioned_verb(void *handle, const char *name, const char *version)
{
	if (!is_library(handle))
		return symbol_own(name);
	return replace(next_dlvsym()(handle, name, version), name);
}

BEFORE_SANITIZERS plain_lookup *route_dlsym(void *handle, const char *name)
{
	return is_library(handle) && is_our_verb(name) ? find_verb : next_dlsym();
}

BEFORE_SANITIZERS versioned_lookup *route_dlvsym(void *handle, const char *name)
{
	(void)handle;
	return is_our_verb(name) ? find_versioned_verb : next_dlvsym();
}
