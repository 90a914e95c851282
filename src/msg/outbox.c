#include "msg/outbox.h"

#include "msg/endpoint.h"

enum {
	POST_BATCH = 16,
	/* Replies are bounded by both ends' operations; far more means the peer never acknowledges.
	 */
	RETAINED_PACKETS_MAX = 1 << 22,
};

static uint32_t stride_of(uint32_t length)
{
	return round_up_u32(PACKET_HEADER + length, CACHE_LINE);
}

static struct chunk *chunk_at(struct list_node *node)
{
	return list_entry(node, struct chunk, node);
}

static bool fits_last_chunk(const struct outbox *outbox, uint32_t length)
{
	return (uintptr_t)outbox->write_end - (uintptr_t)outbox->write_at >= stride_of(length);
}

static uint32_t in_flight(const struct outbox *outbox)
{
	return outbox->next_sequence - outbox->unposted - outbox->acknowledged;
}

uint32_t outbox_free_credits(const struct conn *conn)
{
	uint32_t used = conn->outbox.messages - conn->outbox.credit;

	return used < conn->depth ? conn->depth - used : 0;
}

/* Keeps what one peer can have in the other's receive slots to twice the depth. */
static uint32_t postable(const struct conn *conn)
{
	uint32_t window = 2 * max_u32(conn->depth, OPENING_DEPTH);

	return min_u32(window - in_flight(&conn->outbox), lane_room(&conn->lanes[LANE_CONTROL]));
}

bool outbox_is_clear(const struct conn *conn)
{
	return conn->state == CONN_UP && !conn->checksum && conn->outbox.unposted == 0 &&
	       list_empty(&conn->queued) && postable(conn) > 0;
}

bool outbox_has_room(const struct conn *conn, uint32_t length)
{
	const struct outbox *outbox = &conn->outbox;

	return outbox_free_credits(conn) > 0 &&
	       (fits_last_chunk(outbox, length) || outbox->chunk_count < conn->ep->chunks_per_conn);
}

static bool add_chunk(struct conn *conn)
{
	struct outbox *outbox = &conn->outbox;
	struct chunk *last = chunk_at(outbox->chunks.last);
	struct chunk *chunk = chunk_take(&conn->ep->chunks, &conn->ep->nics);

	if (!chunk)
		return false;
	if (last) {
		last->used_to = outbox->write_at;
		last->end_sequence = outbox->next_sequence;
	}
	chunk->used_to = NULL;
	list_append(&outbox->chunks, &chunk->node);
	outbox->chunk_count++;
	outbox->write_at = chunk->start;
	outbox->write_end = chunk->start + conn->ep->chunks.chunk_size;
	return true;
}

static void drop_first_chunk(struct conn *conn)
{
	struct outbox *outbox = &conn->outbox;
	struct chunk *chunk = chunk_at(outbox->chunks.first);

	list_remove(&outbox->chunks, &chunk->node);
	chunk_give_back(&conn->ep->chunks, chunk);
	if (--outbox->chunk_count == 0)
		outbox->write_at = outbox->write_end = NULL;
}

uint8_t *outbox_add(struct conn *conn, enum packet_type type, uint8_t flags, uint64_t tag,
		    uint32_t length)
{
	struct outbox *outbox = &conn->outbox;

	conn_close_bundle(conn);
	if (outbox->next_sequence - outbox->acknowledged >= RETAINED_PACKETS_MAX)
		return fail_null(EPROTO, "the peer asks for replies and never acknowledges them");
	if (!fits_last_chunk(outbox, length)) {
		if (!add_chunk(conn))
			return NULL;
		if (outbox->chunk_count > 1) /* the answer frees the one before */
			flags |= PACKET_ACK_NOW;
	}

	uint8_t *packet = outbox->write_at;

	if (outbox->unposted++ == 0) {
		outbox->post_chunk = chunk_at(outbox->chunks.last);
		outbox->post_at = packet;
	}
	packet_encode(packet, &(struct packet){ .type = (uint8_t)type,
						.flags = flags,
						.length = length,
						.sequence = outbox->next_sequence++,
						.tag = tag });
	outbox->write_at += stride_of(length);
	outbox->messages += type <= PACKET_REQUEST;
	outbox->express = 0;
	return packet + PACKET_HEADER;
}

NOINLINE void outbox_reply(struct conn *conn, enum packet_type type, uint8_t flags, uint64_t id)
{
	if (conn->state >= CONN_ENDING)
		return;
	if (outbox_add(conn, type, flags, id, 0))
		outbox_push(conn);
	else
		conn_fail(conn, negative_errno());
}

/* Fills in what may have changed since the packet was written. */
static void address_packet(struct conn *conn, uint8_t *bytes, struct packet *packet)
{
	packet->token = conn->packet_token;
	packet->checksum = 0;
	packet->ack = (uint16_t)conn->inbox.received;
	packet->credit = (uint16_t)conn->inbox.credit;
	packet_encode(bytes, packet);
	conn->inbox.unacknowledged = 0;
}

