#include "ipoib/sender.h"

#include "util/compiler.h"

static void release(struct packet *packet)
{
	struct sender *sender = packet->sender;

	list_remove(&sender->packets, &packet->node);
	sender->used--;
	sender->bytes -= packet->pool->size;
	packet_free(packet);
}

struct ibv_send_wr *sender_add(struct sender *sender, struct packet *packet)
{
	if (sender->batched == SEND_BATCH)
		sender_flush(sender);

	const uint32_t place = sender->batched++;
	struct ibv_send_wr *wr = &sender->batch[place];

	packet->sender = sender;
	list_append(&sender->packets, &packet->node);
	sender->used++;
	sender->bytes += packet->pool->size;
	sender->sges[place] = packet_sge(packet, packet->length);
	*wr = (struct ibv_send_wr){ .wr_id = (uintptr_t)packet,
				    .sg_list = &sender->sges[place],
				    .num_sge = 1,
				    .opcode = IBV_WR_SEND,
				    .send_flags = IBV_SEND_SIGNALED };
	if (place > 0)
		wr[-1].next = wr;
	return wr;
}

void sender_flush(struct sender *sender)
{
	struct ibv_send_wr *refused = NULL;

	if (sender->batched > 0 && ibv_post_send(sender->qp, sender->batch, &refused)) {
		for (; refused; refused = refused->next, sender->refused++)
			release(pointer_from(refused->wr_id));
	}
	sender->batched = 0;
}

void sender_complete(struct packet *packet)
{
	packet->sender->completed++;
	release(packet);
}

void sender_abandon(struct sender *sender)
{
	sender->batched = 0;
	list_for_each(struct packet, packet, &sender->packets, node)
		release(packet);
}
