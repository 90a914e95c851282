#include "msg/core/grant.h"

#include "msg/core/output.h"

#include <stdlib.h>

/* A running peer ends a copy well within this. */
#define COPY_PATIENCE (200 * MILLISECOND)

struct grant {
	struct list_node in_region, in_peer;
	struct adv_mem *region;
	struct peer *peer;
	bool is_revoked; /* but its peer may still be copying */
};

static const struct mapping_ops *mapping_of(const struct peer *peer)
{
	return peer->pipe->transport->ops->mapping;
}

static bool remember(struct peer *peer, struct adv_mem *region)
{
	list_for_each(struct grant, grant, &region->grants, in_region) {
		if (grant->peer == peer) {
			grant->is_revoked = false;
			return true;
		}
	}

	struct grant *grant = calloc(1, sizeof(*grant));

	if (!grant)
		return false;
	grant->region = region;
	grant->peer = peer;
	list_append(&region->grants, &grant->in_region);
	list_append(&peer->grants, &grant->in_peer);
	return true;
}

static void forget(struct grant *grant)
{
	list_remove(&grant->region->grants, &grant->in_region);
	list_remove(&grant->peer->grants, &grant->in_peer);
	free(grant);
}

/* Fills in the answer, and returns its flags. */
static unsigned open_access(struct peer *peer, struct adv_mem *region, struct extent *answer)
{
	struct transport *transport = peer->pipe->transport;

	if (mapping_of(peer)) {
		if (!region->is_mappable || !remember(peer, region) ||
		    !mapping_of(peer)->pass(peer->pipe, region->allocation->fd))
			return PACKET_REFUSED;
		answer->address = (uint64_t)(region->base - region->allocation->base);
		return PACKET_MAPPED;
	}

	const struct pin *pin =
		transport->ops->rdma && peer->core->loop->tune.registration != REGISTRATION_BOUNCE
			? region_pin(region, transport)
			: NULL;

	if (!pin || !remember(peer, region))
		return PACKET_REFUSED;
	*answer = (struct extent){ .address = (uintptr_t)region->base, .key = pin->remote_key };
	return 0;
}

void grant_answer(struct peer *peer, uint64_t region_name)
{
	struct adv_mem *region = region_named(&peer->core->regions, region_name);
	struct extent answer = { 0 };

	if (peer->state >= PEER_ENDING)
		return;

	const unsigned flags =
		region && region->access ? open_access(peer, region, &answer) : PACKET_REFUSED;
	uint8_t *body = output_begin_reply(peer, ACCESS_BODY);

	if (!body)
		return;
	put_le64(body, answer.address);
	put_le64(body + WORD_SIZE, answer.key);
	output_end_reply(
		peer, &(struct packet){ region_name, ACCESS_BODY, PACKET_ACCESS, (uint8_t)flags });
}

static void take_back(struct grant *grant)
{
	struct peer *peer = grant->peer;

	if (grant->is_revoked)
		return;
	grant->is_revoked = true;
	if (mapping_of(peer))
		mapping_of(peer)->revoke(peer->pipe);
	output_reply(peer, PACKET_REVOKED, mapping_of(peer) ? PACKET_MAPPED : 0,
		     grant->region->name);
}

static bool is_copying(const struct peer *peer)
{
	return mapping_of(peer) && mapping_of(peer)->is_copying(peer->pipe);
}

static bool copy_ends_by(const struct peer *peer, int64_t deadline)
{
	const struct timespec nap = clock_timespec(20 * MICROSECOND);

	while (is_copying(peer)) {
		if (clock_now() > deadline)
			return false;
		nanosleep(&nap, NULL);
	}
	return true;
}

bool grants_revoke(struct adv_mem *region, bool await_copies)
{
	const int64_t deadline = clock_after(COPY_PATIENCE);

	list_for_each(struct grant, grant, &region->grants, in_region)
		take_back(grant);
	list_for_each(struct grant, grant, &region->grants, in_region)
		if (!await_copies || copy_ends_by(grant->peer, deadline))
			forget(grant);
	return list_empty(&region->grants) && !(await_copies && region->may_have_copier);
}

void grants_drop_all(struct peer *peer)
{
	const int64_t deadline = clock_after(COPY_PATIENCE);

	list_for_each(struct grant, grant, &peer->grants, in_peer) {
		struct adv_mem *region = grant->region;

		take_back(grant);
		if (is_copying(peer) &&
		    (!allocation_is_shared(region->allocation) || !copy_ends_by(peer, deadline)))
			region->may_have_copier = true;
		forget(grant);
	}
}
