/* Making, moving and destroying ids, and their options. */
#include "cm/id.h"

#include "cm/channel.h"
#include "cm/manager.h"
#include "util/error.h"
#include "util/infiniband.h"
#include "util/random.h"

#include <stdlib.h>

enum { SPACE_IPOIB = 0x0002, SPACE_TCP = 0x0106, SPACE_UDP = 0x0111, SPACE_IB = 0x013f };
enum { ACK_TIMEOUT_MAX = 31 };

struct adv_cm_id *id_new(struct adv_cm_channel *channel, uint16_t port_space,
			 enum ibv_qp_type qp_type)
{
	struct adv_cm_id *id = malloc(sizeof(*id));

	if (!id)
		return NULL;
	*id = (struct adv_cm_id){ .channel = channel,
				  .port_space = port_space,
				  .qp_type = qp_type,
				  .psn = random_u64() & PSN_MASK,
				  .mtu = IBV_MTU_4096,
				  .claim = -1 };
	if (!index_add_new(&manager->ids, &id->handle)) {
		free(id);
		return NULL;
	}
	list_append(&channel->ids, &id->in_channel);
	list_append(&manager->every_id, &id->in_manager);
	return id;
}

EXPORT int adv_cm_create(struct adv_cm_channel *channel, uint16_t port_space,
			 enum ibv_qp_type qp_type, uint64_t cookie, uint32_t *handle)
{
	if (port_space == SPACE_TCP)
		qp_type = IBV_QPT_RC;
	else if (port_space == SPACE_UDP || port_space == SPACE_IPOIB)
		qp_type = IBV_QPT_UD;
	else if (port_space != SPACE_IB)
		return fail(EINVAL, "%#x is not a port space", port_space);

	struct adv_cm_id *id = id_new(channel, port_space, qp_type);

	if (!id)
		return fail(ENOMEM, "no memory for an id");
	id->cookie = cookie;
	*handle = id->handle;
	return 0;
}

EXPORT int adv_cm_find(const struct adv_cm_channel *channel, uint32_t handle, struct adv_cm_id **id)
{
	*id = index_find(&manager->ids, handle, struct adv_cm_id, handle);
	if (!*id || (*id)->unreported)
		return fail(ENOENT, "there is no id %u", handle);
	return (*id)->channel == channel ? 0 : fail(EINVAL, "id %u is on another channel", handle);
}

static void free_id(struct adv_cm_id *id)
{
	timer_stop(&manager->timers, &id->redial);
	if (id->connection)
		cm_release(id->connection, clock_now());
	list_remove(&id->channel->ids, &id->in_channel);
	list_remove(&manager->every_id, &id->in_manager);
	index_remove(&manager->ids, &id->handle);
	free(id);
}

EXPORT uint32_t adv_cm_destroy(struct adv_cm_id *id)
{
	uint32_t taken = id->events_taken;

	id_unbind(id);
	id_leave_groups(id);
	list_for_each(struct event, event, &id->events, in_id) {
		if (event->request) /* the program has never heard of it */
			free_id(event->request);
		event_discard(event);
	}
	free_id(id);
	return taken;
}

static void move_id(struct adv_cm_id *id, struct adv_cm_channel *channel)
{
	list_remove(&id->channel->ids, &id->in_channel);
	list_append(&channel->ids, &id->in_channel);
	id->channel = channel;
}

EXPORT uint32_t adv_cm_migrate(struct adv_cm_id *id, struct adv_cm_channel *channel)
{
	list_for_each(struct event, event, &id->events, in_id) {
		event_move(event, channel);
		if (event->request)
			move_id(event->request, channel);
	}
	move_id(id, channel);
	return id->events_taken;
}

EXPORT int adv_cm_set_option(struct adv_cm_id *id, enum adv_cm_option option, int value)
{
	switch (option) {
	case ADV_CM_TYPE_OF_SERVICE:
		id->type_of_service = (uint8_t)value;
		return 0;
	case ADV_CM_REUSE_ADDRESS:
		if (id->state != ID_IDLE && (!value || id->state == ID_LISTENING))
			return fail(EINVAL, "it is too late to change REUSEADDR");
		id->reuse_address = value;
		return 0;
	case ADV_CM_ONE_FAMILY:
		if (id->state != ID_IDLE && id->state != ID_BOUND)
			return fail(EINVAL, "it is too late to change AFONLY");
		id->one_family = value;
		id->one_family_set = true;
		return 0;
	case ADV_CM_ACK_TIMEOUT:
		if (id->qp_type != IBV_QPT_RC && id->qp_type != IBV_QPT_XRC_SEND)
			return fail(EINVAL, "only a reliable QP has an ACK timeout");
		if (value < 0 || value > ACK_TIMEOUT_MAX)
			return fail(EINVAL, "an ACK timeout is at most %d", ACK_TIMEOUT_MAX);
		id->ack_timeout = (uint8_t)value;
		id->ack_timeout_set = true;
		return 0;
	}
	return fail(ENOSYS, "there is no option %d", option);
}

EXPORT int adv_cm_post(struct adv_cm_id *id, enum adv_cm_event_type type, int status,
		       uint64_t argument)
{
	if (type != ADV_CM_USER && type != ADV_CM_INTERNAL)
		return fail(EINVAL, "a program cannot post an event of type %d", type);
	if (!id->cookie)
		return fail(EINVAL, "a request has no events until it is accepted");

	struct event *event = event_add(id, type, status);

	if (!event)
		return -ENOMEM;
	event->content.argument = argument;
	return 0;
}
