/* adverb/cm.h: ids in a port space of their own. */
#include "adverb/cm.h"

#include "cm/address.h"
#include "cm/channel.h"
#include "cm/id.h"
#include "cm/manager.h"
#include "util/error.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

EXPORT int adv_service_open(void)
{
	return adv_cm_open(O_CLOEXEC | O_NONBLOCK);
}

EXPORT void adv_service_close(int channel)
{
	if (adv_cm_close(channel))
		close(channel);
}

/* Takes the lock, even on failure. */
static int lock_for(enum call call, int fd, struct adv_cm_channel **channel)
{
	const int ret = adv_cm_admit(call);

	adv_cm_lock();
	return ret ? ret : adv_cm_find_channel(fd, channel);
}

static int lock_and_find(enum call call, int fd, uint32_t handle, struct adv_cm_id **id)
{
	struct adv_cm_channel *channel = NULL;
	const int ret = lock_for(call, fd, &channel);

	return ret ? ret : adv_cm_find(channel, handle, id);
}

static int unlock_with(int ret)
{
	adv_cm_unlock();
	return ret;
}

/* 0 for what this interface does not report. */
static enum adv_service_event_type type_of(enum adv_cm_event_type type)
{
	static const enum adv_service_event_type types[ADV_CM_INTERNAL + 1] = {
		[ADV_CM_CONNECT_REQUEST] = ADV_SERVICE_REQUEST,
		[ADV_CM_CONNECT_RESPONSE] = ADV_SERVICE_REPLY,
		[ADV_CM_ESTABLISHED] = ADV_SERVICE_ESTABLISHED,
		[ADV_CM_REJECTED] = ADV_SERVICE_REJECTED,
		[ADV_CM_UNREACHABLE] = ADV_SERVICE_UNREACHABLE,
		[ADV_CM_DISCONNECTED] = ADV_SERVICE_DISCONNECTED,
		[ADV_CM_DEVICE_REMOVAL] = ADV_SERVICE_DEVICE_REMOVED,
	};

	return types[type];
}

EXPORT int adv_service_next_event(int channel, struct adv_service_event *event)
{
	struct adv_cm_event taken;
	int ret;

	adv_cm_lock();
	do
		ret = channel_take_event(channel, &taken);
	while (ret == 0 && !type_of(taken.type));
	if (ret)
		return unlock_with(ret);

	const struct adv_cm_id *id =
		index_find(&manager->ids, taken.handle, struct adv_cm_id, handle);

	*event =
		(struct adv_service_event){ .type = type_of(taken.type),
					    .status = taken.status,
					    .id = taken.handle,
					    .peer_qpn = taken.params.qpn,
					    .cookie = taken.cookie,
					    .peer_gid = address_gid(&id->destination),
					    .responder_resources = taken.params.responder_resources,
					    .initiator_depth = taken.params.initiator_depth,
					    .length = taken.params.data.length };
	memcpy(event->data, taken.params.data.bytes, event->length);
	return unlock_with(0);
}

static int copy_data(struct adv_cm_data *to, const void *data, size_t length)
{
	if (length > sizeof(to->bytes))
		return fail(EINVAL, "%zu bytes of private data fit no message", length);
	to->length = (uint8_t)length;
	if (length > 0)
		memcpy(to->bytes, data, length);
	return 0;
}

static int copy_offer(struct adv_cm_params *params, const struct adv_service_offer *offer)
{
	*params = (struct adv_cm_params){ .qpn = offer->qpn,
					  .responder_resources = offer->responder_resources,
					  .initiator_depth = offer->initiator_depth,
					  .retry_count = offer->retry_count,
					  .rnr_retry_count = offer->rnr_retry_count,
					  .srq = offer->srq };
	return copy_data(&params->data, offer->data, offer->length);
}

static int check_cookie(uint64_t cookie)
{
	return cookie ? 0 : fail(EINVAL, "a cookie cannot be 0");
}

