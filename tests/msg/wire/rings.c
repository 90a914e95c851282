/* Callers that choose shm, and then pass unfit memory or damage the rings. */
#include "msg/transport/shm/ring.h"
#include "util/fd_passing.h"
#include "util/local.h"
#include "wire/by_hand.h"

#include <fcntl.h>
#include <sys/mman.h>

#define OVER_SHM ADV_OPTS(ep, .device = "shm")
#define RINGS_SIZE ((off_t)sizeof(struct shared_rings))

enum { TAG = 7, PROPER_SEALS = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL };

struct visitor {
	int socket, doorbell;
};

static int make_memory(off_t size, int seals)
{
	const int fd = memfd_create("rings", MFD_CLOEXEC | MFD_ALLOW_SEALING);

	require(fd >= 0 && ftruncate(fd, size) == 0 && fcntl(fd, F_ADD_SEALS, seals) == 0,
		"cannot make a memfd: %m");
	return fd;
}

/* Passes `memory` as a dialler passes its rings, and `doorbell` unless that is -1. */
static struct visitor visit(struct node *server, int memory, int doorbell)
{
	const struct record hello = genuine_hello(OVER_SHM);
	const int socket = call_with(server, &hello), postbox = local_open(SOCK_DGRAM);
	const struct hello welcome = read_record(socket).hello;
	const struct name name = local_name("adverb-shm-%016" PRIx64, welcome.incarnation);
	int pair[2];

	require(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) == 0 &&
			connect(postbox, &name.any, name.length) == 0,
		"cannot reach the server's socket for rings: %m");
	assert_int_equal(fds_send(postbox, &welcome.secret, sizeof(welcome.secret),
				  (int[]){ memory, doorbell >= 0 ? doorbell : pair[1] }, 2),
			 0);
	close(postbox);
	close(pair[1]);
	return (struct visitor){ socket, pair[0] };
}

static void expect_cut_off(const struct visitor *visitor, const char *cause)
{
	const struct record record = read_record(visitor->socket);

	assert_int_equal(record.type, RECORD_GOODBYE);
	assert_int_equal(record.goodbye.reason, FAREWELL_PROTOCOL);
	require(strstr(record.goodbye.cause, cause), "the cause is \"%s\"", record.goodbye.cause);
	close(visitor->socket);
	close(visitor->doorbell);
}

MSG_TEST(memory_that_is_short_or_wrongly_sealed_ends_only_that_connection)
{
	struct node *server = node_open(OVER_SHM), *client = node_join(server, OVER_SHM);
	const int unfit[] = {
		make_memory(RINGS_SIZE - LAYOUT_PAGE, PROPER_SEALS),
		make_memory(0, PROPER_SEALS),
		make_memory(RINGS_SIZE, 0),
		make_memory(RINGS_SIZE, F_SEAL_GROW | F_SEAL_SEAL),
		make_memory(RINGS_SIZE, PROPER_SEALS | F_SEAL_WRITE),
		make_memory(RINGS_SIZE, PROPER_SEALS | F_SEAL_FUTURE_WRITE),
		open("/dev/zero", O_RDWR | O_CLOEXEC),
	};

	for_each(memory, unfit) {
		const struct visitor visitor = visit(server, *memory, -1);

		expect_cut_off(&visitor, "too small, or wrongly sealed");
		close(*memory);
	}

	const int memory = make_memory(RINGS_SIZE, PROPER_SEALS);
	const struct visitor visitor = visit(server, memory, memory);

	expect_cut_off(&visitor, "doorbell");
	close(memory);
	poll_until(node_counter(server, "refused_protocol") == ARRAY_SIZE(unfit) + 1);
	expect_no_event(server, 0);
	expect_connected(server, client);
}

MSG_TEST(a_caller_that_dies_as_it_passes_its_rings_harms_nobody)
{
	struct node *server = node_open(OVER_SHM), *client = node_join(server, OVER_SHM);
	const int memory = make_memory(RINGS_SIZE, PROPER_SEALS);
	int pair[2];

	require(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) == 0, "socketpair: %m");
	close(pair[0]);

	const struct visitor visitor = visit(server, memory, pair[1]);

	settle();
	close(visitor.socket);
	poll_until(node_counter(server, "refused_setup") == 1);
	expect_no_event(server, 0);
	expect_connected(server, client);
	close(visitor.doorbell);
	close(pair[1]);
	close(memory);
}

enum damage { WRONG_STAMP, OVERLONG_BODY, UNKNOWN_TYPE, IMPOSSIBLE_POSITION, DAMAGES };

/* Returns the words of the cause. */
static const char *do_damage(struct node *server, adv_peer peer, struct shared_rings *shared,
			     struct ring_writer *writer, enum damage damage)
{
	switch (damage) {
	case WRONG_STAMP:
		writer->ring->slots[writer->at.slots].header = ring_stamp(writer->at.slots + 1);
		return "damaged";
	case OVERLONG_BODY:
		ring_publish(writer, &(struct packet){ 0, PACKET_BODY_MAX + 1, PACKET_EAGER, 0 });
		return "damaged";
	case UNKNOWN_TYPE:
		ring_publish(writer, &(struct packet){ .type = PACKET_TYPES });
		return "unknown type";
	default:
		/* The server looks at the position when its ring is full, or has fallen idle. */
		shared->controls[1].taken = UINT32_MAX / 2;
		must(adv_send(server->ep, peer, 0, NULL, 0, NULL, NULL));
		return "impossible";
	}
}

MSG_TEST(a_damaged_ring_ends_only_that_connection)
{
	struct node *server = node_open(OVER_SHM), *client = node_join(server, OVER_SHM);

	for (enum damage damage = 0; damage < DAMAGES; damage++) {
		const int memory = make_memory(RINGS_SIZE, PROPER_SEALS);
		const struct visitor visitor = visit(server, memory, -1);
		const adv_peer peer = await_event(server, ADV_EV_PEER_UP).peer;
		struct shared_rings *shared =
			mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);

		require(shared != MAP_FAILED, "mmap: %m");
		require(ftruncate(memory, 0) != 0, "memory that is in use has shrunk");

		struct ring_writer writer = { &shared->rings[0], &shared->controls[0],
					      .limit = { RING_SLOTS, RING_BYTES } };

		pattern_fill(ring_reserve(&writer, SMALL), SMALL, message_key(TAG, SMALL), 0);
		ring_publish(&writer, &(struct packet){ TAG, SMALL, PACKET_EAGER, 0 });
		send(visitor.doorbell, "", 1, MSG_NOSIGNAL);
		expect_message(receive_from(server, peer, TAG, SMALL, NULL), TAG, SMALL);

		const char *cause = do_damage(server, peer, shared, &writer, damage);

		send(visitor.doorbell, "", 1, MSG_NOSIGNAL);

		const struct adv_event down = await_event(server, ADV_EV_PEER_DOWN);

		assert_true(down.peer == peer && down.status == -EPROTO);
		expect_words(server, &down, cause);
		expect_cut_off(&visitor, cause);
		munmap(shared, sizeof(*shared));
		close(memory);
	}
	assert_int_equal(node_counter(server, "refused_protocol"), DAMAGES);
	expect_connected(server, client);
}
