#include "cm/faults.h"

#include "cm/channel.h"
#include "cm/connect.h"
#include "cm/manager.h"
#include "device/process/plug.h"
#include "device/process/process.h"
#include "diagnose/fault/rules.h"
#include "diagnose/log.h"
#include "diagnose/outcome.h"
#include "util/error.h"

EXPORT int adv_cm_admit(enum call call)
{
	if (process_prepare() || rules_fail_call(call, ANY_DEVICE))
		return negative_errno();
	error_point_at("its arguments are not valid"); /* for a caller that finds them so itself */
	return 0;
}

EXPORT int adv_cm_outcome(enum call call, uint32_t handle, int result)
{
	outcome_status(call, result < 0 ? -result : 0, "%s%.0u", handle ? "id " : "", handle);
	return result;
}

bool faults_end_step(struct adv_cm_id *id, enum fault_cm outcome)
{
	static const struct {
		const char *name;
		enum adv_cm_event_type type;
		int status;
	} events[] = {
		[FAULT_ADDR_ERROR] = { "ADDR_ERROR", ADV_CM_ADDR_ERROR, -EHOSTUNREACH },
		[FAULT_ROUTE_ERROR] = { "ROUTE_ERROR", ADV_CM_ROUTE_ERROR, -ETIMEDOUT },
		[FAULT_UNREACHABLE] = { "UNREACHABLE", ADV_CM_UNREACHABLE, -ETIMEDOUT },
		[FAULT_REJECTED] = { "REJECTED", ADV_CM_REJECTED, CM_REJ_CONSUMER },
	};

	if (!rules_fail_cm(outcome) || !event_add(id, events[outcome].type, events[outcome].status))
		return false;
	log_error("id %u gets RDMA_CM_EVENT_%s, by an injected fault", id->handle,
		  events[outcome].name);
	return true;
}

bool faults_cut_off(void)
{
	const struct device *device = devices_best();

	return !device || port_is_down(device->index);
}

/* All that is left to do with such an id is to destroy it. */
static void lose_device(struct adv_cm_id *id)
{
	timer_stop(&manager->timers, &id->redial);
	if (id->connection)
		connect_disown(id->connection);
	id_unbind(id);
	id->device = NULL;
	id->state = ID_CONNECTING;
	if (id->cookie)
		event_add(id, ADV_CM_DEVICE_REMOVAL, 0);
}

static void device_removed(const struct device *device)
{
	adv_cm_lock();
	if (manager)
		list_for_each(struct adv_cm_id, id, &manager->every_id, in_manager)
			if (id->device == device)
				lose_device(id);
	adv_cm_unlock();
}

void faults_watch_devices(void)
{
	plug_on_removal(device_removed);
}
