#include "link/roce/core/batch.h"

#include "link/roce/core/icrc.h"

void batch_flush(struct batch *batch)
{
	if (batch->count > 0)
		batch->send(batch);
	batch->count = batch->used = 0;
}

static bool has_room(const struct burst *burst, uint32_t size)
{
	return burst->packets < BURST_PACKETS && burst->size + size <= BURST_BYTES;
}

uint8_t *batch_add(struct batch *batch, const struct packet *packet)
{
	batch->added = packet_size(packet);
	/* A full burst goes at once: the peer works on it while the next is made. */
	if (batch->count == BATCH_BURSTS || batch->used + batch->added > BATCH_BYTES ||
	    (batch->count > 0 && !has_room(&batch->bursts[batch->count - 1], batch->added)))
		batch_flush(batch);
	return packet_encode(packet, batch->bytes + batch->used);
}

static bool continues(const struct burst *burst, const struct ip_info *ip, uint32_t block,
		      uint32_t size)
{
	return size <= burst->packet_size && burst->size == burst->packets * burst->packet_size &&
	       burst->block == block && memcmp(&burst->ip, ip, sizeof(*ip)) == 0;
}

void batch_commit(struct batch *batch, const struct ip_info *ip)
{
	uint8_t *packet = batch->bytes + batch->used;
	const uint32_t size = batch->added, block = packet_peek_addressee(packet) / QPN_BLOCK_MIN;

	if (batch->count == 0 || !batch->segments ||
	    !continues(&batch->bursts[batch->count - 1], ip, block, size))
		batch->bursts[batch->count++] = (struct burst){
			.ip = *ip, .block = block, .start = batch->used, .packet_size = size
		};

	struct burst *burst = &batch->bursts[batch->count - 1];
	struct ip_info numbered = *ip;

	numbered.ipv4_id = (uint16_t)burst->packets++; /* as the kernel will number it */
	icrc_seal(&numbered, packet, size);
	burst->size += size;
	batch->used += size;
}
