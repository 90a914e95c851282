/* The region table, which regions and windows share. Each shard has a copy, which its peers map. */
#include "device/memory/mr.h"

#include <string.h>

enum {
	/*
	 * A freed slot waits behind so many others, so a key comes back only after 2^24
	 * registrations.
	 */
	RESTING_SLOTS = 1024,
	KEY_TAG_MASK = (1 << KEY_TAG_BITS) - 1,
	WINDOW_TAGS = 256, /* the program varies a window's low byte */
};

struct key_slot *key_take_slot(struct context *context, enum object_kind kind, uint32_t *key)
{
	struct key_slot *slot;

	if (context_check_room(context, kind, kind == OBJECT_MR ? MAX_MR : MAX_MW))
		return NULL;
	if (context->free_key_count < RESTING_SLOTS && context->keys_touched < REGION_COUNT - 1) {
		slot = &context->keys[++context->keys_touched];
	} else {
		slot = container_of(context->free_keys.first, struct key_slot, object.node);
		list_remove(&context->free_keys, &slot->object.node);
		context->free_key_count--;
	}

	uint32_t index = (uint32_t)(slot - context->keys);
	uint32_t first_tag = (index * context->key_salt) >> (32 - KEY_TAG_BITS);

	slot->segment_fd = -1;
	slot->is_window = kind == OBJECT_WINDOW;
	if (slot->is_window)
		slot->uses += WINDOW_TAGS;
	*key = index << KEY_TAG_BITS | ((first_tag + slot->uses++) & KEY_TAG_MASK);
	context_add(context, kind, &slot->object);
	return slot;
}

void key_give_back_slot(struct context *context, struct key_slot *slot)
{
	if (slot->is_window)
		slot->uses += WINDOW_TAGS;
	context_remove(context, slot->is_window ? OBJECT_WINDOW : OBJECT_MR, &slot->object);
	slot->is_window = false;
	list_append(&context->free_keys, &slot->object.node);
	context->free_key_count++;
}

const struct region *key_region(struct context *context, const struct key_slot *slot)
{
	return &context->shards[0]->rights->regions[slot - context->keys];
}

struct key_slot *key_find(struct context *context, uint32_t key)
{
	return key != 0 && key_is_live(context->shards[0]->rights, key)
		       ? &context->keys[key >> KEY_TAG_BITS]
		       : NULL;
}

static void publish_in(struct shard *shard, const struct key_attr *key_attr)
{
	struct region *region = &shard->rights->regions[key_attr->key >> KEY_TAG_BITS];

	store_relaxed(&region->pd, key_attr->pd);
	store_relaxed(&region->access, key_attr->access);
	store_relaxed(&region->is_segment, key_attr->is_segment);
	store_relaxed(&region->bound_qpn, key_attr->bound_qpn);
	store_relaxed(&region->iova, key_attr->access & IBV_ACCESS_ZERO_BASED ? 0 : key_attr->iova);
	store_relaxed(&region->length, key_attr->length);
	store_relaxed(&region->base, key_attr->base);
	store_release(&region->version, load_relaxed(&region->version) + 1);
	store_release(&region->key, key_attr->key);
}

void key_publish(struct context *context, const struct key_attr *key_attr)
{
	for_each_shard(shard, context)
		publish_in(shard, key_attr);
}

void keys_copy_to(struct context *context, struct shard *shard)
{
	memcpy(shard->rights->regions, context->shards[0]->rights->regions,
	       (context->keys_touched + 1) * sizeof(struct region));
}

uint32_t key_withdraw(struct context *context, const struct key_slot *slot)
{
	const struct region *region = key_region(context, slot);
	const uint32_t key = load_relaxed(&region->key);

	for_each_shard(shard, context)
		store_relaxed(&shard->rights->regions[slot - context->keys].key, 0);
	/* A peer that reads what the program stores from now on also sees the key dead. */
	atomic_thread_fence(memory_order_release);
	return load_relaxed(&region->access) & ACCESS_DIRECT && !load_relaxed(&region->is_segment)
		       ? key
		       : 0;
}

void key_revoke(struct context *context, const struct key_slot *slot)
{
	const uint32_t key = key_withdraw(context, slot);

	for_each_shard(shard, context)
		if (key != 0)
			link_fence_key(shard->link, key);
}