/* Takes the lock, even on failure. Sets `id` if there is one to destroy. */
static int lock_and_create(enum call call, int fd, uint64_t service_id, const union ibv_gid *gid,
			   uint64_t cookie, struct adv_cm_id **id)
{
	struct adv_cm_channel *channel = NULL;
	const int ret = lock_for(call, fd, &channel);

	if (ret || check_cookie(cookie))
		return ret ? ret : -EINVAL;
	*id = id_new(channel, SPACE_SERVICE, IBV_QPT_RC);
	if (!*id)
		return fail(ENOMEM, "no memory for an id");
	(*id)->cookie = cookie;
	(*id)->service = (struct service){ .id = service_id, .gid = *gid };
	(*id)->source = address_of_gid(gid);
	return id_attach(*id) ? 0 : id_refuse_address(*id);
}

static int unlock_with_id(int ret, struct adv_cm_id *id, uint32_t *handle)
{
	if (id && ret == 0)
		*handle = id->handle;
	else if (id)
		adv_cm_destroy(id);
	return unlock_with(ret);
}

EXPORT int adv_service_listen(int channel, uint64_t service_id, const union ibv_gid *gid,
			      uint64_t cookie, uint32_t *id)
{
	struct adv_cm_id *listener = NULL;
	int ret = lock_and_create(CALL_rdma_listen, channel, service_id, gid, cookie, &listener);

	if (listener && ret == 0)
		ret = id_listen(listener, 0);
	return unlock_with_id(ret, listener, id);
}

static int call(struct adv_cm_id *id, const union ibv_gid *destination,
		const struct adv_service_offer *offer)
{
	struct adv_cm_params params;
	int ret = copy_offer(&params, offer);

	id->destination = address_of_gid(destination);
	if (ret == 0 && (gid_is_multicast(destination) || address_is_wildcard(&id->destination)))
		ret = fail(EINVAL, "%s is no single host", address_text(&id->destination).text);
	if (ret == 0 && id_attach(id)) /* which gives a link-local destination its scope */
		ret = id_resolve(id);
	if (ret)
		return ret;
	id->path = id_path_to(id, *destination);
	id->state = ID_ROUTE_RESOLVED;
	return adv_cm_connect(id, &params);
}

EXPORT int adv_service_connect(int channel, uint64_t service_id, const union ibv_gid *source,
			       const union ibv_gid *destination,
			       const struct adv_service_offer *offer, uint64_t cookie, uint32_t *id)
{
	struct adv_cm_id *caller = NULL;
	int ret = lock_and_create(CALL_rdma_connect, channel, service_id, source, cookie, &caller);

	if (caller && ret == 0)
		ret = call(caller, destination, offer);
	return unlock_with_id(ret, caller, id);
}

EXPORT int adv_service_accept(int channel, uint32_t id, const struct adv_service_offer *offer,
			      uint64_t cookie)
{
	struct adv_cm_params params;
	struct adv_cm_id *found = NULL;
	int ret = lock_and_find(CALL_rdma_accept, channel, id, &found);

	if (ret == 0)
		ret = check_cookie(cookie);
	if (ret == 0)
		ret = copy_offer(&params, offer);
	return unlock_with(ret ? ret : adv_cm_accept(found, &params, cookie));
}

EXPORT int adv_service_confirm(int channel, uint32_t id, const void *data, size_t length)
{
	struct adv_cm_data copy;
	struct adv_cm_id *found = NULL;
	int ret = lock_and_find(CALL_rdma_establish, channel, id, &found);

	if (ret == 0)
		ret = copy_data(&copy, data, length);
	return unlock_with(ret ? ret : id_confirm(found, &copy));
}

EXPORT int adv_service_reject(int channel, uint32_t id, const void *data, size_t length)
{
	struct adv_cm_data copy;
	struct adv_cm_id *found = NULL;
	int ret = lock_and_find(CALL_rdma_reject, channel, id, &found);

	if (ret == 0)
		ret = copy_data(&copy, data, length);
	return unlock_with(ret ? ret : adv_cm_reject(found, 0, &copy));
}

EXPORT int adv_service_qp_attributes(int channel, uint32_t id, struct ibv_qp_attr *attr)
{
	struct adv_cm_id *found = NULL;
	int ret = lock_and_find(CALL_rdma_init_qp_attr, channel, id, &found);

	return unlock_with(ret ? ret : adv_cm_qp_attributes(found, attr));
}

EXPORT int adv_service_release(int channel, uint32_t id)
{
	struct adv_cm_id *found = NULL;
	int ret = lock_and_find(CALL_rdma_destroy_id, channel, id, &found);

	if (ret == 0)
		adv_cm_destroy(found);
	return unlock_with(ret);
}
