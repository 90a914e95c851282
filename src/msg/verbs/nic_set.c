#include "msg/verbs/nic_set.h"

#include "msg/verbs/system.h"
#include "util/error.h"
#include "util/number.h"
#include "util/parse.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#define BUILT_IN "adverb0"
#define SYSTEM_PREFIX "system:"

enum { LOCKED_MEMORY_WARNED_OF = 32 * KIB };

static int open_named(struct nic *nic, const char *name, const struct nic_needs *needs)
{
	const char *wanted = name; /* NULL for any */

	if (strcasecmp(name, "system") == 0)
		wanted = NULL;
	else if (strncasecmp(name, SYSTEM_PREFIX, strlen(SYSTEM_PREFIX)) == 0)
		wanted += strlen(SYSTEM_PREFIX);

	const struct adv_verbs *verbs = wanted == name ? adv_device_verbs() : system_verbs();
	struct ibv_device **devices = verbs->get_device_list(NULL);
	int ret = -ENODEV;
	bool tried = false;

	for (size_t i = 0; devices && devices[i] && ret; i++) {
		if (!wanted || strcasecmp(devices[i]->name, wanted) == 0) {
			ret = nic_open(nic, verbs, devices[i], needs);
			tried = true;
		}
	}
	if (devices)
		verbs->free_device_list(devices);
	if (tried)
		return ret;
	if (wanted == name)
		return fail(ENODEV, "there is no device '%s': use adverb0, system or system:NAME",
			    name);
	return fail(ENODEV, "libibverbs lists no device for '%s'", name);
}

static int open_listed(struct nic_set *set, const char *names, const struct nic_needs *needs)
{
	char list[512], *rest = list;

	if (snprintf(list, sizeof(list), "%s", names) >= (int)sizeof(list))
		return fail(EINVAL, "the list of devices is too long");
	for (const char *name; (name = parse_next_item(&rest)); set->count++) {
		if (set->count == NICS_MAX)
			return fail(EINVAL, "an endpoint has at most %d devices", NICS_MAX);

		int ret = open_named(&set->nics[set->count], name, needs);

		if (ret)
			return ret;
	}
	return set->count ? 0 : fail(ENODEV, "'%s' names no device", names);
}

/* With this little, no adapter would open, and libibverbs prints a warning even if there is none.
 */
static bool lacks_locked_memory(void)
{
	struct rlimit limit;

	return geteuid() != 0 && getrlimit(RLIMIT_MEMLOCK, &limit) == 0 &&
	       limit.rlim_cur <= LOCKED_MEMORY_WARNED_OF;
}

/* Under `adverb run` libibverbs lists the built-in device too. */
static void add_adapters(struct nic_set *set, const struct nic_needs *needs)
{
	const struct adv_verbs *verbs = system_verbs();
	struct ibv_device **devices = verbs->get_device_list(NULL);

	for (size_t i = 0; devices && devices[i] && set->count < NICS_MAX; i++)
		if (strncmp(devices[i]->name, "adverb", strlen("adverb")) != 0 &&
		    nic_open(&set->nics[set->count], verbs, devices[i], needs) == 0)
			set->count++;
	if (devices)
		verbs->free_device_list(devices);
}

int nic_set_open(struct nic_set *set, const char *names, const struct nic_needs *needs)
{
	if (!names)
		names = secure_getenv("ADVERB_DEVICE");
	if (names && *names)
		return open_listed(set, names, needs);

	int ret = open_listed(set, BUILT_IN, needs);

	if (ret == 0 && !lacks_locked_memory())
		add_adapters(set, needs);
	return ret;
}

void nic_set_close(struct nic_set *set)
{
	for (uint32_t i = 0; i < set->count; i++)
		nic_close(&set->nics[i]);
}
