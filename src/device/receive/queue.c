#include "device/receive/queue.h"

#include <stdlib.h>

int receive_queue_init(struct receive_queue *queue, uint32_t pd, uint32_t max_wr, uint32_t max_sge)
{
	*queue = (struct receive_queue){
		.stride = (uint32_t)(sizeof(struct receive) + max_sge * sizeof(struct ibv_sge)),
		.mask = power_of_two_at_least(max_wr) - 1,
		.pd = pd,
		.max_wr = max_wr,
		.max_sge = max_sge,
	};
	queue->receives = malloc((size_t)(queue->mask + 1) * queue->stride);
	return queue->receives ? 0 : fail(ENOMEM, "no memory for a queue of %u receives", max_wr);
}

int receive_queue_resize(struct receive_queue *queue, uint32_t max_wr)
{
	struct receive_queue resized;

	if (max_wr < receive_queue_depth(queue))
		return fail(EINVAL, "the queue holds %u receives, more than %u",
			    receive_queue_depth(queue), max_wr);
	if (receive_queue_init(&resized, queue->pd, max_wr, queue->max_sge))
		return -ENOMEM;
	for (uint32_t position = queue->taken; position != queue->posted; position++)
		memcpy(receive_at(&resized, resized.posted++), receive_at(queue, position),
		       queue->stride);
	resized.newest_first = queue->newest_first;
	receive_queue_free(queue);
	*queue = resized;
	return 0;
}

void receive_queue_free(struct receive_queue *queue)
{
	free(queue->receives);
}

COLD static int refuse(const struct receive_queue *queue, const struct ibv_recv_wr *wr)
{
	if ((uint32_t)wr->num_sge > queue->max_sge)
		return fail(EINVAL, "a receive has %d SGEs, and the queue takes %u", wr->num_sge,
			    queue->max_sge);
	return fail(ENOMEM, "the receive queue is full at %u", queue->max_wr);
}

int receive_queue_post(struct receive_queue *queue, struct ibv_recv_wr *wr,
		       struct ibv_recv_wr **bad_wr)
{
	for (; wr; wr = wr->next) {
		uint32_t count = (uint32_t)wr->num_sge;
		uint64_t capacity = 0;

		if (unlikely(count > queue->max_sge ||
			     receive_queue_depth(queue) == queue->max_wr)) {
			*bad_wr = wr;
			return refuse(queue, wr);
		}

		struct receive *receive =
			receive_at(queue, queue->newest_first ? --queue->taken : queue->posted++);

		for (uint32_t i = 0; i < count; i++) {
			receive->sge[i] = wr->sg_list[i];
			capacity += wr->sg_list[i].length;
		}
		receive->wr_id = wr->wr_id;
		receive->capacity = (uint32_t)min_u64(capacity, MAX_MESSAGE);
		receive->sge_count = count;
	}
	return 0;
}

void receive_queue_take(struct receive_queue *queue)
{
	queue->taken++;
	if (unlikely(receive_queue_depth(queue) < queue->limit))
		srq_limit_reached(container_of(queue, struct srq, queue));
}
