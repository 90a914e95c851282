#include "rig/transport.h"

#include <stdlib.h>
#include <string.h>

const char *run_device(void)
{
	const char *device = getenv("ADVERB_DEVICE");

	return device && *device ? device : "adverb0";
}

const char *run_transport(void)
{
	return on_shm() ? "shm" : on_tcp() ? "tcp" : "verbs";
}

bool on_shm(void)
{
	return strcmp(run_device(), "shm") == 0;
}

bool on_tcp(void)
{
	return strcmp(run_device(), "tcp") == 0;
}

bool on_verbs(void)
{
	return !on_shm() && !on_tcp();
}

const char *two_devices(void)
{
	if (!on_verbs())
		return on_shm() ? "shm, shm" : "tcp, tcp";
	return strcmp(run_device(), "system") == 0 ? "system, system" : "adverb0, adverb0";
}
