#include "diagnose/log.h"
#include "link/common/capture.h"
#include "link/roce/net/relay.h"
#include "link/roce/state.h"

static uint32_t packet_at(const struct delivery *delivery, uint32_t at)
{
	return min_u32(delivery->packet_size, delivery->size - at);
}

/*
 * A packet that is too short to have an address, or is for a group, belongs to whoever has read it.
 */
static struct qpn_block owner_at(const struct roce_link *link, const struct delivery *delivery,
				 uint32_t at)
{
	if (packet_at(delivery, at) < BTH_SIZE + ICRC_SIZE)
		return link->block;

	const uint32_t addressee = packet_peek_addressee(delivery->bytes + at);

	return addressee == MULTICAST_QPN ? link->block : names_block_of(addressee);
}

static void note_no_owner(struct roce_link *link, const struct delivery *run, uint32_t packets)
{
	link->core.counters.dropped_misaddressed += packets;
	log_trace("a packet from %s is dropped: no process here takes it for QP %#x",
		  gid_text(&run->ip.source).text, packet_peek_addressee(run->bytes));
}

/* Passes on the packets from `at` that have one owner, and returns their size. */
COLD static uint32_t relay_run(struct roce_link *link, const struct delivery *delivery, uint32_t at,
			       struct qpn_block owner)
{
	struct roce_counters *counters = &link->core.counters;
	struct delivery run = { delivery->ip, 0, delivery->packet_size, delivery->bytes + at };
	uint32_t packets = 0;

	for (; at + run.size < delivery->size &&
	       owner_at(link, delivery, at + run.size).first == owner.first;
	     packets++)
		run.size += packet_at(delivery, at + run.size);
	if (relay_send(link->relay.fd, link->settings->fabric, owner, &run))
		counters->packets_forwarded += packets;
	else
		note_no_owner(link, &run, packets);
	return run.size;
}

static void take_packet(struct roce_link *link, struct ip_info *ip, const uint8_t *bytes,
			uint32_t size)
{
	if (instruments_are_on()) {
		if (port_is_down(link->host.device))
			return;
		if (instrument_is_on(INSTRUMENT_CAPTURE))
			capture_arrival(*ip, bytes, size);
	}

	const char *flaw = core_receive(&link->core, ip, bytes, size);

	if (unlikely(flaw))
		log_error("a packet of %u bytes from %s is dropped: %s", size,
			  gid_text(&ip->source).text, flaw);
}

static void take_delivery(struct roce_link *link, const struct delivery *delivery, bool may_relay)
{
	struct ip_info ip = delivery->ip;
	uint32_t at = 0;

	do {
		const struct qpn_block owner = owner_at(link, delivery, at);

		if (unlikely(owner.first != link->block.first) && may_relay) {
			at += relay_run(link, delivery, at, owner);
			continue;
		}
		take_packet(link, &ip, delivery->bytes + at, packet_at(delivery, at));
		ip.ipv4_id++; /* the likeliest */
		at += packet_at(delivery, at);
	} while (at < delivery->size);
}

void roce_take(struct roce_link *link, uint32_t count, bool may_relay)
{
	for (uint32_t i = 0; i < count; i++)
		take_delivery(link, &link->udp_rx.deliveries[i], may_relay);
}
