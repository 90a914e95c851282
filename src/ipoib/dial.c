/* Setting up connections, from both ends. */
#include "ipoib/interface.h"
#include "util/error.h"
#include "util/number.h"

#include <adverb/cm.h>

/* A service ID is one of these plus the UD QP's number. */
#define STANDARD_SERVICE UINT64_C(0x0100000000000000)
#define LEGACY_SERVICE UINT64_C(0x1000000000000000)

#define REDIAL_PAUSE (10 * MILLISECOND)
#define SET_UP_PATIENCE (3 * SECOND)
#define BAR (5 * SECOND)

enum { LEGACY_ATTEMPTS = 2, ATTEMPTS = 3, CROSSINGS_MAX = 100, LISTENER_COOKIE = 1 };

struct our_terms {
	uint8_t bytes[TERMS_SIZE];
};

static struct our_terms terms_of(const struct interface *interface)
{
	struct our_terms ours;

	terms_encode(ours.bytes,
		     &(struct terms){ interface->address.qpn, FRAME_HEADER + interface->mtu });
	return ours;
}

static struct adv_service_offer offer_of(const struct channel *channel,
					 const struct our_terms *terms)
{
	return (struct adv_service_offer){ .qpn = channel->sender.qp->qp_num,
					   .retry_count = 1,
					   .rnr_retry_count =
						   channel->is_dialled ? 1 : RNR_RETRY_FOR_EVER,
					   .srq = channel->sender.qp->srq != NULL,
					   .data = terms->bytes,
					   .length = TERMS_SIZE };
}

static bool connect_qp(struct channel *channel)
{
	struct interface *interface = channel->interface;

	for (enum ibv_qp_state state = IBV_QPS_INIT; state <= IBV_QPS_RTS; state++) {
		struct ibv_qp_attr attr = { .qp_state = state };
		const int mask =
			adv_service_qp_attributes(interface->manager.fd, channel->id, &attr);

		attr.qp_access_flags = 0;
		if (mask < 0 || interface->verbs->modify_qp(channel->sender.qp, &attr, mask))
			return false;
		if (state == IBV_QPS_INIT && channel->receives.qp)
			input_repost(interface, &channel->receives);
	}
	return true;
}

static void reject(struct interface *interface, uint32_t id)
{
	const struct our_terms terms = terms_of(interface);

	interface->counters.rejects++;
	adv_service_reject(interface->manager.fd, id, terms.bytes, TERMS_SIZE);
}

static void time_is_up(struct timer *timer)
{
	channel_abort(container_of(timer, struct channel, timer));
}

static void give_up(struct channel *channel)
{
	struct interface *interface = channel->interface;

	channel_release_id(channel);
	interface->counters.dial_failures++;
	channel->state = CHANNEL_BARRED;
	timer_start(&interface->timers, &channel->timer, clock_after(BAR), time_is_up);
	neighbours_tell(interface, channel, CHANNEL_HAS_FAILED);
}

static void peer_is_silent(struct timer *timer)
{
	give_up(container_of(timer, struct channel, timer));
}

static void dial(struct timer *timer)
{
	struct channel *channel = container_of(timer, struct channel, timer);
	struct interface *interface = channel->interface;
	const struct our_terms terms = terms_of(interface);
	const struct adv_service_offer offer = offer_of(channel, &terms);
	const uint64_t base =
		channel->attempts < LEGACY_ATTEMPTS ? LEGACY_SERVICE : STANDARD_SERVICE;

	interface->counters.dials++;
	if (adv_service_connect(interface->manager.fd, base + channel->peer.qpn,
				&interface->address.gid, &channel->peer.gid, &offer,
				(uintptr_t)channel, &channel->id))
		give_up(channel);
	else
		timer_start(&interface->timers, timer, clock_after(SET_UP_PATIENCE),
			    peer_is_silent);
}

struct channel *channel_to(struct interface *interface, const struct link_address *peer)
{
	struct channel *channel = channel_find(interface, peer, true);

	if (!channel && (channel = channel_new(interface, peer, true)))
		timer_start(&interface->timers, &channel->timer, clock_now(), dial);
	return channel;
}

/*
 * A peer that refuses us may be dialling us too. Its call wins, but we still need a channel to send
 * on.
 */
static void take_refusal(struct channel *channel, const struct adv_service_event *event)
{
	const bool has_crossed =
		event->type == ADV_SERVICE_REJECTED && event->status == ADV_SERVICE_REFUSED &&
		link_address_compare(&channel->interface->address, &channel->peer) < 0;

	channel_release_id(channel);
	if (has_crossed ? ++channel->crossings == CROSSINGS_MAX : ++channel->attempts == ATTEMPTS)
		give_up(channel);
	else
		timer_start(&channel->interface->timers, &channel->timer, clock_after(REDIAL_PAUSE),
			    dial);
}