/* Completions only free the send queue, so few are asked for; a closing connection wants all. */
static void make_work(struct conn *conn, struct ibv_sge *sge, unsigned flags,
		      struct ibv_send_wr *work)
{
	struct lane *lane = &conn->lanes[LANE_CONTROL];
	uint64_t id = lane_next_work(lane);

	if (lane->posted - conn->outbox.signalled_at >= lane->signal_every ||
	    conn->state == CONN_CLOSING || conn->outbox.wants_completion) {
		conn->outbox.wants_completion = false;
		conn->outbox.signalled_at = lane->posted;
		flags |= IBV_SEND_SIGNALED;
	}
	conn->inbox.ack_due = false;
	*work = (struct ibv_send_wr){ .wr_id = id,
				      .sg_list = sge,
				      .num_sge = 1,
				      .opcode = IBV_WR_SEND,
				      .send_flags = flags,
				      .qp_type.xrc.remote_srqn = conn->branch.peer_srq };
}

static void post(struct conn *conn, struct ibv_send_wr *first)
{
	struct ibv_send_wr *refused;
	int ret = ibv_post_send(conn->lanes[LANE_CONTROL].qp, first, &refused);

	if (unlikely(ret))
		lane_fail(&conn->lanes[LANE_CONTROL], strerror(ret));
}

static uint32_t lkey_of(const struct conn *conn, const struct chunk *chunk)
{
	return chunk->region->mrs[conn->nic_index]->lkey;
}

/* Moves the post cursor past one packet, which it returns. */
static uint8_t *take_unposted(struct outbox *outbox, const struct chunk **chunk)
{
	uint8_t *packet = outbox->post_at;

	*chunk = outbox->post_chunk;
	outbox->post_at += stride_of(packet_peek(packet).length);
	if (--outbox->unposted > 0 && outbox->post_at == outbox->post_chunk->used_to) {
		outbox->post_chunk = chunk_at(outbox->post_chunk->node.next);
		outbox->post_at = outbox->post_chunk->start;
	}
	return packet;
}

/* Readies the first unposted packet for the device, and returns it. */
static uint8_t *prepare_next(struct conn *conn, struct ibv_send_wr *work, struct ibv_sge *sge)
{
	const struct chunk *chunk;
	uint8_t *bytes = take_unposted(&conn->outbox, &chunk);
	struct packet packet = packet_peek(bytes);

	address_packet(conn, bytes, &packet);
	if (conn->checksum)
		packet_seal(bytes);
	*sge = (struct ibv_sge){ (uintptr_t)bytes, PACKET_HEADER + packet.length,
				 lkey_of(conn, chunk) };
	make_work(conn, sge, 0, work);
	return bytes;
}

static void post_retained(struct conn *conn, uint32_t count)
{
	struct ibv_send_wr works[POST_BATCH];
	struct ibv_sge sges[POST_BATCH];

	for (uint32_t i = 0; i < count; i++) {
		prepare_next(conn, &works[i], &sges[i]);
		if (i > 0)
			works[i - 1].next = &works[i];
	}
	post(conn, works);
}

uint8_t *outbox_reserve(struct conn *conn, uint32_t length, struct ibv_send_wr *work,
			struct ibv_sge *sge)
{
	return outbox_add(conn, PACKET_BUNDLE, 0, 0, length) ? prepare_next(conn, work, sge) : NULL;
}

void outbox_settle(struct conn *conn, uint32_t reserved, uint32_t length, uint32_t messages)
{
	conn->outbox.write_at -= stride_of(reserved) - stride_of(length);
	conn->outbox.messages += messages;
}

static void post_acknowledgement(struct conn *conn)
{
	uint8_t bytes[PACKET_HEADER];
	struct ibv_sge sge = { .addr = (uintptr_t)bytes, .length = sizeof(bytes) };
	struct ibv_send_wr work;

	make_work(conn, &sge, IBV_SEND_INLINE, &work);
	address_packet(conn, bytes, &(struct packet){ .type = PACKET_ACK });
	if (conn->checksum)
		packet_seal(bytes);
	conn->ep->counters.acks_sent++;
	post(conn, &work);
}

static void open_express(struct conn *conn)
{
	struct outbox *outbox = &conn->outbox;
	const struct lane *lane = &conn->lanes[LANE_CONTROL];
	uint32_t unsignalled = lane->posted - outbox->signalled_at;

	outbox->express = 0;
	if (!outbox_is_clear(conn) || outbox->chunk_count == 0)
		return;
	outbox->express = min_u32(min_u32(outbox_free_credits(conn), postable(conn)),
				  lane->signal_every - 1 - unsignalled);
	outbox->sge.lkey = lkey_of(conn, chunk_at(outbox->chunks.last));
}

