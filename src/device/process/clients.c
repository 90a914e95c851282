#include "device/process/clients.h"

#include "adverb/device.h"
#include "device/context/context.h"
#include "device/process/control_thread.h"
#include "device/process/plug.h"
#include "device/process/process.h"
#include "diagnose/log.h"

#include <stdlib.h>

struct record {
	struct list_node node;
	const struct adv_device_client *client;
	struct ibv_context *contexts[DEVICES_MAX];
	void *data[DEVICES_MAX];
};

/*
 * The list changes under both this mutex and the hot-plug lock. No callback runs under this mutex.
 */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct list records;

/* The clients' contexts stay with the parent. */
static void forget_in_child(void)
{
	mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	list_for_each(struct record, record, &records, node)
		free(record);
	records = (struct list){ 0 };
}

static void prepare_for_fork(void)
{
	pthread_atfork(NULL, NULL, forget_in_child);
}

static struct record *find(const struct adv_device_client *client)
{
	list_for_each(struct record, record, &records, node)
		if (record->client == client)
			return record;
	return NULL;
}

static int add_device(struct record *record, struct device *device)
{
	struct ibv_context *context = adv_device_verbs()->open_device(&device->ibv);

	if (!context)
		return negative_errno();

	const int error = abs(record->client->add(record->client, context));

	if (error == 0) {
		record->contexts[device->index] = context;
		return 0;
	}
	adv_device_verbs()->close_device(context);
	return fail(error, "the client '%s' has refused %s: %m", record->client->name,
		    device->ibv.name);
}

static void remove_device(struct record *record, int index)
{
	struct ibv_context *context = record->contexts[index];

	if (!context)
		return;
	record->contexts[index] = NULL;
	record->client->remove(record->client, context);
	adv_device_verbs()->close_device(context);
}

void clients_gain_device(struct device *device)
{
	list_for_each(struct record, record, &records, node)
		if (add_device(record, device))
			log_error("%s", error_sentence());
}

void clients_lose_device(const struct device *device)
{
	list_for_each(struct record, record, &records, node)
		remove_device(record, device->index);
}

static void dismiss(struct record *record)
{
	for (int index = devices_count(); index-- > 0;)
		remove_device(record, index);
	pthread_mutex_lock(&mutex);
	list_remove(&records, &record->node);
	pthread_mutex_unlock(&mutex);
	free(record);
}

static int enrol(const struct adv_device_client *client)
{
	list_for_each(struct record, other, &records, node)
		if (strcmp(other->client->name, client->name) == 0)
			return fail(EPERM, "the client '%s' is registered already", client->name);

	struct record *record = calloc(1, sizeof(*record));

	if (!record)
		return fail(ENOMEM, "no memory for a client");
	record->client = client;
	pthread_mutex_lock(&mutex);
	list_append(&records, &record->node);
	pthread_mutex_unlock(&mutex);
	for (int index = 0; index < devices_count(); index++) {
		const int ret =
			device_at(index)->unplugged ? 0 : add_device(record, device_at(index));

		if (ret) {
			dismiss(record);
			return ret;
		}
	}
	return 0;
}

EXPORT int adv_device_register_client(const struct adv_device_client *client)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	if (!client || !client->name || !client->add || !client->remove)
		return verbs_status(fail(EINVAL, "a client needs a name and both callbacks"));
	if (!*client->name || strlen(client->name) > ADV_DEVICE_CLIENT_NAME_MAX)
		return verbs_status(fail(EINVAL, "a client's name has 1 to %d bytes",
					 ADV_DEVICE_CLIENT_NAME_MAX));
	pthread_once(&once, prepare_for_fork);
	/* The hold keeps a callback that closes a context from waiting for the control thread's
	 * end. */
	if (process_prepare() || control_thread_hold())
		return errno;

	int ret = plug_lock();

	if (ret == 0) {
		ret = enrol(client);
		plug_unlock();
	}
	if (ret)
		control_thread_release();
	return verbs_status(ret);
}

EXPORT int adv_device_unregister_client(const struct adv_device_client *client)
{
	if (plug_lock())
		return EDEADLK;

	struct record *record = find(client);
	const bool found = record != NULL;

	if (found)
		dismiss(record);
	plug_unlock();
	if (!found)
		return verbs_status(fail(ENOENT, "the client is not registered"));
	control_thread_release();
	return 0;
}

EXPORT int adv_device_set_client_data(const struct adv_device_client *client,
				      const struct ibv_device *device, void *data)
{
	pthread_mutex_lock(&mutex);

	struct record *record = device_of(device) ? find(client) : NULL;

	if (record)
		record->data[device_of(device)->index] = data;
	pthread_mutex_unlock(&mutex);
	return record ? 0 : verbs_status(fail(ENOENT, "the client or the device is unknown"));
}

EXPORT void *adv_device_client_data(const struct adv_device_client *client,
				    const struct ibv_device *device)
{
	pthread_mutex_lock(&mutex);

	const struct record *record = device_of(device) ? find(client) : NULL;
	void *data = record ? record->data[device_of(device)->index] : NULL;

	pthread_mutex_unlock(&mutex);
	return data;
}
