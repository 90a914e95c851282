#include "cm/explain.h"

#include "cm/address.h"
#include "cm/manager.h"
#include "diagnose/log.h"
#include "diagnose/middleware.h"
#include "util/error.h"
#include "util/roce_adapter.h"

#include <inttypes.h>
#include <stdio.h>

struct place {
	char text[INET6_ADDRSTRLEN + sizeof(" service 0x0123456789abcdef")];
};

static struct place destination_of(const struct adv_cm_id *id)
{
	struct address_text address = address_text(&id->destination);
	struct place place;

	if (id->port_space == SPACE_SERVICE)
		snprintf(place.text, sizeof(place.text), "%s service %#" PRIx64, address.text,
			 id->connection->passive ? id->connection->service_id : id->service.id);
	else
		snprintf(place.text, sizeof(place.text), "%s port %u", address.text,
			 address_port(&id->destination));
	return place;
}

static void explain_silence(const struct adv_cm_id *id)
{
	const union ibv_gid source = address_gid(&id->source);
	char cause[256];

	errno = id->connection->network_error;
	if (!errno && id->distant && log_wants(LOG_LEVEL_ERROR) &&
	    roce_adapter_explain(&source, manager->settings.udp_port, cause, sizeof(cause)))
		log_error("cannot connect with %s: %s: choose another with --udp-port",
			  destination_of(id).text, cause);
	else if (errno)
		log_error("cannot connect with %s: UDP port %u there is out of reach (%m): the "
			  "host is "
			  "down, or a route is missing, or a firewall refuses the port",
			  destination_of(id).text, manager->settings.udp_port);
	else if (id->distant)
		log_error("cannot connect with %s: no answer in time: a firewall drops UDP port "
			  "%u, or "
			  "the host is down, or the program there is stopped or does not accept",
			  destination_of(id).text, manager->settings.udp_port);
	else
		log_error(
			"cannot connect with %s: no answer in time: the program is stopped or does "
			"not accept",
			destination_of(id).text);
}

static const char *meaning_of(const struct adv_cm_id *id, uint16_t reason)
{
	switch (reason) {
	case CM_REJ_TIMEOUT:
		return "the peer has given up waiting";
	case CM_REJ_UNKNOWN_CONNECTION:
		return "the peer has forgotten the connection";
	case CM_REJ_NO_LISTENER:
		return id->distant ? "nobody listens there"
				   : "nobody listens there, in this fabric and as this user";
	case CM_REJ_BAD_TRANSPORT:
		return "the peer does not have this type of QP";
	case CM_REJ_STALE:
		return "the QP's number is still in an earlier connection";
	case CM_REJ_BAD_GID:
		return "the peer sees other addresses than we sent, as behind NAT";
	case CM_REJ_BAD_MTU:
		return "the path MTU is too large for the peer";
	case CM_REJ_CONSUMER:
		return "the program there has refused, or has ended";
	default:
		return "the peer has refused";
	}
}

static void explain_refusal(const struct adv_cm_id *id, uint16_t reason)
{
	if (id->connection->network_error == ECONNREFUSED)
		log_error("cannot connect with %s: UDP port %u is closed there: no RDMA program "
			  "runs, "
			  "or it has another --udp-port, or a firewall refuses the port",
			  destination_of(id).text, manager->settings.udp_port);
	else if (id->port_space !=
		 SPACE_SERVICE) /* whose owners try several, and say so themselves */
		log_error("cannot connect with %s: %s (reject reason %u)", destination_of(id).text,
			  meaning_of(id, reason), reason);
}

/*
 * When two ends of ofi_rxm connect at once, one refuses the other's request, saying why, and the
 * other withdraws it. A program that has ended says nothing.
 */
static bool is_crossed_connect(const struct adv_cm_id *id, const struct cm_message *reject)
{
	const bool is_refused = reject->reason == CM_REJ_CONSUMER && reject->private_data[0] != 0;
	const bool is_withdrawn = reject->reason == CM_REJ_TIMEOUT && id->connection->passive;

	return (is_refused || is_withdrawn) && middleware_excuses(MIDDLEWARE_LIBFABRIC);
}

void explain_report(const struct adv_cm_id *id, enum cm_report report,
		    const struct cm_message *cause)
{
	if (report == CM_REPORT_UNREACHABLE)
		explain_silence(id);
	else if (report == CM_REPORT_REJECTED && !is_crossed_connect(id, cause))
		explain_refusal(id, cause->reason);
	else if (report == CM_REPORT_LOOKED_UP && cause->reason != CM_SIDR_FOUND)
		explain_refusal(id, cause->reason == CM_SIDR_NO_LISTENER ? CM_REJ_NO_LISTENER
									 : CM_REJ_CONSUMER);
}

void explain_deaf_listener(void)
{
	static bool said;

	if (!said)
		log_error("a listener serves only this host: %s", error_sentence());
	said = true;
}
