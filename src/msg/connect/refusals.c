#include "msg/connect/refusals.h"

#include "util/clock.h"

#include <stdio.h>

const char *const refusal_counter_names[REFUSAL_CAUSES] = {
	[REFUSED_PROTOCOL] = "refused_protocol",   [REFUSED_VERSION] = "refused_version",
	[REFUSED_SILENT] = "refused_silent",	   [REFUSED_HUNG_UP] = "refused_hung_up",
	[REFUSED_FULL] = "refused_full",	   [REFUSED_DESCRIPTORS] = "refused_descriptors",
	[REFUSED_USER] = "refused_user",	   [REFUSED_FABRIC] = "refused_fabric",
	[REFUSED_TRANSPORT] = "refused_transport", [REFUSED_STALE] = "refused_stale",
	[REFUSED_RESUME] = "refused_resume",	   [REFUSED_SETUP] = "refused_setup",
};

void refusals_add(struct refusals *refusals, enum refusal_cause cause,
		  const struct socket_address *caller, const char *sentence)
{
	struct refusal *refusal = &refusals->latest[refusals->total++ % REFUSALS_KEPT];

	refusals->counts[cause]++;
	refusal->at = clock_now();
	address_format(caller, refusal->address);
	snprintf(refusal->sentence, sizeof(refusal->sentence), "%s", sentence);
}
