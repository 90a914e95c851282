/* Finding verbs devices by name, and the adapters of this host. */
#include "msg/transport/verbs/pipe.h"
#include "msg/transport/verbs/system.h"
#include "util/error.h"
#include "util/words.h"

#include <sys/resource.h>
#include <unistd.h>

#define SYSTEM_PREFIX "system:"
#define SOFTWARE_PREFIX "adverb"

enum { LOCKED_MEMORY_WARNED_OF = 32 * KIB };

static struct transport *open_and_start(const struct adv_verbs *calls, struct ibv_device *device,
					const struct verbs_settings *settings)
{
	struct verbs *verbs = verbs_open(calls, device, settings);

	if (!verbs || verbs_start(verbs) == 0)
		return verbs ? &verbs->transport : NULL;

	const int error = errno;

	verbs->transport.ops->close(&verbs->transport);
	errno = error;
	return NULL;
}

struct transport *verbs_open_named(const char *name, const struct verbs_settings *settings)
{
	const char *wanted = name; /* NULL for any */

	if (strcasecmp(name, "system") == 0)
		wanted = NULL;
	else if (strncasecmp(name, SYSTEM_PREFIX, strlen(SYSTEM_PREFIX)) == 0)
		wanted += strlen(SYSTEM_PREFIX);

	const bool built_in = wanted == name;
	const struct adv_verbs *calls = built_in ? adv_device_verbs() : system_verbs();
	struct ibv_device **devices = calls->get_device_list(NULL);
	struct transport *transport = NULL;
	int error = 0;

	if (!devices && built_in)
		return fail_null(errno, "%s", adv_device_last_error());
	for (size_t i = 0; devices && devices[i] && !transport; i++) {
		if (!wanted || strcasecmp(devices[i]->name, wanted) == 0) {
			transport = open_and_start(calls, devices[i], settings);
			error = -negative_errno();
		}
	}
	if (devices)
		calls->free_device_list(devices);
	errno = error;
	if (error)
		return transport;
	if (built_in)
		return fail_null(ENODEV,
				 "there is no device '%s': use shm, tcp, adverb0, system or "
				 "system:NAME",
				 name);
	return fail_null(ENODEV, "libibverbs lists no device for '%s'", name);
}

/* With so little locked memory no adapter would open, and libibverbs would print a warning. */
static struct ibv_device **list_system_devices(void)
{
	struct rlimit limit;

	if (geteuid() != 0 && getrlimit(RLIMIT_MEMLOCK, &limit) == 0 &&
	    limit.rlim_cur <= LOCKED_MEMORY_WARNED_OF)
		return NULL;
	return system_verbs()->get_device_list(NULL);
}

static bool is_software(const struct ibv_device *device)
{
	return strncmp(device->name, SOFTWARE_PREFIX, strlen(SOFTWARE_PREFIX)) == 0;
}

size_t verbs_open_adapters(const struct verbs_settings *settings, struct transport **adapters,
			   size_t room)
{
	struct ibv_device **devices = list_system_devices();
	size_t count = 0;

	for (size_t i = 0; devices && devices[i] && count < room; i++) {
		struct verbs *verbs = is_software(devices[i])
					      ? NULL
					      : verbs_open(system_verbs(), devices[i], settings);

		if (verbs)
			adapters[count++] = &verbs->transport;
	}
	if (devices)
		system_verbs()->free_device_list(devices);
	return count;
}

/* Under `adverb run` libibverbs lists the software device. */
bool verbs_is_instrumented(void)
{
	static const char *const tools[] = { "ADVERB_LINK", "ADVERB_FAULT", "ADVERB_CHECK",
					     "ADVERB_PCAP" };
	bool found = false;

	for (size_t i = 0; i < ARRAY_SIZE(tools); i++)
		if (variable_value(tools[i]))
			return true;

	struct ibv_device **devices = list_system_devices();

	for (size_t i = 0; devices && devices[i]; i++)
		found |= is_software(devices[i]);
	if (devices)
		system_verbs()->free_device_list(devices);
	return found;
}