static void come_up(struct channel *channel)
{
	struct interface *interface = channel->interface;

	timer_stop(&interface->timers, &channel->timer);
	channel->state = CHANNEL_UP;
	++*(channel->is_dialled ? &interface->counters.connects : &interface->counters.accepts);
	if (channel->is_dialled)
		neighbours_tell(interface, channel, CHANNEL_IS_UP);
}

static void take_reply(struct channel *channel, const struct adv_service_event *event)
{
	struct interface *interface = channel->interface;
	const struct our_terms ours = terms_of(interface);
	struct terms theirs;
	const bool is_sound = terms_decode(event->data, event->length, &theirs) &&
			      theirs.qpn == channel->peer.qpn;

	interface->counters.malformed += !is_sound;
	if (!is_sound || !connect_qp(channel) ||
	    adv_service_confirm(interface->manager.fd, channel->id, ours.bytes, TERMS_SIZE)) {
		reject(interface, channel->id);
		give_up(channel);
		return;
	}
	channel->mtu = min_u32(interface->mtu, theirs.receive_mtu - FRAME_HEADER);
	come_up(channel);
}

/* NULL if the request is to be rejected. */
static struct channel *admit(struct interface *interface, const struct adv_service_event *event)
{
	struct terms terms;

	if (!terms_decode(event->data, event->length, &terms)) {
		interface->counters.malformed++;
		return NULL;
	}

	const struct link_address peer = { true, terms.qpn, event->peer_gid };
	const struct channel *ours = channel_find(interface, &peer, true);
	struct channel *earlier = channel_find(interface, &peer, false);

	if (ours && ours->state == CHANNEL_DIALLING) {
		interface->counters.crossings++;
		if (link_address_compare(&interface->address, &peer) > 0)
			return NULL;
	}
	if (earlier)
		channel_abort(earlier);
	if (interface->is_stopping || interface->accepted_count >= interface->settings.neighbours)
		return NULL;
	return channel_new(interface, &peer, false);
}

static void take_request(struct interface *interface, const struct adv_service_event *event)
{
	const struct our_terms terms = terms_of(interface);
	struct channel *channel = admit(interface, event);

	if (!channel) {
		reject(interface, event->id);
		adv_service_release(interface->manager.fd, event->id);
		return;
	}

	const struct adv_service_offer offer = offer_of(channel, &terms);

	channel->id = event->id;
	timer_start(&interface->timers, &channel->timer, clock_after(SET_UP_PATIENCE), time_is_up);
	if (!connect_qp(channel) ||
	    adv_service_accept(interface->manager.fd, event->id, &offer, (uintptr_t)channel)) {
		reject(interface, event->id);
		channel_abort(channel);
	}
}

/* Releasing an id takes its events away, so a cookie is always that of a live channel. */
static void take_event(struct watch *watch)
{
	struct interface *interface = container_of(watch, struct interface, manager);
	struct adv_service_event event;

	if (adv_service_next_event(watch->fd, &event))
		return;
	if (event.cookie == LISTENER_COOKIE) {
		if (event.type == ADV_SERVICE_REQUEST)
			take_request(interface, &event);
		else if (event.id != interface->listeners[0] && event.id != interface->listeners[1])
			adv_service_release(watch->fd, event.id);
		return;
	}

	struct channel *channel = pointer_from(event.cookie);

	if (channel->state == CHANNEL_DIALLING && event.type == ADV_SERVICE_REPLY)
		take_reply(channel, &event);
	else if (channel->state == CHANNEL_DIALLING)
		take_refusal(channel, &event);
	else if (channel->state == CHANNEL_ACCEPTING && event.type == ADV_SERVICE_ESTABLISHED)
		come_up(channel);
	else if (event.type != ADV_SERVICE_ESTABLISHED)
		channel_abort(channel);
}

int channels_listen(struct interface *interface)
{
	const uint64_t bases[] = { STANDARD_SERVICE, LEGACY_SERVICE };

	if (!interface->settings.is_connected)
		return 0;
	interface->manager.fd = adv_service_open();
	if (interface->manager.fd < 0)
		return port_fail("open the connection manager");
	for (size_t i = 0; i < ARRAY_SIZE(bases); i++)
		if (adv_service_listen(interface->manager.fd, bases[i] + interface->address.qpn,
				       &interface->address.gid, LISTENER_COOKIE,
				       &interface->listeners[i]))
			return port_fail("listen for connections");
	if (reactor_watch(&interface->reactor, &interface->manager, EPOLLIN, take_event))
		return fail(errno, "cannot watch the connection manager: %m");
	return 0;
}
