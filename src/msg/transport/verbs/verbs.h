/* The verbs transport: one for each device, whether an adapter or the software device. */
#pragma once

#include "msg/transport/transport.h"

enum { VERBS_DEVICES_MAX = 4 };

struct verbs_settings {
	struct loop *loop;
	uint32_t max_peers;
};

/* `name` is one item of the option `device`. NULL, with the failure described. */
struct transport *verbs_open_named(const char *name, const struct verbs_settings *settings);
/* Opens up to `room` adapters, and returns how many. They pin nothing until a peer needs them. */
size_t verbs_open_adapters(const struct verbs_settings *settings, struct transport **adapters,
			   size_t room);
/* Whether this program runs under `adverb run`, or has one of the software device's tools on. */
bool verbs_is_instrumented(void);
