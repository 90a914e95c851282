#include "msg/core/peer_table.h"

#include "util/error.h"
#include "util/number.h"

#include <search.h>
#include <stdlib.h>

int peer_table_init(struct peer_table *table, uint32_t capacity)
{
	table->capacity = capacity;
	table->slots = calloc(capacity, sizeof(*table->slots));
	return table->slots ? 0 : fail(ENOMEM, "no memory for %u peers", capacity);
}

void peer_table_free(struct peer_table *table)
{
	free(table->slots);
}

/* The tree holds pointers to handles. */
static int compare_handles(const void *left, const void *right)
{
	const adv_peer a = *(const adv_peer *)left, b = *(const adv_peer *)right;

	return (a > b) - (a < b);
}

static bool has_slot(const struct peer_table *table, const struct peer *peer)
{
	return peer_at(table, ADV_PEER_INDEX(peer->handle)) == peer;
}

static void free_slot(struct peer_table *table, const struct peer *peer)
{
	table->slots[ADV_PEER_INDEX(peer->handle)].peer = NULL;
	table->lowest_free = min_u32(table->lowest_free, ADV_PEER_INDEX(peer->handle));
}

bool peer_table_vacate(struct peer_table *table, struct peer *peer)
{
	if (!has_slot(table, peer))
		return true;
	if (!tsearch(&peer->handle, &table->former, compare_handles))
		return false;
	table->former_count++;
	free_slot(table, peer);
	return true;
}

int peer_table_add(struct peer_table *table, struct peer *peer, struct peer *earlier)
{
	if (earlier && !peer_table_vacate(table, earlier))
		return fail(ENOMEM, "no memory for a connection");
	while (!earlier && table->lowest_free < table->capacity &&
	       table->slots[table->lowest_free].peer)
		table->lowest_free++;

	const uint32_t index = earlier ? ADV_PEER_INDEX(earlier->handle) : table->lowest_free;

	if (index == table->capacity)
		return fail(EOVERFLOW, "the endpoint has its limit of %u peers (max_peers)",
			    table->capacity);

	struct peer_slot *slot = &table->slots[index];

	*slot = (struct peer_slot){ peer, slot->generation % UINT32_MAX + 1 };
	table->used = max_u32(table->used, index + 1);
	peer->handle = (uint64_t)slot->generation << 32 | index;
	list_append(&table->all, &peer->in_table);
	return 0;
}

void peer_table_remove(struct peer_table *table, struct peer *peer)
{
	list_remove(&table->all, &peer->in_table);
	if (has_slot(table, peer)) {
		free_slot(table, peer);
	} else {
		tdelete(&peer->handle, &table->former, compare_handles);
		table->former_count--;
	}
}

struct peer *peer_named(const struct peer_table *table, adv_peer handle)
{
	struct peer *peer = peer_at(table, ADV_PEER_INDEX(handle));

	if (likely(peer && peer->handle == handle))
		return peer;

	adv_peer *const *found = tfind(&handle, &table->former, compare_handles);

	return found ? container_of(*found, struct peer, handle) : NULL;
}

struct peer *peer_find(const struct peer_table *table, adv_peer handle)
{
	const uint32_t index = ADV_PEER_INDEX(handle), generation = (uint32_t)(handle >> 32);
	struct peer *peer = peer_named(table, handle);

	if (likely(peer))
		return peer;
	if (index < table->used && generation > 0 && generation <= table->slots[index].generation)
		return fail_null(ENOTCONN, "the connection to peer %u has ended", index);
	return fail_null(EINVAL, "%#llx is not a peer of this endpoint",
			 (unsigned long long)handle);
}
