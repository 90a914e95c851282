/*
 * One end of the shared rings, whose peer writes packets, and garbage at any moment. This file
 * stands in for the core. Until the first garbage every packet must come whole and in order.
 */
#include "msg/transport/shm/polling.h"
#include "script.h"

#include <sys/mman.h>

enum { STEPS_MAX = 32 };

static struct loop loop;
static struct shm shm;
static struct shm_pipe pipe_in_test;
static struct shared_rings *shared;

/* The pipe has accepted, so it reads the first ring and writes the second. */
static struct run {
	struct ring_writer writer;
	struct ring_reader reader;
	uint32_t published, received, sent, taken;
	bool has_garbage, has_ended;
	bool is_hasty, scribbles_in_upcall;
} run;

static void check_within(const struct ring *ring, const uint8_t *body, uint32_t length)
{
	const size_t in_slots = (size_t)(body - (const uint8_t *)ring->slots);

	if (length > SLOT_BYTES)
		check(length <= PACKET_BODY_MAX &&
		      range_fits((size_t)(body - ring->bytes), length, RING_BYTES));
	else
		check(in_slots < sizeof(ring->slots) &&
		      in_slots % sizeof(struct slot) == offsetof(struct slot, bytes));
}

/* A packet's tag is its number and its length. Its first and last bytes are the number too. */
static struct packet fill(uint8_t *body, uint32_t length, uint32_t number)
{
	if (length > 0)
		body[0] = body[length - 1] = (uint8_t)number;
	return (struct packet){ (uint64_t)length << 32 | number, length, PACKET_EAGER, 0 };
}

static void check_filled(const struct packet *packet, const uint8_t *body, uint32_t number)
{
	const uint32_t length = packet->length;

	check(packet->tag == ((uint64_t)length << 32 | number) && packet->type == PACKET_EAGER);
	check(length == 0 || (body[0] == (uint8_t)number && body[length - 1] == (uint8_t)number));
}

static uint32_t choose_length(void)
{
	uint32_t noise;

	read_script(&noise, sizeof(noise));
	return (PACKET_BODY_MAX - (noise >> 4) % (PACKET_BODY_MAX + 1)) >> noise % 16;
}

/* ---- The peer's side ---- */

static void scribble(void)
{
	const uint32_t number = pipe_in_test.in.at.slots + choose(4);
	struct slot *slot = &shared->rings[0].slots[number % RING_SLOTS];
	struct ring_control *control = &shared->controls[choose(2)];
	const unsigned target = choose(6);
	uint64_t word;

	read_script(&word, sizeof(word));
	run.has_garbage = true;
	if (target == 0)
		slot->header = word;
	else if (target == 1)
		slot->header = word << 32 | ring_stamp(number);
	else if (target == 2)
		control->taken = word;
	else if (target == 3)
		control->taken += word & UINT64_C(0xfffff000003ff); /* nearly right */
	else if (target == 4)
		control->attention = (uint32_t)word % 4;
	else
		control->wants_room = (uint32_t)word;
}

static void publish(unsigned count, uint32_t length)
{
	for (uint8_t *body; count > 0 && ring_learn_room(&run.writer) &&
			    (body = ring_reserve(&run.writer, length));
	     count--) {
		const struct packet packet = fill(body, length, run.published++);

		ring_publish(&run.writer, &packet);
	}
	polling_resume(&pipe_in_test); /* as its doorbell would */
}

static void take_all(void)
{
	struct packet packet;
	const uint8_t *body;

	while (!run.has_garbage && ring_read(&run.reader, &packet, &body) == RING_PACKET)
		check_filled(&packet, body, run.taken++);
	check(run.has_garbage || run.taken == run.sent);
	ring_tell(&run.reader);
}

/* ---- The core's side ---- */

void pipe_received(struct peer *peer, const struct packet *packet, const uint8_t *body)
{
	(void)peer;
	check(!run.has_ended);
	check_within(&shared->rings[0], body, packet->length);
	if (!run.has_garbage)
		check_filled(packet, body, run.received++);
	if (run.scribbles_in_upcall && script.left > 0)
		scribble();
	loop.enough = run.is_hasty;
}

void pipe_violated(struct peer *peer, const char *fault)
{
	(void)peer;
	check(run.has_garbage && *fault);
	run.has_ended = true;
}

void pipe_has_room(struct peer *peer)
{
	(void)peer;
}

static void send_packets(unsigned count, uint32_t length)
{
	for (uint8_t *body; count > 0 && (body = shm_reserve(&pipe_in_test.pipe, length));
	     count--) {
		check_within(&shared->rings[1], body, length);

		const struct packet packet = fill(body, length, run.sent++);

		shm_commit(&pipe_in_test.pipe, &packet);
	}
}

static void take_step(void)
{
	const unsigned step = choose(10);
	const unsigned count = step < 2 ? choose(256) : 0;

	loop.enough = false;
	if (step == 0)
		publish(count, choose_length());
	else if (step == 1)
		send_packets(count, choose_length());
	else if (step == 2)
		take_all();
	else if (step == 3)
		scribble();
	else if (step == 4)
		run.scribbles_in_upcall = !run.scribbles_in_upcall;
	else if (step == 5)
		run.is_hasty = !run.is_hasty;
	else if (step == 6)
		shm_arm(&shm.transport);
	else if (step == 7 && pipe_in_test.housekeeping.running)
		timers_run(&loop.lazy_timers, pipe_in_test.housekeeping.due);
	else
		shm_progress(&shm.transport);
}

/* Both rings are empty, shortly before their positions wrap. */
static void start(void)
{
	const struct ring_position at = { 0U - choose(256), 0U - choose(256) * LAYOUT_PAGE };

	shm = (struct shm){ .transport.loop = &loop };
	pipe_in_test = (struct shm_pipe){
		.pipe.transport = &shm.transport, .shm = &shm, .shared = shared, .doorbell.fd = -1
	};
	memset(shared->controls, 0, sizeof(shared->controls));
	for (size_t i = 0; i < ARRAY_SIZE(shared->rings); i++)
		memset(shared->rings[i].slots, 0, sizeof(shared->rings[i].slots));
	polling_start(&pipe_in_test);
	run = (struct run){ .writer = { &shared->rings[0], &shared->controls[0], at, at },
			    .reader = { &shared->rings[1], &shared->controls[1], at, at } };
	pipe_in_test.in.at = pipe_in_test.out.at = pipe_in_test.out.limit = at;
	ring_tell(&pipe_in_test.in);
	ring_tell(&run.reader);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (!shared)
		shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE,
			      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	check(shared != MAP_FAILED);
	script = (struct script){ data, size };
	start();
	for (int steps = 0; steps < STEPS_MAX && script.left > 0 && !run.has_ended; steps++)
		take_step();
	shm_drain(&pipe_in_test.pipe);
	check(run.has_garbage || run.received == run.published);
	polling_stop(&pipe_in_test);
	return 0;
}
