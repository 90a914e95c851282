#include "ipoib/core/ip.h"
#include "ipoib/interface.h"

#include <errno.h>
#include <unistd.h>

#define REPOST_PAUSE (10 * MILLISECOND)

static void repost_all(struct timer *timer)
{
	struct interface *interface = container_of(timer, struct interface, repost);

	input_repost(interface, &interface->datagrams);
	input_repost(interface, &interface->shared);
	list_for_each(struct channel, channel, &interface->channels, node)
		if (channel->state == CHANNEL_UP || channel->state == CHANNEL_ACCEPTING)
			input_repost(interface, &channel->receives);
}

void input_repost(struct interface *interface, struct pool *pool)
{
	if (pool_post(pool))
		return;
	interface->counters.repost_failures++;
	if (!interface->repost.running)
		timer_start(&interface->timers, &interface->repost, clock_after(REPOST_PAUSE),
			    repost_all);
}

static void deliver(struct interface *interface, const uint8_t *frame, size_t length)
{
	struct discovery message;
	struct ip_summary ip;
	const enum discovery_verdict verdict = discovery_decode(frame, length, &message);

	if (verdict == DISCOVERY_VALID)
		neighbours_take_message(interface, &message);
	else if (verdict == DISCOVERY_MALFORMED || length < FRAME_HEADER ||
		 !ip_summarise(frame + FRAME_HEADER, length - FRAME_HEADER, &ip) ||
		 ip.type != frame_type_of(frame, length))
		interface->counters.malformed++;
	else if (write(interface->host.tun, frame + FRAME_HEADER, ip.length) < 0)
		interface->counters.receive_errors++;
}

/* An IPv4 header lies in the second half of the GRH's room. */
static bool is_own_echo(const struct interface *interface, const uint8_t *grh,
			const struct ibv_wc *wc)
{
	const struct ip_address source =
		grh[0] >> 4 == 6 ? ip_from_ipv6(grh + 8) : ip_from_ipv4(grh + 32);

	return wc->src_qp == interface->address.qpn &&
	       memcmp(&source, &interface->address.gid, sizeof(source)) == 0;
}

static void take_receive(struct interface *interface, const struct packet *packet,
			 const struct ibv_wc *wc)
{
	struct ipoib_counters *counters = &interface->counters;

	if (packet->pool != &interface->datagrams) {
		interface->has_received[wc->qp_num % RECEIVER_MARKS] = true;
		counters->received_connected++;
		counters->received_connected_bytes += wc->byte_len;
		deliver(interface, packet->bytes, wc->byte_len);
	} else if (!is_own_echo(interface, packet->bytes, wc)) {
		counters->received_datagrams++;
		counters->received_datagram_bytes += wc->byte_len - GRH_SIZE;
		deliver(interface, packet->bytes + GRH_SIZE, wc->byte_len - GRH_SIZE);
	}
}

/* A QP on the SRQ tells of its failure by an event instead. */
static void take_failure(struct interface *interface, const struct packet *packet,
			 enum ibv_wc_status status)
{
	const struct ibv_qp *qp = packet->sender ? packet->sender->qp : packet->pool->qp;

	if (status != IBV_WC_WR_FLUSH_ERR)
		++*(packet->sender ? &interface->counters.send_errors
				   : &interface->counters.receive_errors);
	if (qp && qp->qp_context)
		channel_reset(qp->qp_context);
	else if (qp)
		interface->datagrams_have_failed = true;
}

static void take_completion(struct interface *interface, const struct ibv_wc *wc)
{
	struct packet *packet = pointer_from(wc->wr_id);

	if (wc->status != IBV_WC_SUCCESS)
		take_failure(interface, packet, wc->status);
	else if (!packet->sender && !interface->is_stopping)
		take_receive(interface, packet, wc);
	if (packet->sender) {
		sender_complete(packet);
		return;
	}
	packet_free(packet);
	if (wc->status == IBV_WC_SUCCESS || packet->pool->srq)
		input_repost(interface, packet->pool);
}

int input_poll(struct interface *interface)
{
	struct ibv_wc completions[INPUT_BATCH];

	if (interface->datagrams_have_failed && port_start_datagrams(interface))
		interface_fail(interface, EIO, "the device has failed, or was unplugged");
	interface->datagrams_have_failed = false;

	const int count = ibv_poll_cq(interface->cq, INPUT_BATCH, completions);

	if (count < 0)
		interface_fail(interface, EIO, "the device has failed, or was unplugged");
	for (int i = 0; i < count; i++)
		take_completion(interface, &completions[i]);
	return count;
}
