/* A library that is loaded late, or preloaded after ours, and that uses dlsym() itself. */
#include "util/compiler.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>

EXPORT void *plugin_look_up(void *handle, const char *name, const char *version);
EXPORT int ibv_fork_init(void);
EXPORT int access(const char *path, int wanted);

void *plugin_look_up(void *handle, const char *name, const char *version)
{
	/* Volatile, so that the look-up is no tail call and this library is its caller. */
	void *volatile found = version ? dlvsym(handle, name, version) : dlsym(handle, name);

	return found;
}

int ibv_fork_init(void)
{
	return ENOTRECOVERABLE;
}

int access(const char *path, int wanted)
{
	int (*next)(const char *, int) = plugin_look_up(RTLD_NEXT, "access", NULL);

	return strcmp(path, "/known/to/the/plugin") == 0 ? 0 : next(path, wanted);
}