NOINLINE void outbox_push(struct conn *conn)
{
	struct outbox *outbox = &conn->outbox;

	conn_close_bundle(conn);
	if (unlikely(!conn->quota.wide.listed))
		quota_consider(conn, outbox->unposted);
	for (uint32_t count; (count = min_u32(outbox->unposted, postable(conn))) > 0;)
		post_retained(conn, min_u32(count, POST_BATCH));
	if (conn->inbox.ack_due && lane_room(&conn->lanes[LANE_CONTROL]) > 0)
		post_acknowledgement(conn);
	conn->hungry |= outbox->unposted > 0 || conn->inbox.ack_due;
	open_express(conn);
}

void outbox_probe(struct conn *conn)
{
	conn->outbox.wants_completion = true;
	conn->outbox.express = 0;
	conn_acknowledge_soon(conn);
}

bool outbox_try_express(struct conn *conn, uint64_t tag, const void *bytes, uint32_t length)
{
	struct outbox *outbox = &conn->outbox;
	uint8_t *packet = outbox->write_at;

	if (unlikely(outbox->express == 0 || !fits_last_chunk(outbox, length)))
		return false;
	outbox->express--;
	outbox->messages++;
	outbox->write_at += stride_of(length);
	address_packet(conn, packet,
		       &(struct packet){ .type = PACKET_EAGER,
					 .length = length,
					 .sequence = outbox->next_sequence++,
					 .tag = tag });
	outbox->sge.addr = (uintptr_t)packet;
	outbox->sge.length = PACKET_HEADER + length;
	outbox->wr.wr_id = lane_next_work(&conn->lanes[LANE_CONTROL]);
	copy_bytes(packet + PACKET_HEADER, bytes, length);
	post(conn, &outbox->wr);
	return true;
}

NOINLINE static void drop_acknowledged_chunks(struct conn *conn)
{
	struct outbox *outbox = &conn->outbox;

	while (outbox->chunk_count > 1 &&
	       !serial_before(outbox->acknowledged, chunk_at(outbox->chunks.first)->end_sequence))
		drop_first_chunk(conn);
}

static void acknowledge(struct conn *conn, uint32_t count)
{
	struct outbox *outbox = &conn->outbox;

	outbox->acknowledged += count;
	conn->lanes[LANE_CONTROL].failing_since = 0;
	if (unlikely(outbox->chunk_count > 1))
		drop_acknowledged_chunks(conn);
	if (outbox->acknowledged == outbox->next_sequence) /* a ping-pong stays in one cache line */
		outbox->write_at = chunk_at(outbox->chunks.last)->start;
}

bool outbox_take_progress(struct conn *conn, uint16_t ack, uint16_t credit)
{
	struct outbox *outbox = &conn->outbox;
	uint16_t arrived = (uint16_t)(ack - outbox->acknowledged);
	uint16_t returned = (uint16_t)(credit - outbox->credit);

	if ((arrived | returned) == 0)
		return true;
	if (unlikely(arrived > in_flight(outbox) || returned > outbox->messages - outbox->credit))
		return false;
	outbox->credit += returned;
	if (arrived > 0)
		acknowledge(conn, arrived);
	conn_attend_if_hungry(conn);
	return true;
}

bool outbox_rewind(struct conn *conn, uint32_t received)
{
	struct outbox *outbox = &conn->outbox;
	uint32_t arrived = received - outbox->acknowledged;

	if (arrived > in_flight(outbox))
		return false;
	conn->ep->counters.packets_replayed += in_flight(outbox) - arrived;
	if (arrived > 0)
		acknowledge(conn, arrived);
	outbox->wr = (struct ibv_send_wr){ .sg_list = &outbox->sge,
					   .num_sge = 1,
					   .opcode = IBV_WR_SEND };
	outbox->signalled_at = 0;
	outbox->unposted = outbox->next_sequence - outbox->acknowledged;
	if (outbox->unposted == 0)
		return true;
	outbox->post_chunk = chunk_at(outbox->chunks.first);
	outbox->post_at = outbox->post_chunk->start;
	while (packet_peek(outbox->post_at).sequence != outbox->acknowledged)
		outbox->post_at += stride_of(packet_peek(outbox->post_at).length);
	return true;
}

/* On a shared link a completion shows nothing: the peer drops packets of an epoch that it has left.
 */
bool outbox_has_arrived(const struct conn *conn)
{
	const struct lane *lane = &conn->lanes[LANE_CONTROL];

	return conn->outbox.acknowledged == conn->outbox.next_sequence ||
	       (!conn_shares(conn) && conn->outbox.unposted == 0 && lane->state == LANE_UP &&
		lane->completed == lane->posted);
}

void outbox_rest(struct conn *conn)
{
	if (conn->outbox.acknowledged == conn->outbox.next_sequence)
		outbox_free(conn);
}

void outbox_free(struct conn *conn)
{
	while (conn->outbox.chunk_count > 0)
		drop_first_chunk(conn);
	conn->outbox.express = 0;
}
