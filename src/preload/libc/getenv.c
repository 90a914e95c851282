/*
 * UCX's strong fence reads with a key that only mlx5 adapters have, and hangs. The cure is not put
 * in the environment, where a UCX from before the setting would warn of it at every start.
 */
#include "preload/libc/hook.h"

BEFORE_SANITIZERS HOOK(char *, getenv, const char *name)
{
	static char weak[] = "weak";
	char *value = NEXT(getenv)(name);
	const char *rest = value ? NULL : skip_prefix(name, "UCX_FENCE_MODE");

	return rest && *rest == '\0' ? weak : value;
}
