#include "device/context/context.h"

#include "device/context/open.h"
#include "diagnose/fault/rules.h"

#define DIAL_PATIENCE SECOND

COLD bool context_admits_despite_faults(struct context *context, enum call call)
{
	const int death = context->death;

	if (!death || call_is_closing(call))
		return !rules_fail_call(call, context->device->index);
	error_describe(death,
		       "%s has %s since it was opened: destroy its objects, and open it anew",
		       context->device->ibv.name, death == ENXIO ? "been unplugged" : "failed");
	return false;
}

int context_refuse_inherited(void)
{
	return fail(EIO, "this context was opened before fork(): open the device again");
}

static void hold(struct shard *shard)
{
	shard->seat = biased_lock_acquire(&shard->lock);
	shard->is_held = true;
}

/* The first shard always leads. Under its lock, no shard is added or merged. */
bool context_enter(struct context *context)
{
	if (context->inherited && !context_reopen(context))
		return false;
	shard_enter(&context->shards[0]->ref);
	for_each_shard(shard, context)
		if (shard != context->shards[0] && shard_leader(&shard->ref) == shard)
			hold(shard);
	return true;
}

void context_add_shard(struct context *context, struct shard *shard)
{
	hold(shard);
	context->shards[context->shard_count] = shard;
	context->shard_count++;
}

void context_leave(struct context *context)
{
	for_each_shard(shard, context) {
		if (shard->is_held) {
			shard->is_held = false;
			biased_lock_release(&shard->lock, shard->seat);
		}
	}
	shard_leave(context->shards[0]);
}

static bool is_dialling(const struct context *context)
{
	for_each_shard(shard, context)
		if (link_is_dialling(shard->link))
			return true;
	return false;
}

bool context_enter_caught_up(struct context *context)
{
	const int64_t deadline = clock_after(DIAL_PATIENCE);
	const struct timespec nap = clock_timespec(100 * MICROSECOND);

	while (context_enter(context)) {
		if (!is_dialling(context) || clock_now() > deadline) {
			for_each_shard(shard, context)
				if (link_sweep(shard->link))
					engine_nudge(shard);
			return true;
		}
		context_leave(context);
		nanosleep(&nap, NULL);
	}
	return false;
}

int context_leave_with(struct context *context, int result)
{
	context_leave(context);
	return verbs_status(result);
}

const char *object_name(enum object_kind kind)
{
	static const char *const names[OBJECT_KINDS] = {
		[OBJECT_QP] = "QP",
		[OBJECT_SRQ] = "SRQ",
		[OBJECT_CQ] = "CQ",
		[OBJECT_CHANNEL] = "completion channel",
		[OBJECT_MR] = "MR",
		[OBJECT_PD] = "PD",
		[OBJECT_TD] = "thread domain",
		[OBJECT_DM] = "device memory buffer",
		[OBJECT_GROUP] = "multicast group",
		[OBJECT_XRCD] = "XRC domain",
		[OBJECT_AH] = "address handle",
		[OBJECT_WINDOW] = "memory window",
	};

	return names[kind];
}

int context_check_room(struct context *context, enum object_kind kind, uint32_t limit)
{
	if (context->sets[kind].count < limit)
		return 0;
	return fail(ENOMEM, "this context has its limit of %u %ss", limit, object_name(kind));
}

void context_add(struct context *context, enum object_kind kind, struct object *object)
{
	list_append(&context->sets[kind].objects, &object->node);
	context->sets[kind].count++;
}

int context_adopt(struct context *context, enum object_kind kind, uint32_t limit,
		  struct object *object, uint32_t *users)
{
	if (!context_enter(context))
		return EIO;

	int ret = context_check_room(context, kind, limit);

	if (ret == 0) {
		context_add(context, kind, object);
		if (users)
			++*users;
	}
	return context_leave_with(context, ret);
}

void context_remove(struct context *context, enum object_kind kind, struct object *object)
{
	list_remove(&context->sets[kind].objects, &object->node);
	context->sets[kind].count--;
}
