/* Whether the messaging library works under the ADVERB_* variables, and over which transport. */
#include "cli/doctor/trials.h"

#include <adverb.h>
#include <stdbool.h>

#define PATIENCE (5 * ADV_SEC)

/* An endpoint sends to itself. `info` describes the connection. */
static bool carries_message(struct adv_ep *ep, struct adv_peer_info *info)
{
	const struct adv_op_opts *in_time = ADV_OPTS(op, .deadline = adv_now() + PATIENCE);
	char address[ADV_ADDR_MAX];
	adv_peer peer;

	return adv_address(ep, address, sizeof(address)) >= 0 &&
	       adv_connect(ep, address, NULL, &peer) >= 0 &&
	       adv_send(ep, peer, 0, NULL, 0, NULL, NULL) >= 0 &&
	       adv_wait(ep, adv_flush(ep, peer, NULL, in_time), NULL) >= 0 &&
	       adv_peer_query(ep, peer, info) >= 0;
}

void try_messaging(struct diagnosis *diagnosis)
{
	struct adv_peer_info info = { .size = sizeof(info) };
	struct adv_ep *ep;

	if (adv_open(NULL, NULL, &ep) < 0) {
		conclude(diagnosis, GRADE_ERROR, "%s", adv_last_error());
		diagnosis->cure =
			"correct the variable or limit that it names; without ADVERB_DEVICE "
			"and ADVERB_TUNE, messaging chooses for itself";
		return;
	}
	adv_close(ep, 0);
	if (adv_open("127.0.0.1:0", NULL, &ep) < 0)
		ep = NULL;
	if (ep && carries_message(ep, &info)) {
		conclude(diagnosis, GRADE_OK, "a message crosses this host over %s: %s",
			 info.transport, info.why);
	} else {
		conclude(diagnosis, GRADE_WARNING, "no message crosses this host: %s",
			 adv_last_error());
		diagnosis->cure =
			"run: ip link set lo up; or else allow TCP and Unix sockets in the "
			"sandbox, and leave shm or tcp in ADVERB_DEVICE";
	}
	if (ep)
		adv_close(ep, 0);
}
