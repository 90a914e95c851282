#include "ipoib/channel.h"

#include "ipoib/interface.h"
#include "util/number.h"

#include <adverb/cm.h>
#include <stdlib.h>

enum {
	BYTES_IN_FLIGHT = 2 * MIB, /* a quarter of the large buffers */
	LOOKS_UNTIL_STUCK = 2,
	LOOKS_UNTIL_RESET = 60,
};

#define LOOK_INTERVAL (50 * MILLISECOND)

static bool is_open(const struct channel *channel)
{
	return channel->state < CHANNEL_LINGERING;
}

static void sweep(struct timer *timer)
{
	struct interface *interface = container_of(timer, struct interface, sweep);

	list_for_each(struct channel, channel, &interface->channels, node) {
		const bool is_idle =
			channel->state == CHANNEL_UP && !channel->has_sent &&
			!interface->has_received[channel->sender.qp->qp_num % RECEIVER_MARKS];

		channel->has_sent = false;
		if (!is_idle)
			continue;
		++*(channel->is_dialled ? &interface->counters.idle_closes_dialled
					: &interface->counters.idle_closes_accepted);
		channel_close(channel);
	}
	memset(interface->has_received, 0, sizeof(interface->has_received));
	if (!list_empty(&interface->channels))
		timer_start(&interface->timers, timer, clock_after(interface->settings.idle),
			    sweep);
}

static void destroy(struct channel *channel)
{
	struct interface *interface = channel->interface;

	if (channel->sender.qp)
		interface->verbs->destroy_qp(channel->sender.qp);
	sender_abandon(&channel->sender);
	interface->own_receives -= channel->receives.count;
	pool_close(&channel->receives);
	free(channel);
}

static bool make_own_receives(struct channel *channel)
{
	struct interface *interface = channel->interface;
	const uint32_t count = (uint32_t)interface->settings.receives;

	if (pool_open(&channel->receives, interface->pd, count, FRAME_HEADER + interface->mtu))
		return false;
	interface->own_receives += count;
	channel->receives.qp = channel->sender.qp;
	return interface->verbs->resize_cq(
		       interface->cq, (int)(interface->cq_entries + interface->own_receives)) == 0;
}

struct channel *channel_new(struct interface *interface, const struct link_address *peer,
			    bool is_dialled)
{
	struct channel *channel = calloc(1, sizeof(*channel));
	const uint32_t slots = is_dialled ? (uint32_t)interface->settings.slots : 1;
	struct ibv_qp_init_attr init = {
		.qp_context = channel,
		.send_cq = interface->cq,
		.recv_cq = interface->cq,
		.srq = interface->shared.srq,
		.cap = { slots, interface->shared.srq ? 0 : (uint32_t)interface->settings.receives,
			 1, 1, 0 },
		.qp_type = IBV_QPT_RC,
	};

	if (!channel)
		return NULL;
	*channel = (struct channel){ interface,
				     .state = is_dialled ? CHANNEL_DIALLING : CHANNEL_ACCEPTING,
				     .is_dialled = is_dialled, .peer = *peer, .has_sent = true };
	channel->sender = (struct sender){ interface->verbs->create_qp(interface->pd, &init),
					   channel, .slots = slots };
	if (!channel->sender.qp || (!interface->shared.srq && !make_own_receives(channel))) {
		destroy(channel);
		return NULL;
	}
	list_append(&interface->channels, &channel->node);
	interface->accepted_count += !is_dialled;
	if (!interface->sweep.running)
		timer_start(&interface->timers, &interface->sweep,
			    clock_after(interface->settings.idle), sweep);
	return channel;
}

struct channel *channel_find(struct interface *interface, const struct link_address *peer,
			     bool is_dialled)
{
	list_for_each(struct channel, channel, &interface->channels, node)
		if (is_open(channel) && channel->is_dialled == is_dialled &&
		    link_address_compare(&channel->peer, peer) == 0)
			return channel;
	return NULL;
}

void channel_release_id(struct channel *channel)
{
	if (channel->id)
		adv_service_release(channel->interface->manager.fd, channel->id);
	channel->id = 0;
}

bool channel_has_room(const struct channel *channel, uint32_t spare)
{
	return channel->sender.used + spare <= channel->sender.slots &&
	       channel->sender.bytes + (uint64_t)spare * UINT16_MAX <= BYTES_IN_FLIGHT;
}

