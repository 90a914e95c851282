#include "link/roce/management.h"

#include "diagnose/settings.h"
#include "link/common/capture.h"
#include "link/roce/core/icrc.h"
#include "link/roce/net/port.h"
#include "link/roce/net/udp_rx.h"
#include "link/roce/net/udp_tx.h"
#include "util/error.h"

#include <stdlib.h>

/* QP1 serves every device, so only faults that name no device concern it. */
enum { MANAGEMENT_DEVICE = DEVICES_MAX };

struct management {
	management_handler *handler;
	management_bounce *bounce;
	void *user;
	struct link_settings settings;
	struct port port;
	struct udp_tx udp_tx;
	uint32_t psn;
	bool sending;
	int refusal; /* this host's, of the datagram that is being sent */
	struct icrc_senders senders;
	struct batch batch;
	struct udp_rx udp_rx;
};

void management_capture(const struct mad_datagram *datagram)
{
	if (instrument_is_on(INSTRUMENT_CAPTURE))
		capture_arrival(datagram->ip, datagram->bytes, MAD_DATAGRAM_SIZE);
}

static void take_packet(struct management *management, struct ip_info ip, const uint8_t *bytes,
			uint32_t size)
{
	struct mad_datagram datagram = { .ip = ip };
	struct packet packet;

	if (size == MAD_DATAGRAM_SIZE && packet_decode(bytes, size, &packet) == PACKET_GOOD &&
	    packet.service == SERVICE_UD && packet.qpn == MANAGEMENT_QPN &&
	    packet.key == MANAGEMENT_QKEY && packet.length == MAD_SIZE &&
	    icrc_accept(&management->senders, &ip, bytes, size)) {
		memcpy(datagram.bytes, bytes, MAD_DATAGRAM_SIZE);
		management->handler(management->user, &datagram);
	} else if (instrument_is_on(INSTRUMENT_CAPTURE)) {
		capture_arrival(datagram.ip, bytes, size);
	}
}

static void take_packets(struct watch *watch)
{
	struct management *management = container_of(watch, struct management, port.packets);
	uint32_t count = udp_rx_read(&management->udp_rx, watch->fd, management->settings.udp_port);

	for (uint32_t i = 0; i < count; i++) {
		const struct delivery *delivery = &management->udp_rx.deliveries[i];

		for (uint32_t at = 0; at < delivery->size; at += delivery->packet_size)
			take_packet(management, delivery->ip, delivery->bytes + at,
				    min_u32(delivery->packet_size, delivery->size - at));
	}
}

static void bounced(struct udp_tx *udp_tx, const struct bounce *bounce)
{
	struct management *management = container_of(udp_tx, struct management, udp_tx);

	if (management->sending)
		management->refusal = bounce->error;
	else if (management->bounce)
		management->bounce(management->user, &bounce->destination, bounce->error);
}

static void send_batch(struct batch *batch)
{
	udp_tx_send(&container_of(batch, struct management, batch)->udp_tx, batch);
}

int management_open_sender(const struct link_settings *settings, struct reactor *reactor,
			   struct management **out)
{
	struct management *management = calloc(1, sizeof(*management));

	if (!management) {
		error_describe(ENOMEM, "no memory for management datagrams");
		return -ENOMEM;
	}
	management->settings = *settings;
	management->batch.send = send_batch;
	udp_tx_init(&management->udp_tx, &management->settings, reactor, MANAGEMENT_DEVICE,
		    bounced);
	*out = management;
	return 0;
}

int management_open(const struct link_settings *settings, struct reactor *reactor,
		    management_handler *handler, management_bounce *bounce, void *user,
		    enum port_need need, struct management **out)
{
	struct management *management;
	int ret = management_open_sender(settings, reactor, &management);

	if (ret)
		return ret;
	management->handler = handler;
	management->bounce = bounce;
	management->user = user;
	ret = port_join(&management->port, settings, reactor, MANAGEMENT_QPN, need, -1);
	if (ret == 0 && reactor_watch(reactor, &management->port.packets, EPOLLIN, take_packets))
		ret = fail(errno, "cannot watch the UDP port: %m");
	if (ret)
		management_close(management);
	else
		*out = management;
	return ret;
}

void management_close(struct management *management)
{
	udp_tx_close(&management->udp_tx);
	if (management->handler)
		port_leave(&management->port);
	free(management);
}

int management_send(struct management *management, const uint8_t mad[MAD_SIZE],
		    const union ibv_gid *local, const union ibv_gid *remote, uint32_t interface)
{
	struct ip_info ip = { .source = *local, .destination = *remote, .interface = interface };
	const struct packet packet = { .service = SERVICE_UD,
				       .operation = OP_SEND_ONLY,
				       .qpn = MANAGEMENT_QPN,
				       .psn = management->psn++,
				       .source_qpn = MANAGEMENT_QPN,
				       .key = MANAGEMENT_QKEY,
				       .length = MAD_SIZE };
	int ret = udp_tx_prepare(&management->udp_tx, &ip, MANAGEMENT_QPN);

	if (ret)
		return ret;
	memcpy(batch_add(&management->batch, &packet), mad, MAD_SIZE);
	batch_commit(&management->batch, &ip);
	management->refusal = 0;
	management->sending = true;
	batch_flush(&management->batch);
	management->sending = false;
	if (management->refusal)
		return fail(management->refusal, "cannot send to %s: %m", gid_text(remote).text);
	return 0;
}
