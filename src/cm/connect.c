/* Between ids and the protocol: calls become its inputs, and its reports become events. */
#include "cm/connect.h"

#include "cm/address.h"
#include "cm/channel.h"
#include "cm/explain.h"
#include "cm/faults.h"
#include "cm/id.h"
#include "cm/ip_header.h"
#include "cm/manager.h"
#include "util/error.h"
#include "util/infiniband.h"
#include "util/number.h"

#include <string.h>

enum { RETRY_MAX = 7 };

#define FIRST_REDIAL MILLISECOND

static size_t header_size(const struct adv_cm_id *id, enum cm_type type)
{
	return cm_is_request(type) && id->port_space != SPACE_SERVICE ? IP_HEADER_SIZE : 0;
}

static uint8_t data_limit(const struct adv_cm_id *id, enum cm_type type)
{
	return (uint8_t)(cm_private_size(type) - header_size(id, type));
}

static int put_data(struct cm_message *message, const struct adv_cm_id *id,
		    const struct adv_cm_data *data)
{
	if (data->length > data_limit(id, message->type))
		return fail(EINVAL, "%u bytes of private data are more than the %u that fit",
			    data->length, data_limit(id, message->type));
	memcpy(message->private_data + header_size(id, message->type), data->bytes, data->length);
	return 0;
}

static int put_params(struct cm_message *message, const struct adv_cm_id *id,
		      const struct adv_cm_params *params)
{
	message->terms = (struct cm_terms){
		.qpn = params->qpn & QPN_MASK,
		.psn = id->psn,
		.qkey = DATAGRAM_QKEY,
		/* An XRC initiator serves no reads, and a target starts none. */
		.responder_resources =
			id->qp_type == IBV_QPT_XRC_SEND ? 0 : params->responder_resources,
		.initiator_depth = id->qp_type == IBV_QPT_XRC_RECV ? 0 : params->initiator_depth,
		.retry_count = (uint8_t)min_u32(params->retry_count, RETRY_MAX),
		.rnr_retry_count = (uint8_t)min_u32(params->rnr_retry_count, RETRY_MAX),
		.flow_control = params->flow_control,
		.srq = params->srq,
	};
	return put_data(message, id, &params->data);
}

void id_read_params(const struct adv_cm_id *id, struct adv_cm_params *params,
		    const struct cm_message *message)
{
	const struct cm_terms *terms = &message->terms;

	*params = (struct adv_cm_params){ .qpn = terms->qpn,
					  .responder_resources = terms->initiator_depth,
					  .initiator_depth = terms->responder_resources,
					  .retry_count = terms->retry_count,
					  .rnr_retry_count = terms->rnr_retry_count,
					  .flow_control = terms->flow_control,
					  .srq = terms->srq,
					  .data.length = data_limit(id, message->type) };
	memcpy(params->data.bytes, message->private_data + header_size(id, message->type),
	       params->data.length);
}

static int act(struct adv_cm_id *id, enum cm_input input, const struct cm_message *content)
{
	if (id->connection && cm_act(id->connection, input, content, clock_now()))
		return 0;
	return fail(EINVAL, "the id's connection is not in a state for that");
}

static int transport_of(enum ibv_qp_type qp_type)
{
	switch (qp_type) {
	case IBV_QPT_RC:
	case IBV_QPT_UD: /* a look-up names none */
		return CM_TRANSPORT_RC;
	case IBV_QPT_UC:
		return CM_TRANSPORT_UC;
	case IBV_QPT_XRC_SEND:
		return CM_TRANSPORT_XRC;
	default:
		return fail(EINVAL, "a QP of type %d cannot ask for a connection", qp_type);
	}
}

static int dial(const struct adv_cm_id *id, struct cm_peer **peer)
{
	const struct host_addresses addresses = { id->path.source, id->path.destination,
						  address_scope(&id->destination) };

	return id->distant ? wire_dial(&addresses, peer)
			   : local_conn_dial(id_wanted_service(id), &id->path.destination, peer);
}

/*
 * A request here overtakes a listen that it would follow on any network, and programs such as
 * perftest count on that order. So a missing listener gets a moment to appear.
 */
static void redial(struct timer *timer)
{
	struct adv_cm_id *id = container_of(timer, struct adv_cm_id, redial);
	int64_t now = clock_now(), waited = now - id->first_dialled;
	struct cm_peer *peer = NULL;

	if (dial(id, &peer) == 0 || waited >= id->connection->grace)
		cm_direct(id->connection, peer, now);
	else
		timer_start(&manager->timers, timer, now + waited / 4 + FIRST_REDIAL, redial);
}

static int send_request(struct adv_cm_id *id, const struct cm_message *request)
{
	struct cm_peer *peer = NULL;
	int ret = manager_start_thread();

	if (ret == 0)
		ret = dial(id, &peer);
	if (ret && (ret != -ECONNREFUSED || id->distant))
		return ret;
	id->connection = cm_open(&manager->exchange, peer, id);
	if (!id->connection)
		return fail(ENOMEM, "no memory for a connection");
	id->state = ID_CONNECTING;
	id->first_dialled = clock_now();
	if (id->port_space != SPACE_SERVICE)
		id->connection->grace = cm_duration(manager->exchange.timeout) / 16;
	if (!peer)
		timer_start(&manager->timers, &id->redial, clock_after(FIRST_REDIAL), redial);
	return act(id, id_is_datagram(id) ? CM_DO_LOOK_UP : CM_DO_CONNECT, request);
}

