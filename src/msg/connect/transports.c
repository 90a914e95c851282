#include "msg/connect/transports.h"

#include "msg/base/full_stack.h"
#include "msg/transport/shm/shm.h"
#include "msg/transport/tcp/tcp.h"
#include "msg/transport/verbs/verbs.h"
#include "util/error.h"
#include "util/items.h"
#include "util/words.h"

#include <stdio.h>

#define SOFTWARE_DEVICE "adverb0"

enum { ADAPTERS_MAX = VERBS_DEVICES_MAX - 1, NAMES_MAX = 256 };

static int add(struct transports *transports, struct transport *transport)
{
	if (!transport)
		return negative_errno();
	transport->index = (uint8_t)transports->count;
	transports->all[transports->count++] = transport;
	return 0;
}

static int add_named(struct transports *transports, const char *name)
{
	const struct verbs_settings settings = { transports->loop, transports->max_peers };

	for (uint32_t i = 0; i < transports->count; i++)
		if (!transports->all[i]->ops->rdma && word_is(name, transports->all[i]->device))
			return 0;
	if (transports->count == REACHES_MAX)
		return fail(EINVAL, "an endpoint has at most %d devices", REACHES_MAX);
	if (word_is(name, "tcp"))
		return add(transports, tcp_open_transport(transports->loop));
	if (!word_is(name, "shm"))
		return add(transports, verbs_open_named(name, &settings));
	transports->shm = shm_open_transport(transports->loop, transports->incarnation);
	return add(transports, transports->shm);
}

static int open_given(struct transports *transports, const char *names)
{
	char copy[NAMES_MAX], *rest = copy;
	int ret = 0;

	transports->origin = TRANSPORTS_GIVEN;
	if (snprintf(copy, sizeof(copy), "%s", names) >= (int)sizeof(copy))
		return fail(EINVAL, "the list of devices is too long");
	for (const char *name; ret == 0 && (name = item_next(&rest));)
		ret = add_named(transports, name);
	return ret || transports->count ? ret : fail(ENODEV, "'%s' names no device", names);
}

static int open_default(struct transports *transports)
{
	const struct verbs_settings settings = { transports->loop, transports->max_peers };
	struct transport *adapters[ADAPTERS_MAX];
	const size_t count = verbs_open_adapters(&settings, adapters, ADAPTERS_MAX);
	const bool needs_software = verbs_is_instrumented() ||
				    (transports->loop->tune.sharing == SHARING_XRC && count == 0);
	const int ret = add_named(transports, needs_software ? SOFTWARE_DEVICE : "shm");

	transports->origin = needs_software ? TRANSPORTS_SOFTWARE : TRANSPORTS_DEFAULT;
	for (size_t i = 0; i < count; i++)
		add(transports, adapters[i]);
	return ret || needs_software ? ret : add_named(transports, "tcp");
}

struct opening {
	struct transports *transports;
	const char *names;
};

static int open_all(void *argument)
{
	const struct opening *opening = argument;

	return opening->names ? open_given(opening->transports, opening->names)
			      : open_default(opening->transports);
}

int transports_open(struct transports *transports, const char *names)
{
	struct opening opening = { transports, names ? names : variable_value("ADVERB_DEVICE") };
	const int ret = full_stack_call(open_all, &opening);

	transports_note_use(transports);
	return ret;
}

static int open_software_device(void *transports)
{
	return add_named(transports, SOFTWARE_DEVICE);
}

bool transports_add_last_resort(struct transports *transports)
{
	if (transports->origin != TRANSPORTS_DEFAULT || transports->last_resort ||
	    full_stack_call(open_software_device, transports))
		return false;
	transports->last_resort = transports->all[transports->count - 1];
	transports_note_use(transports);
	return true;
}

void transports_note_use(struct transports *transports)
{
	transports->busy_count = 0;
	for (uint32_t i = 0; i < transports->count; i++)
		if (transports->all[i]->in_use && transports->all[i] != transports->shm)
			transports->busy[transports->busy_count++] = transports->all[i];
	transports->loop->armed = false;
}

void transports_close(struct transports *transports)
{
	for (uint32_t i = 0; i < transports->count; i++)
		transports->all[i]->ops->close(transports->all[i]);
}
