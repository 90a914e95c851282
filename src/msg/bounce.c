#include "msg/bounce.h"

#include "msg/endpoint.h"

#include <stdlib.h>

int bounce_or_register(struct op *op, uint64_t length, unsigned access)
{
	struct nic *nic = op->conn->nic;

	if (op->ep->tune.registration != REGISTRATION_BOUNCE) {
		const int ret = buffer_register(&op->buffer, nic, length, access);

		if (likely(ret != -ENOMEM))
			return ret;
		buffer_deregister(&op->buffer, nic, false);
	}
	op->buffer.is_bounced = true;
	op->ep->counters.bounced++;
	return 0;
}

int stage_begin(struct stage *stage, struct op *op, uint64_t offset, uint64_t wanted,
		unsigned access)
{
	if (!stage->mr) {
		void *memory = malloc(STAGE_SIZE);

		if (!memory)
			return fail(ENOMEM, "no memory for a bounce buffer");
		stage->mr = nic_register(op->conn->nic, memory, STAGE_SIZE, access);
		if (!stage->mr) {
			free(memory);
			return negative_errno();
		}
	}
	*stage = (struct stage){ stage->mr, op, offset, min_u64(wanted, STAGE_SIZE) };
	return 0;
}

static void copy(const struct stage *stage, bool fills)
{
	const struct piece *piece = buffer_find(&stage->op->buffer, stage->offset);

	for (uint64_t done = 0; done < stage->length; piece++) {
		const uint64_t skip = stage->offset + done - piece->start;
		const uint64_t length = min_u64(piece->length - skip, stage->length - done);
		uint8_t *ours = (uint8_t *)stage->mr->addr + done, *theirs = piece->base + skip;

		memcpy(fills ? ours : theirs, fills ? theirs : ours, length);
		done += length;
	}
}

void stage_fill(const struct stage *stage)
{
	copy(stage, true);
}

void stage_empty(const struct stage *stage)
{
	copy(stage, false);
}

void stage_close(struct stage *stage, struct nic *nic)
{
	if (stage->mr) {
		void *memory = stage->mr->addr;

		nic->verbs->dereg_mr(stage->mr);
		free(memory);
	}
	*stage = (struct stage){ 0 };
}
