/* Whether the messaging library works under the ADVERB_* variables. */
#include "cli/doctor/trials.h"

#include <adverb.h>

void try_messaging(struct diagnosis *diagnosis)
{
	struct adv_ep *ep;

	if (adv_open(NULL, NULL, &ep) < 0) {
		conclude(diagnosis, GRADE_ERROR, "%s", adv_last_error());
		diagnosis->cure =
			"correct or unset the variable that it names; without ADVERB_DEVICE "
			"and ADVERB_TUNE, messaging chooses for itself";
		return;
	}
	conclude(diagnosis, GRADE_OK, "an endpoint opens");
	adv_close(ep, 0);
}