bool channel_is_stuck(const struct channel *channel)
{
	return channel->idle_looks >= LOOKS_UNTIL_STUCK;
}

/* Shared memory waits for a stopped peer for ever, and its packets are from a common pool. */
static void look_at_sends(struct timer *timer)
{
	struct channel *channel = container_of(timer, struct channel, timer);
	const bool has_moved = channel->sender.completed != channel->completed_at_look ||
			       channel->sender.used == 0;

	channel->completed_at_look = channel->sender.completed;
	channel->idle_looks = has_moved ? 0 : channel->idle_looks + 1;
	if (channel->idle_looks == LOOKS_UNTIL_RESET)
		channel_reset(channel);
	else if (channel->sender.used > 0)
		timer_start(&channel->interface->timers, timer, clock_after(LOOK_INTERVAL),
			    look_at_sends);
	else if (channel->state == CHANNEL_LINGERING)
		channel_abort(channel);
}

void channel_send(struct channel *channel, struct packet *packet)
{
	struct interface *interface = channel->interface;
	struct ipoib_counters *counters = &interface->counters;
	const bool is_copied = packet->pool == &interface->small;

	++*(is_copied ? &counters->sent_copied : &counters->sent_in_place);
	*(is_copied ? &counters->sent_copied_bytes : &counters->sent_in_place_bytes) +=
		packet->length;
	channel->has_sent = true;
	sender_add(&channel->sender, packet);
	list_mark(&interface->unflushed, &channel->unflushed);
	if (!channel->timer.running)
		timer_start(&interface->timers, &channel->timer, clock_after(LOOK_INTERVAL),
			    look_at_sends);
}

static void withdraw(struct channel *channel)
{
	struct interface *interface = channel->interface;

	sender_flush(&channel->sender);
	list_unmark(&interface->unflushed, &channel->unflushed);
	interface->counters.closes += channel->state == CHANNEL_UP;
	interface->accepted_count -= !channel->is_dialled;
	channel->state = CHANNEL_LINGERING;
	if (channel->neighbours > 0)
		neighbours_tell(interface, channel, CHANNEL_IS_GONE);
}

void channel_abort(struct channel *channel)
{
	struct interface *interface = channel->interface;

	if (channel->state == CHANNEL_DRAINING) {
		interface->counters.close_races++;
		return;
	}
	if (is_open(channel))
		withdraw(channel);
	channel->state = CHANNEL_DRAINING;
	timer_stop(&interface->timers, &channel->timer);
	channel_release_id(channel);
	interface->verbs->modify_qp(channel->sender.qp,
				    &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR }, IBV_QP_STATE);
	list_remove(&interface->channels, &channel->node);
	list_append(&interface->draining, &channel->node);
}

void channel_close(struct channel *channel)
{
	if (!is_open(channel)) {
		channel->interface->counters.close_races++;
		return;
	}
	withdraw(channel);
	if (channel->sender.used == 0)
		channel_abort(channel);
}

void channel_reset(struct channel *channel)
{
	if (channel->state == CHANNEL_DRAINING)
		return;
	channel->interface->counters.resets++;
	channel_abort(channel);
}

/* The device has flushed a QP by the time that it is in the error state. */
void channels_reap(struct interface *interface)
{
	list_for_each(struct channel, channel, &interface->draining, node) {
		/* A channel that failed in this very poll may still have completions in the CQ. */
		if (!channel->was_seen_draining) {
			channel->was_seen_draining = true;
			continue;
		}
		list_remove(&interface->draining, &channel->node);
		destroy(channel);
	}
}

void channels_stop(struct interface *interface)
{
	for (size_t i = 0; i < ARRAY_SIZE(interface->listeners); i++)
		if (interface->listeners[i])
			adv_service_release(interface->manager.fd, interface->listeners[i]);
	list_for_each(struct channel, channel, &interface->channels, node)
		if (!channel->is_dialled)
			channel_close(channel);
	list_for_each(struct channel, channel, &interface->channels, node)
		if (is_open(channel))
			channel_close(channel);
}

void channels_free(struct interface *interface)
{
	list_for_each(struct channel, channel, &interface->channels, node)
		channel_abort(channel);
	list_for_each(struct channel, channel, &interface->draining, node)
		destroy(channel);
	if (interface->manager.fd < 0)
		return;
	reactor_forget(&interface->reactor, &interface->manager);
	adv_service_close(interface->manager.fd);
}
