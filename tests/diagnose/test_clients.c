/* Clients of several devices, and hot-plug. */
#include "device/traffic.h"
#include "support/census.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { DEVICES = 3, SIZE = 4096 };

struct tally {
	int adds, removes;
	int refuses_at; /* the number of the call that fails, from 1 */
	int returns;	/* adds that found their data from before */
	struct ibv_device *devices[DEVICES];
	struct node nodes[DEVICES];
};

static size_t index_of(const struct ibv_context *context)
{
	return strtoul(context->device->name + strlen("adverb"), NULL, 10);
}

static int add(const struct adv_device_client *client, struct ibv_context *context)
{
	struct tally *tally = client->user;
	struct node *node = &tally->nodes[index_of(context)];

	if (--tally->refuses_at == 0)
		return ENOSPC;
	tally->adds++;
	tally->returns += adv_device_client_data(client, context->device) == node;
	tally->devices[index_of(context)] = context->device;
	assert_ok(adv_device_set_client_data(client, context->device, node));
	assert_int_equal(adv_device_unregister_client(client), EDEADLK);
	*node = (struct node){ .context = context, .type = IBV_QPT_RC };
	node->pd = made(verbs->alloc_pd(context));
	node->mr = region_create(node->pd, SIZE, FULL_ACCESS);
	node->bytes = node->mr->addr;
	node_replace_cq(node, CQ_DEPTH);
	return 0;
}

static void remove_node(const struct adv_device_client *client, struct ibv_context *context)
{
	struct node *node = adv_device_client_data(client, context->device);

	((struct tally *)client->user)->removes++;
	node_close_beside(node);
	assert_ok(verbs->destroy_cq(node->cq));
	assert_ok(verbs->dealloc_pd(node->pd));
}

static struct adv_device_client client_of(const char *name, struct tally *tally)
{
	return (struct adv_device_client){ name, add, remove_node, tally };
}

TEST(a_client_gets_each_device_and_they_reach_each_other)
{
	struct tally tally = { 0 };
	const struct adv_device_client client = client_of("one", &tally);

	assert_ok(adv_device_register_client(&client));
	assert_int_equal(tally.adds, DEVICES);
	assert_int_not_equal(verbs->get_device_guid(tally.devices[0]),
			     verbs->get_device_guid(tally.devices[2]));
	nodes_connect(&tally.nodes[0], &tally.nodes[2], connection_defaults());
	deliver(&tally.nodes[0], &tally.nodes[2], 1, SIZE);
	assert_ok(adv_device_unregister_client(&client));
	assert_int_equal(tally.removes, DEVICES);
	assert_int_equal(adv_device_unregister_client(&client), ENOENT);
}

TEST(names_are_unique_and_short)
{
	struct tally tally = { 0 };
	char name[ADV_DEVICE_CLIENT_NAME_MAX + 2] = "";
	const struct adv_device_client client = client_of(name, &tally), twin = client;

	memset(name, 'n', sizeof(name) - 1);
	assert_int_equal(adv_device_register_client(&client), EINVAL);
	name[ADV_DEVICE_CLIENT_NAME_MAX] = '\0';
	assert_ok(adv_device_register_client(&client));
	assert_int_equal(adv_device_register_client(&client), EPERM);
	assert_int_equal(adv_device_register_client(&twin), EPERM);
	assert_null(adv_device_client_data(&twin, tally.devices[0]));
	assert_null(adv_device_client_data(&client, &(struct ibv_device){ 0 }));
	assert_ok(adv_device_unregister_client(&client));
}

TEST(a_failure_midway_removes_what_was_added)
{
	struct tally tally = { .refuses_at = 2 };
	const struct adv_device_client client = client_of("fussy", &tally);

	assert_int_equal(adv_device_register_client(&client), ENOSPC);
	assert_int_equal(tally.adds, 1);
	assert_int_equal(tally.removes, 1);
	assert_ok(adv_device_register_client(&client));
	assert_ok(adv_device_unregister_client(&client));
	assert_int_equal(tally.removes, 1 + DEVICES);
}

TEST(devices_can_come_after_their_clients_and_keep_their_data)
{
	struct tally first = { 0 }, second = { 0 };
	const struct adv_device_client one = client_of("one", &first),
				       other = client_of("other", &second);

	assert_ok(adv_device_fault("event=unplug"));
	assert_ok(adv_device_register_client(&one));
	assert_ok(adv_device_register_client(&other));
	assert_int_equal(first.adds, 0);
	assert_ok(adv_device_fault("event=replug"));
	assert_ok(adv_device_fault("event=unplug,device=adverb1"));
	assert_true(first.removes == 1 && second.removes == 1);
	assert_ok(adv_device_fault("event=replug,device=adverb1"));
	assert_true(first.adds == DEVICES + 1 && first.returns == 1 && second.returns == 1);
	assert_ok(adv_device_unregister_client(&one));
	assert_ok(adv_device_unregister_client(&other));
}

static _Atomic unsigned writes;

static void *write_until_unplugged(void *argument)
{
	const struct node *node = argument;
	int error;

	while ((error = work_post(node, work_for(node, IBV_WR_RDMA_WRITE, 1, 0, SIZE))) == 0) {
		completion_await(node->cq);
		writes++;
	}
	require(error == ENXIO, "a post fails with errno %d", error);
	return NULL;
}

static void unplug_under_load(void)
{
	struct node a, b;
	pthread_t thread;

	pair_open(&a, &b, SIZE);
	writes = 0;
	assert_ok(pthread_create(&thread, NULL, write_until_unplugged, &a));
	while (writes < 10)
		pause_for(100 * MICROSECOND);
	assert_ok(adv_device_fault("event=unplug,device=adverb0"));
	assert_ok(pthread_join(thread, NULL));
	pair_close(&a, &b);
	assert_ok(adv_device_fault("event=replug"));
}

TEST(unplugging_under_load_leaks_nothing)
{
	unplug_under_load();

	const struct census before = census_take();

	for (int i = 0; i < 20; i++)
		unplug_under_load();
	census_await(before);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_client_gets_each_device_and_they_reach_each_other),
		cmocka_unit_test(names_are_unique_and_short),
		cmocka_unit_test(a_failure_midway_removes_what_was_added),
		cmocka_unit_test(devices_can_come_after_their_clients_and_keep_their_data),
		cmocka_unit_test(unplugging_under_load_leaks_nothing),
	};

	setenv("ADVERB_DEVICES", "3", 1);
	return run_device_tests(argc, argv, tests);
}
