/* The library as a guest: on a coroutine's stack, and beside other clients of its server. */
#include "rig/remote.h"
#include "rig/rig.h"

#include <sys/mman.h>
#include <ucontext.h>

enum { STACK = 16 * KIB, GUARD = 64 * KIB };

static struct adv_ep *open_endpoint(const char *tune)
{
	struct adv_ep *ep = NULL;

	adv_open("localhost:0", TUNE(tune), &ep);
	return ep;
}

static volatile bool has_finished;

/* Nothing here may assert, since cmocka's own needs are greater. */
static void make_every_kind_of_call(void)
{
	static char text[ADV_ADDR_MAX], dump[4 * KIB], from[LARGE], to[LARGE];
	struct adv_ep *server = open_endpoint(NULL), *client = open_endpoint(NULL);
	struct adv_event event;
	struct adv_mem *mem;
	struct adv_key key;
	adv_peer peer;
	void *memory;

	if (!server || !client || open_endpoint("wrong=1") ||
	    adv_address(server, text, sizeof(text)) < 0 || adv_connect(client, text, NULL, &peer) ||
	    adv_mem_alloc(server, LARGE, READ_WRITE | ADV_REMOTE_ATOMIC, &memory, &mem) ||
	    adv_mem_key(mem, &key))
		return;
	const adv_op ops[] = {
		adv_send(client, peer, 1, from, LARGE, NULL, NULL),
		adv_put(client, peer, &key, 8, IOV(from, LARGE - 8), 1, NULL, NULL),
		adv_get(client, peer, &key, 8, IOV(dump, sizeof(dump)), 1, NULL, FLAGS(ADV_FENCE)),
		adv_fetch_add(client, peer, &key, 0, 1, NULL, NULL),
	};
	bool succeeded =
		!adv_wait(server, adv_recv(server, ADV_ANY_PEER, 1, to, LARGE, NULL, NULL), NULL);
	for_each(op, ops)
		succeeded &= !adv_wait(client, *op, NULL);
	succeeded &= adv_peer_dump(client, peer, dump, sizeof(dump)) > 0 && !adv_mem_release(mem) &&
		     !adv_close(server, ADV_FOREVER);
	while (adv_poll(client, &event, 1, TEST_PATIENCE) == 1 && event.type != ADV_EV_PEER_DOWN)
		continue;
	has_finished = succeeded && *adv_explain(client, &event) && !adv_close(client, 0);
}

MSG_TEST(every_call_fits_a_small_stack)
{
	skip_unless(!ANY_SANITIZER, "a sanitizer needs more stack");
	uint8_t *memory = mmap(NULL, GUARD + STACK, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	ucontext_t test, coroutine;

	assert_int_equal(mprotect(memory + GUARD, STACK, PROT_READ | PROT_WRITE), 0);
	getcontext(&coroutine);
	coroutine.uc_stack = (stack_t){ .ss_sp = memory + GUARD, .ss_size = STACK };
	coroutine.uc_link = &test;
	makecontext(&coroutine, make_every_kind_of_call, 0);
	swapcontext(&test, &coroutine);
	munmap(memory, GUARD + STACK);
	require(has_finished, "%s", adv_last_error());
}

static const char secret[] = "for the other client alone";

static bool mappings_hold(const char *text)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	char line[512];
	bool found = false;

	while (fgets(line, sizeof(line), maps)) {
		char *rest;
		const uintptr_t start = strtoul(line, &rest, 16),
				end = strtoul(rest + 1, &rest, 16);

		if (rest[1] == 'r' && rest[4] == 's')
			found |= memmem(pointer_from(start), end - start, text, strlen(text)) !=
				 NULL;
	}
	fclose(maps);
	return found;
}

static void look_around(struct node *node, struct peer *parent, void *argument)
{
	(void)argument;
	for_each(length, small_and_large)
		expect_message(receive_next(node, LARGE), 1, *length);
	remote_await(parent);
	assert_false(mappings_hold(secret));
}

MSG_TEST(no_client_finds_anothers_messages_in_its_shared_memory)
{
	struct peer *child = remote_start(look_around, NULL);
	struct node *server = node_open(NULL);
	char *bytes = buffer_blank(LARGE);

	remote_accept(child, server);
	for_each(length, small_and_large)
		expect_done(server, send_message(server, 1, *length), 0);
	struct node *other = node_join(server, NULL);
	memcpy(bytes, secret, sizeof(secret));
	for (size_t length = sizeof(secret); length <= LARGE; length *= 2) {
		const struct receive receive = receive_message(other, 1, length);

		expect_done(server,
			    adv_send(server->ep, server->peer, 1, bytes, length, NULL,
				     FLAGS(ADV_QUEUE)),
			    0);
		expect_done(other, receive.op, 0);
	}
	peer_signal(child);
	peer_join(child);
}
