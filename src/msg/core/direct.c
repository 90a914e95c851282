#include "msg/core/direct.h"

#include "msg/core/atomic.h"
#include "msg/core/output.h"
#include "msg/core/pins.h"
#include "util/fd.h"
#include "util/memfd.h"

#include <stdlib.h>

enum {
	ACCESSES = 256,
	/* A release at the owner may have to wait for this much of a copy. */
	COPY_STEP = 4 * MIB,
};

struct access {
	uint64_t region; /* 0 if the entry is free */
	bool is_refused;
	uint32_t rights; /* of the key that it was asked for with */
	uint32_t key;
	uint64_t address, length;
	uint8_t *mapping; /* NULL for RDMA */
};

struct accesses {
	struct remote_key asked; /* its region is 0 unless an answer is awaited */
	uint32_t revocations;	 /* of mappings */
	struct access entries[ACCESSES];
};

static struct access *entry_for(const struct peer *peer, uint64_t region)
{
	return &peer->accesses->entries[region % ACCESSES];
}

static void clear(struct access *entry)
{
	memfd_unmap(entry->mapping, entry->length);
	*entry = (struct access){ 0 };
}

/* Returns whether an answer, about this region or another, is on its way. */
COLD static bool ask(struct peer *peer, const struct remote_key *key)
{
	if (!peer->accesses && !(peer->accesses = calloc(1, sizeof(*peer->accesses))))
		return false;
	/* Mapping by turns would cost more than pieces do. */
	if (entry_for(peer, key->region)->mapping)
		return false;
	if (!peer->accesses->asked.region) {
		peer->accesses->asked = *key;
		output_reply(peer, PACKET_ASK_ACCESS, 0, key->region);
	}
	return true;
}

static const struct access *find(const struct peer *peer, const struct remote_key *key)
{
	const struct access *entry = peer->accesses ? entry_for(peer, key->region) : NULL;

	return entry && entry->region == key->region ? entry : NULL;
}

static bool begin_copy(const struct peer *peer)
{
	return peer->pipe->transport->ops->mapping->begin_copy(peer->pipe,
							       peer->accesses->revocations);
}

static void end_copy(const struct peer *peer)
{
	peer->pipe->transport->ops->mapping->end_copy(peer->pipe);
}

static bool copy_mapped(struct op *op, uint8_t *mapping)
{
	const struct extent *extent = op->extents;
	uint64_t skip = 0;

	for (uint64_t at = 0; at < op->buffer.length;) {
		if (!begin_copy(op->peer))
			return false;
		for (const uint64_t end = min_u64(at + COPY_STEP, op->buffer.length); at < end;) {
			const uint64_t length = min_u64(extent->length - skip, end - at);
			uint8_t *remote = mapping + extent->address + skip;

			if (op->kind == OP_PUT)
				buffer_gather(&op->buffer, at, remote, length);
			else
				buffer_scatter(&op->buffer, at, remote, length);
			at += length;
			skip += length;
			if (skip == extent->length) {
				extent++;
				skip = 0;
			}
		}
		end_copy(op->peer);
	}
	op->core->bytes_mapped += op->buffer.length;
	return true;
}

/* An atomic must not overtake an earlier one that went as a packet. */
static bool apply_mapped(struct op *op, uint8_t *mapping)
{
	const struct atomic_work *atomic = &op->atomic;

	if (op->peer->one_sided.first != &op->one_sided.node ||
	    atomic->request.offset % atomic_width(&atomic->request) || !begin_copy(op->peer))
		return false;
	atomic_apply(&atomic->request, mapping + atomic->request.offset, atomic->operand,
		     atomic->expect, atomic->old);
	end_copy(op->peer);
	return true;
}

/* Pieces are quick here, so nothing waits for the answer. */
static enum direct_way try_mapping(struct op *op)
{
	const struct access *entry = find(op->peer, &op->key);

	if (!entry)
		ask(op->peer, &op->key);
	if (!entry || !entry->mapping || entry->length != op->key.length ||
	    entry->rights != op->key.access)
		return DIRECT_NONE;
	return (op->kind == OP_ATOMIC ? apply_mapped : copy_mapped)(op, entry->mapping)
		       ? DIRECT_DONE
		       : DIRECT_NONE;
}

static enum direct_way try_rdma(struct op *op)
{
	const struct access *entry = find(op->peer, &op->key);
	const bool is_read = op->kind == OP_GET;

	if (!entry)
		return ask(op->peer, &op->key) ? DIRECT_WAIT : DIRECT_NONE;
	op->core->transfers_bounced += entry->is_refused;
	if (entry->is_refused ||
	    !pins_acquire(op, op->buffer.length, is_read ? PIN_LOCAL_WRITE : 0))
		return DIRECT_NONE;
	pins_start_transfer(op, (struct transfer){ .length = op->buffer.length,
						   .base = entry->address,
						   .key = entry->key,
						   .is_read = is_read });
	return DIRECT_STARTED;
}

enum direct_way direct_try(struct op *op)
{
	const struct pipe *pipe = op->peer->pipe;

	if (pipe->transport->ops->mapping)
		return op->key.mappable ? try_mapping(op) : DIRECT_NONE;
	/* What fits one packet is quicker copied than registered. */
	if (op->kind == OP_ATOMIC || (!op->mem && op->buffer.length <= pipe->piece) ||
	    !pins_rdma_of(op->peer))
		return DIRECT_NONE;
	return try_rdma(op);
}

static uint8_t *map(const struct peer *peer, const struct remote_key *key, uint64_t offset)
{
	const struct mapping_ops *mapping = peer->pipe->transport->ops->mapping;
	int fd = mapping ? mapping->take(peer->pipe) : -1;
	uint8_t *memory =
		fd < 0 ? NULL
		       : memfd_map_part(fd, offset, key->length,
					key->access & (ADV_REMOTE_WRITE | ADV_REMOTE_ATOMIC));

	fd_close(&fd);
	return memory;
}

static const char *take_answer(struct peer *peer, const struct packet *packet, const uint8_t *body)
{
	struct remote_key *asked = peer->accesses ? &peer->accesses->asked : NULL;

	if (!asked || !asked->region || asked->region != packet->tag)
		return "it grants access that was not asked for";

	struct access *entry = entry_for(peer, asked->region);

	clear(entry);
	*entry = (struct access){ .region = asked->region,
				  .is_refused = packet->flags & PACKET_REFUSED,
				  .rights = asked->access,
				  .key = get_le32(body + WORD_SIZE),
				  .address = get_le64(body),
				  .length = asked->length };
	if (packet->flags == PACKET_MAPPED)
		entry->mapping = map(peer, asked, entry->address);
	asked->region = 0;
	peer_schedule(peer);
	return NULL;
}

const char *direct_take_packet(struct peer *peer, const struct packet *packet, const uint8_t *body)
{
	if (packet->type == PACKET_ACCESS)
		return take_answer(peer, packet, body);
	if (!peer->accesses)
		return "it revokes access that it never granted";
	peer->accesses->revocations += packet->flags & PACKET_MAPPED;
	if (entry_for(peer, packet->tag)->region == packet->tag)
		clear(entry_for(peer, packet->tag));
	return NULL;
}

void direct_free(struct peer *peer)
{
	for (size_t i = 0; peer->accesses && i < ACCESSES; i++)
		clear(&peer->accesses->entries[i]);
	free(peer->accesses);
	peer->accesses = NULL;
}
