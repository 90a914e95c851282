/* Joining tells the owner a group's address. It attaches its QP to the device's group itself. */
#include "cm/address.h"
#include "cm/channel.h"
#include "cm/id.h"
#include "cm/manager.h"
#include "link/interface/rights.h"
#include "util/error.h"

#include <stdlib.h>

struct group {
	uint32_t handle;
	struct adv_cm_id *id;
	struct list_node in_id;
	uint32_t events_taken;
};

static void leave(struct group *group)
{
	list_for_each(struct event, event, &group->id->events, in_id)
		if (event->group_tally == &group->events_taken)
			event_discard(event);
	list_remove(&group->id->groups, &group->in_id);
	index_remove(&manager->groups, &group->handle);
	free(group);
}

void id_leave_groups(struct adv_cm_id *id)
{
	list_for_each(struct group, group, &id->groups, in_id)
		leave(group);
}

EXPORT int adv_cm_join(struct adv_cm_id *id, const union adv_cm_address *address, uint64_t cookie,
		       uint32_t *handle)
{
	if (!id_is_datagram(id) || !id->device ||
	    (id->state != ID_BOUND && id->state != ID_ADDRESS_RESOLVED))
		return fail(EINVAL, "only a UD id with an address and no route can join a group");
	if (!address_is_ip(address) || !address_is_multicast(address))
		return fail(EINVAL, "that is no multicast address");

	struct group *group = calloc(1, sizeof(*group));

	if (!group || !index_add_new(&manager->groups, &group->handle)) {
		free(group);
		return fail(ENOMEM, "no memory for a group");
	}
	group->id = id;
	list_append(&id->groups, &group->in_id);

	struct event *event = event_add(id, ADV_CM_MULTICAST_JOIN, 0);
	struct cm_path path = id_path_to(id, address_gid(address));

	if (!event) {
		leave(group);
		return -ENOMEM;
	}
	event->group_tally = &group->events_taken;
	event->content.cookie = cookie;
	event->content.handle = *handle = group->handle;
	event->content.address = id_address_vector(id, &path);
	event->content.params.qpn = MULTICAST_QPN;
	event->content.qkey = DATAGRAM_QKEY;
	return 0;
}

EXPORT int adv_cm_leave(const struct adv_cm_channel *channel, uint32_t handle,
			uint32_t *events_taken)
{
	struct group *group = index_find(&manager->groups, handle, struct group, handle);

	if (!group)
		return fail(ENOENT, "there is no group %u", handle);
	if (group->id->channel != channel)
		return fail(EINVAL, "group %u is on another channel", handle);
	*events_taken = group->events_taken;
	leave(group);
	return 0;
}