EXPORT int adv_cm_connect(struct adv_cm_id *id, const struct adv_cm_params *params)
{
	int transport = transport_of(id->qp_type);

	if (transport < 0)
		return transport;
	if (id->state != ID_ROUTE_RESOLVED)
		return fail(EINVAL, "connecting needs a newly resolved route");

	struct cm_message request = {
		.type = id_is_datagram(id) ? CM_SIDR_REQ : CM_REQ,
		.service_id = id_wanted_service(id),
		.transport = (uint8_t)transport,
		.path = id->path,
	};
	int ret = put_params(&request, id, params);

	if (header_size(id, request.type))
		ip_header_write(request.private_data, &id->source, &id->destination);
	if (ret == 0 &&
	    (faults_end_step(id, FAULT_UNREACHABLE) || faults_end_step(id, FAULT_REJECTED))) {
		id->state = ID_CONNECTING;
		return 0;
	}
	return ret ? ret : send_request(id, &request);
}

EXPORT int adv_cm_accept(struct adv_cm_id *id, const struct adv_cm_params *params, uint64_t cookie)
{
	struct cm_message reply = { .type = id_is_datagram(id) ? CM_SIDR_REP : CM_REP };
	int ret = put_params(&reply, id, params);

	/* librdmacm ruins the QP when accepting fails, so the peer should not wait. */
	if (ret && id->connection)
		cm_act(id->connection, CM_DO_REJECT, NULL, clock_now());
	if (ret == 0)
		ret = act(id, CM_DO_ACCEPT, &reply);
	if (ret == 0)
		id->cookie = cookie;
	return ret;
}

int id_confirm(struct adv_cm_id *id, const struct adv_cm_data *data)
{
	struct cm_message ready = { .type = CM_RTU };
	int ret = data ? put_data(&ready, id, data) : 0;

	return ret ? ret : act(id, CM_DO_CONFIRM, &ready);
}

EXPORT int adv_cm_establish(struct adv_cm_id *id)
{
	return id_confirm(id, NULL);
}

EXPORT int adv_cm_reject(struct adv_cm_id *id, uint8_t reason, const struct adv_cm_data *data)
{
	struct cm_message refusal = { .type = CM_SIDR_REP };

	if (reason && reason != CM_REJ_CONSUMER && reason != CM_REJ_VENDOR_OPTION)
		return fail(EINVAL, "a program cannot reject with reason %u", reason);
	if (!id_is_datagram(id))
		refusal = (struct cm_message){ .type = CM_REJ, .reason = reason };

	int ret = put_data(&refusal, id, data);

	return ret ? ret : act(id, CM_DO_REJECT, &refusal);
}

EXPORT int adv_cm_notify(struct adv_cm_id *id, enum ibv_event_type event)
{
	if (event != IBV_EVENT_COMM_EST)
		return fail(EINVAL, "only IBV_EVENT_COMM_EST concerns the connection manager");
	if (id->connection && id->connection->state == CM_ESTABLISHED)
		return fail(EISCONN, "the connection is established already");
	return act(id, CM_DO_NOTIFY, NULL);
}

/* As in the kernel, it is no error if there is nothing to disconnect any more, or yet. */
EXPORT int adv_cm_disconnect(struct adv_cm_id *id)
{
	if (id->connection)
		cm_act(id->connection, CM_DO_DISCONNECT, NULL, clock_now());
	else if (id->state != ID_LISTENING)
		return fail(EINVAL, "the id has never connected");
	return 0;
}

void connect_report(void *owner, enum cm_report report, const struct cm_message *cause)
{
	static const struct {
		enum adv_cm_event_type type;
		int status;
	} events[] = {
		[CM_REPORT_REPLY] = { ADV_CM_CONNECT_RESPONSE, 0 },
		[CM_REPORT_ESTABLISHED] = { ADV_CM_ESTABLISHED, 0 },
		[CM_REPORT_REJECTED] = { ADV_CM_REJECTED, 0 },
		[CM_REPORT_UNREACHABLE] = { ADV_CM_UNREACHABLE, -ETIMEDOUT },
		[CM_REPORT_DISCONNECTED] = { ADV_CM_DISCONNECTED, 0 },
		[CM_REPORT_DISCONNECTED_UNANSWERED] = { ADV_CM_DISCONNECTED, -ETIMEDOUT },
		[CM_REPORT_TIMEWAIT_EXIT] = { ADV_CM_TIMEWAIT_EXIT, 0 },
		[CM_REPORT_LOOKED_UP] = { ADV_CM_ESTABLISHED, 0 },
	};
	struct adv_cm_id *id = owner;
	struct event *event =
		id->cookie ? event_add(id, events[report].type, events[report].status) : NULL;

	explain_report(id, report, cause);
	if (event && report == CM_REPORT_UNREACHABLE && id->connection->network_error)
		event->content.status = -id->connection->network_error;
	/* An RTU's private data does not reach librdmacm. */
	if (!event || (report != CM_REPORT_REPLY && report != CM_REPORT_REJECTED &&
		       report != CM_REPORT_LOOKED_UP &&
		       (cause->type != CM_RTU || id->port_space != SPACE_SERVICE)))
		return;

	struct adv_cm_event *content = &event->content;

	id_read_params(id, &content->params, cause);
	content->status = cause->reason;
	if (report == CM_REPORT_REJECTED) {
		content->params.data.length =
			data_limit(id, CM_REJ); /* also if the peer just died */
	} else if (report == CM_REPORT_LOOKED_UP && cause->reason != CM_SIDR_FOUND) {
		content->type = ADV_CM_UNREACHABLE;
	} else if (report == CM_REPORT_LOOKED_UP) {
		content->address = id_address_vector(id, &id->path);
		content->qkey = cause->terms.qkey;
	}
}

void connect_disown(struct cm_connection *connection)
{
	struct adv_cm_id *id = connection->owner;

	id->connection = NULL;
	cm_release(connection, clock_now());
}
