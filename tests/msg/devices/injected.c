/* The device's own fault injection, turned on the library. */
#include "devices/device_test.h"

#include <adverb/device.h>

enum { GID_TABLE = 256 };

#define inject(spec) require(adv_device_fault(spec) == 0, "%s", adv_device_last_error())

static void clear_faults(void)
{
	inject("clear");
}

static void inject_for_test(const char *spec)
{
	at_test_end(clear_faults);
	inject(spec);
}

/* Uses up the fault if it has not struck yet, and returns whether it had. */
static bool has_struck(struct ibv_context *spare, unsigned nth)
{
	__be16 pkey;

	for (unsigned i = 0; i < nth; i++)
		if (adv_device_verbs()->query_pkey(spare, 1, 0, &pkey))
			return false;
	return true;
}

static bool ends_well(struct node *node, adv_op op)
{
	return op >= 0 && await_done(node, op).status == 0;
}

static bool try_one_sided(struct node *owner, struct node *user)
{
	uint64_t *words = buffer_blank(LARGE);
	struct adv_mem *mem;
	struct adv_key key;

	if (adv_mem_register(owner->ep, words, LARGE, READ_WRITE | ADV_REMOTE_ATOMIC, &mem) < 0)
		return false;
	must(adv_mem_key(mem, &key));
	return ends_well(user, put_bytes(user, &key, 0, buffer_blank(LARGE), LARGE)) &&
	       ends_well(user, adv_fetch_add(user->ep, user->peer, &key, 0, 1, NULL, NULL));
}

/* Opens, connects, and uses each kind of transfer. Any step may fail, but must come to an end. */
static bool try_everything(const char *tune)
{
	/* Plain "system" would go on to the second device. */
	const char *device = strcmp(run_device(), "system") == 0 ? "system:adverb0" : NULL;
	const struct adv_ep_opts *opts = ADV_OPTS(ep, .device = device, .tune = tune);
	struct node *server = node_try_open(opts), *client = node_try_open(opts);

	if (!server || !client)
		return false;

	const struct receive receive = receive_from(server, ADV_ANY_PEER, 1, LARGE, NULL);

	node_dial(client, node_address(server), NULL);
	if (!ends_well(client, send_with(client, 1, LARGE, NULL))) {
		adv_cancel(server->ep, receive.op);
		assert_true(await_done(server, receive.op).status < 0);
		return false;
	}
	expect_message(receive, 1, LARGE);
	return try_one_sided(server, client);
}

/* The runner checks descriptors, threads and mappings, and the sanitizers the heap. */
DEVICE_TEST(each_verb_fails_in_turn)
{
	static const char *const tunes[] = { "", "sharing=xrc,slots=8", "registration=bounce" };
	const struct adv_verbs *verbs = adv_device_verbs();
	struct ibv_device **devices = verbs->get_device_list(NULL);
	struct ibv_context *spare = verbs->open_device(devices[0]);

	verbs->free_device_list(devices);
	assert_non_null(spare);
	for_each(tune, tunes) {
		unsigned nth = 0, failures = 0, gid_failures = 0;

		for (bool struck = true; struck;) {
			char spec[64];

			snprintf(spec, sizeof(spec), "call=any,nth=%u", ++nth);
			inject_for_test(spec);

			const bool worked = try_everything(*tune);

			struck = has_struck(spare, nth);
			require(worked || struck, "it failed with no fault");
			failures += !worked;
			/* One entry of the GID table is like another, so only its ends are tried.
			 */
			if (!worked && strstr(adv_last_error(), "GIDs") && gid_failures++ % 2 == 0)
				nth += GID_TABLE - 2;
			clear_faults();
			nodes_close();
			buffers_free();
		}
		assert_in_range(failures, 20, nth - 4);
	}
	assert_int_equal(verbs->close_device(spare), 0);
}

DEVICE_TEST(a_link_stalls_while_the_port_is_down)
{
	struct node *a = node_open(NULL), *b = node_join(a, NULL);

	expect_connected(a, b);
	inject_for_test("event=port-down");
	await_event(a, ADV_EV_PEER_STALLED);
	assert_int_equal(send_with(a, 0, SMALL, NULL), 0);

	const adv_op large = send_message(a, 1, LARGE);

	expect_pending(a, large);
	inject("event=port-up");
	expect_up(a);
	expect_sequence(b, 0, 1);
	expect_message(receive_next(b, LARGE), 1, LARGE);
	expect_done(a, large, 0);
}

DEVICE_TEST(unplugging_ends_one_devices_connections_and_new_ones_take_the_other)
{
	const struct adv_ep_opts *both = ADV_OPTS(ep, .device = "adverb0,adverb1");
	struct node *a = node_open(both), *b = node_join(a, both);
	const adv_op pending = send_message(b, 0, LARGE);

	inject_for_test("event=unplug,device=adverb0");
	expect_done(b, pending, -ECONNRESET);
	assert_true(await_event(a, ADV_EV_PEER_DOWN).status < 0);
	assert_true(await_event(b, ADV_EV_PEER_DOWN).status < 0);
	node_connect(b, a);
	assert_string_equal(node_peer_info(b).device, "adverb1");
	expect_connected(a, b);
}

/* The thread that keeps time for faults stays for good, so it starts before any test counts. */
__attribute__((constructor)) static void prepare_the_device(void)
{
	setenv("ADVERB_DEVICES", "2", 1);
	adv_device_fault("event=replug,after=1000s; clear");
}
