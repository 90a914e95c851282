#include "ipoib/core/ip.h"
#include "ipoib/interface.h"

#include <errno.h>
#include <unistd.h>

enum { READ_BATCH = 16, ROOM_TO_RESUME = 9 };

/* Where a frame goes: on the channel, else to the neighbour's UD QP, else to the group. */
struct way {
	struct channel *channel;
	struct neighbour *neighbour;
	struct ip_address group;
	uint32_t mtu;
};

static bool has_room(const struct interface *interface, const struct way *way, uint32_t spare)
{
	const struct sender *sender = &interface->datagram_sender;

	return way->channel ? channel_has_room(way->channel, spare)
			    : sender->used + spare <= sender->slots;
}

static void send_frame(struct interface *interface, const struct way *way, struct packet *packet)
{
	if (!has_room(interface, way, 1)) {
		interface->counters.dropped_no_room++;
		packet_free(packet);
	} else if (way->channel) {
		channel_send(way->channel, packet);
	} else if (way->neighbour) {
		datagram_send(interface, way->neighbour, packet);
	} else {
		datagram_send_to_group(interface, &way->group, packet);
	}
}

static void send_fragments(struct interface *interface, const struct way *way, const uint8_t *whole)
{
	struct pool *pool =
		FRAME_HEADER + way->mtu <= SMALL_FRAME ? &interface->small : &interface->large;
	uint32_t offset = 0;

	interface->counters.fragmented++;
	for (struct packet *piece; (piece = packet_take(pool));) {
		const size_t length =
			ip_fragment(whole, way->mtu, &offset, piece->bytes + FRAME_HEADER);

		if (length == 0) {
			packet_free(piece);
			return;
		}
		frame_encode(piece->bytes, FRAME_IPV4);
		piece->length = (uint32_t)(FRAME_HEADER + length);
		send_frame(interface, way, piece);
	}
	interface->counters.dropped_no_room++;
}

static void refuse_too_big(struct interface *interface, const struct way *way, const uint8_t *whole)
{
	uint8_t error[TOO_BIG_MAX];
	const bool is_broadcast = !way->neighbour && ip_equals(&way->group, &ip_broadcast);
	const size_t length = is_broadcast ? 0 : ip_too_big(whole, way->mtu, error);

	interface->counters.too_big++;
	if (length > 0 && write(interface->host.tun, error, length) < 0)
		interface->counters.receive_errors++;
}

static void attach_channel(struct interface *interface, struct neighbour *neighbour)
{
	if (neighbour->channel || !interface->settings.is_connected ||
	    !neighbour->link.takes_connections || interface->is_stopping)
		return;
	neighbour->channel = channel_to(interface, &neighbour->link);
	if (neighbour->channel)
		neighbour->channel->neighbours++;
}

/* False if the packet must wait at way->neighbour. */
static bool find_way(struct interface *interface, const struct ip_summary *ip, struct way *way)
{
	const struct ip_address *hop = ip_is_multicast(&ip->destination)
					       ? &ip->destination
					       : host_next_hop(&interface->host, &ip->destination);

	*way = (struct way){ .group = *hop, .mtu = interface->datagram_mtu };
	if (ip_is_multicast(hop) || ip_equals(hop, &ip_broadcast))
		return true;
	way->neighbour = neighbour_for(interface, hop);
	if (!way->neighbour->is_resolved)
		return false;
	attach_channel(interface, way->neighbour);

	struct channel *channel = way->neighbour->channel;

	if (channel && channel->state == CHANNEL_UP) {
		way->channel = channel;
		way->mtu = channel->mtu;
	}
	return !channel || channel->state != CHANNEL_DIALLING || ip->length <= way->mtu;
}

/* Takes the packet, unless it returns false: then there are not `spare` free slots on its way. */
static bool route(struct interface *interface, struct packet *packet, uint32_t spare)
{
	const uint8_t *whole = packet->bytes + FRAME_HEADER;
	struct ip_summary ip;
	struct way way;

	if (!ip_summarise(whole, packet->length - FRAME_HEADER, &ip)) {
		interface->counters.malformed++;
		packet_free(packet);
		return true;
	}
	if (!find_way(interface, &ip, &way)) {
		neighbour_hold(way.neighbour, packet);
		return true;
	}
	if (!has_room(interface, &way, spare) && !(way.channel && channel_is_stuck(way.channel)))
		return false;
	if (ip.is_about_groups && !way.neighbour)
		datagram_follow_host(interface);
	if (ip.length <= way.mtu) {
		frame_encode(packet->bytes, ip.type);
		packet->length = FRAME_HEADER + ip.length;
		send_frame(interface, &way, packet);
		return true;
	}
	if (ip.may_fragment)
		send_fragments(interface, &way, whole);
	else
		refuse_too_big(interface, &way, whole);
	packet_free(packet);
	return true;
}

void output_resend(struct interface *interface, struct packet *packet)
{
	route(interface, packet, 0);
}

/* NULL if the host has no packet to send. */
static struct packet *read_packet(struct interface *interface)
{
	struct packet *large = packet_take(&interface->large);
	const ssize_t got = read(interface->host.tun, large->bytes + FRAME_HEADER,
				 large->pool->size - FRAME_HEADER);

	if (got < 0 && errno != EAGAIN)
		interface_fail(interface, ENODEV, "the interface has been deleted");
	large->length = FRAME_HEADER + (uint32_t)got;
	if (got > SMALL_FRAME - FRAME_HEADER)
		return large;
	packet_free(large);
	if (got < 0)
		return NULL;

	struct packet *small = packet_take(&interface->small);

	small->length = large->length;
	memcpy(small->bytes, large->bytes, large->length);
	return small;
}

static bool has_buffers(const struct interface *interface, uint32_t count)
{
	return interface->small.free_count >= count && interface->large.free_count >= count;
}

static bool resume(struct interface *interface)
{
	if (interface->blocked && route(interface, interface->blocked, ROOM_TO_RESUME))
		interface->blocked = NULL;
	if (interface->blocked || !has_buffers(interface, ROOM_TO_RESUME))
		return false;
	interface->is_paused = false;
	interface->counters.resumes++;
	return true;
}

/* Reading no more leaves the packets in the host's own queue, where TCP feels them. */
bool output_read_host(struct interface *interface)
{
	int count = 0;

	if (interface->is_paused && !resume(interface))
		return false;
	for (struct packet *packet; count < READ_BATCH; count++) {
		if (interface->blocked || !has_buffers(interface, 1)) {
			interface->is_paused = true;
			interface->counters.pauses++;
			return true;
		}
		packet = read_packet(interface);
		if (!packet)
			break;
		if (!route(interface, packet, 1))
			interface->blocked = packet;
	}
	return count > 0;
}

static void flush(struct interface *interface, struct sender *sender)
{
	sender_flush(sender);
	if (sender->refused > 0)
		interface->counters.send_errors += sender->refused;
	sender->refused = 0;
}

void output_flush(struct interface *interface)
{
	flush(interface, &interface->datagram_sender);
	list_for_each(struct channel, channel, &interface->unflushed, unflushed.node) {
		list_unmark(&interface->unflushed, &channel->unflushed);
		flush(interface, &channel->sender);
	}
}
