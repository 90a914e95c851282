#include "device/inspect.h"

#include "device/context/open.h"
#include "device/context/query.h"
#include "diagnose/outcome.h"

EXPORT bool adv_device_is_plugged(int index)
{
	return index >= 0 && index < devices_count() && !device_at(index)->unplugged;
}

EXPORT int adv_device_inspect(int index, uint32_t gid_index, struct adv_device_facts *facts)
{
	if (!adv_device_is_plugged(index))
		return verbs_status(fail(ENODEV, "there is no device adverb%d", index));

	struct context *context = context_create(device_at(index));

	if (!context)
		return errno;

	struct ibv_context *ibv = &context->verbs.context;

	query_device(ibv, &facts->device);
	query_port(ibv, PORT_NUMBER, &facts->port);

	const int ret = query_gid(ibv, PORT_NUMBER, gid_index, &facts->gid, 0);

	context_destroy(context);
	return ret;
}

EXPORT void adv_device_refuse(const char *name, int error, const char *cause)
{
	outcome_refusal(name, error, cause);
	errno = error;
}
