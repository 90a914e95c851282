/*
 * Seeded transfers between two processes, of every size and scatter-gather shape. Both derive
 * the same plan from the seed, and check the bytes between the pieces as well as those in them.
 */
#include "traffic.h"

#include "support/prng.h"

#include <inttypes.h>

enum {
	LARGEST = 5 * MIB,
	GAP_MAX = 70,
	REGION = 12 * MIB,
	BATCH_MAX = 16,
	BYTES_PER_TEST = (THREAD_SANITIZER ? 32 : 256) * MIB,
	BACKGROUND = 0, /* the pattern around the pieces; messages count from 1 */
};

struct shape {
	struct ibv_sge pieces[QUEUE_SGES]; /* addresses are offsets in the region */
	int count;
	size_t start, end;
};

struct message {
	uint64_t id;
	size_t length;
	struct shape requester, responder;
};

/* Messages in flight together. */
struct batch {
	struct message messages[BATCH_MAX];
	size_t count;
};

struct plan {
	struct prng prng;
	enum ibv_wr_opcode opcode;
	uint64_t messages, bytes;
};

static size_t pick_length(struct prng *prng)
{
	static const size_t thresholds[] = { 48, 4 * KIB, 16 * KIB, 64 * KIB, 256 * KIB };

	if (prng_one_in(prng, 100))
		return prng_one_in(prng, 2) ? prng_below(prng, LARGEST)
					    : 2 * MIB - 2 + prng_below(prng, 5);
	if (prng_one_in(prng, 2))
		return prng_below(prng, UINT64_C(1) << prng_below(prng, 18));

	size_t threshold = thresholds[prng_below(prng, ARRAY_SIZE(thresholds))];
	size_t spread = prng_one_in(prng, 2) ? 1 : 48;

	return prng_between(prng, threshold - spread, threshold + spread);
}

/* Some pieces come out empty, and few aligned. */
static struct shape pick_shape(struct prng *prng, size_t start, size_t length, int most_pieces)
{
	struct shape shape = { .count = 1, .start = start, .end = start };

	if (prng_one_in(prng, 2))
		shape.count = (int)prng_between(prng, 1, (uint64_t)most_pieces);
	for (int i = 0; i < shape.count; i++) {
		size_t size = prng_below(prng, prng_one_in(prng, 3) ? min_u64(length, 3) + 1
								    : length + 1);

		if (i == shape.count - 1)
			size = length;
		shape.end += prng_below(prng, GAP_MAX);
		shape.pieces[i] = (struct ibv_sge){ .addr = shape.end, .length = (uint32_t)size };
		shape.end += size;
		length -= size;
	}
	shape.end += GAP_MAX;
	return shape;
}

static bool next_batch(struct plan *plan, struct batch *batch)
{
	const bool send = plan->opcode == IBV_WR_SEND;
	const size_t wanted = prng_between(&plan->prng, 1, BATCH_MAX);
	size_t used = 0;

	for (batch->count = 0; batch->count < wanted && used < REGION / 2; batch->count++) {
		struct message *message = &batch->messages[batch->count];
		const size_t length = pick_length(&plan->prng);
		const size_t spare = send ? prng_below(&plan->prng, 3) * 50 : 0;

		message->id = ++plan->messages;
		message->length = length;
		message->requester = pick_shape(&plan->prng, used, length, QUEUE_SGES);
		message->responder =
			pick_shape(&plan->prng, used, length + spare, send ? QUEUE_SGES : 1);
		used += length + spare + (QUEUE_SGES + 1) * GAP_MAX;
		plan->bytes += length;
	}
	return plan->bytes < BYTES_PER_TEST;
}

enum action { FILL, CHECK };

static void apply(enum action action, uint8_t *bytes, size_t length, uint64_t key, size_t offset)
{
	if (action == FILL)
		pattern_fill(bytes, length, key, offset);
	else
		assert_pattern(bytes, length, key, offset);
}

/* The message's first `length` bytes in the pieces, and the background everywhere else. */
static void lay_out(enum action action, const struct node *node, const struct shape *shape,
		    uint64_t id, size_t length)
{
	size_t at = shape->start, done = 0;

	for (int i = 0; i < shape->count; i++) {
		const struct ibv_sge *piece = &shape->pieces[i];
		const size_t size = min_u64(piece->length, length - done);

		apply(action, node->bytes + at, piece->addr - at, BACKGROUND, at);
		apply(action, node->bytes + piece->addr, size, id, done);
		at = piece->addr + size;
		done += size;
	}
	apply(action, node->bytes + at, shape->end - at, BACKGROUND, at);
}

static struct shape placed(const struct node *node, struct shape shape)
{
	for (int i = 0; i < shape.count; i++)
		shape.pieces[i] = piece_of(node->mr, shape.pieces[i].addr, shape.pieces[i].length);
	return shape;
}

static void post_scattered_receive(const struct node *node, const struct message *message)
{
	struct shape shape = placed(node, message->responder);
	struct ibv_recv_wr wr = { message->id, .sg_list = shape.pieces, shape.count }, *refused;

	assert_ok(ibv_post_recv(node->qp, &wr, &refused));
}

static void respond_to_batch(const struct node *node, struct peer *parent,
			     const struct batch *batch, enum ibv_wr_opcode opcode)
{
	const struct message *const end = batch->messages + batch->count;

	for (const struct message *message = batch->messages; message < end; message++) {
		lay_out(FILL, node, &message->responder, message->id,
			opcode == IBV_WR_RDMA_READ ? message->length : 0);
		if (opcode == IBV_WR_SEND)
			post_scattered_receive(node, message);
	}
	node_settle(node);
	peer_signal(parent);
	/* One-sided work finds this process asleep, outside the library. */
	if (opcode != IBV_WR_SEND)
		peer_await(parent);
	node_settle(node);
	for (const struct message *message = batch->messages; message < end; message++) {
		if (opcode == IBV_WR_SEND)
			assert_int_equal(expect_success(node, message->id).byte_len,
					 message->length);
		lay_out(CHECK, node, &message->responder, message->id, message->length);
	}
}

static void respond(struct peer *parent, void *argument)
{
	struct plan *plan = argument;
	struct batch batch;
	struct node node;

	node_open(&node, REGION);
	node_connect_to_peer(&node, parent);
	while (next_batch(plan, &batch))
		respond_to_batch(&node, parent, &batch, plan->opcode);
	peer_await(parent);
	node_close(&node);
}

static void request_batch(const struct node *node, struct peer *peer, const struct batch *batch,
			  enum ibv_wr_opcode opcode)
{
	const struct message *const end = batch->messages + batch->count;

	for (const struct message *message = batch->messages; message < end; message++)
		lay_out(FILL, node, &message->requester, message->id,
			opcode == IBV_WR_RDMA_READ ? 0 : message->length);
	peer_await(peer);
	for (const struct message *message = batch->messages; message < end; message++) {
		struct shape shape = placed(node, message->requester);
		struct work work =
			work_for(node, opcode, message->id, message->responder.pieces[0].addr, 0);

		work.wr.sg_list = shape.pieces;
		work.wr.num_sge = shape.count;
		assert_ok(work_post(node, work));
	}
	for (const struct message *message = batch->messages; message < end; message++) {
		expect_success(node, message->id);
		lay_out(CHECK, node, &message->requester, message->id, message->length);
	}
	if (opcode != IBV_WR_SEND)
		peer_signal(peer);
}

static void assert_path_taken(const struct node *node, enum ibv_wr_opcode opcode)
{
	enum path taken = expected_path;

	if (taken == PATH_UNSPECIFIED)
		return;
	if (opcode == IBV_WR_SEND)
		taken = PATH_RING;
	for (enum path path = PATH_MAPPED; path <= PATH_RING; path++) {
		const uint64_t bytes = device_counter(node->context, path_counter(path));

		/* Small and early transfers may take a later path, but none an earlier one. */
		require(path == taken ? bytes > BYTES_PER_TEST / 16 : path > taken || bytes == 0,
			"%s is %" PRIu64, path_counter(path), bytes);
	}
}

static void run_plan(enum ibv_wr_opcode opcode)
{
	struct plan plan = { .prng = prng_seeded(), .opcode = opcode };
	struct peer peer = peer_start(respond, &plan);
	struct batch batch;
	struct node node;

	node_open(&node, REGION);
	node_connect_to_peer(&node, &peer);
	while (next_batch(&plan, &batch))
		request_batch(&node, &peer, &batch, opcode);
	assert_path_taken(&node, opcode);
	peer_signal(&peer);
	peer_join(&peer);
	node_close(&node);
}

TEST(sends_of_any_shape)
{
	run_plan(IBV_WR_SEND);
}

TEST(writes_of_any_shape)
{
	run_plan(IBV_WR_RDMA_WRITE);
}

TEST(reads_of_any_shape)
{
	run_plan(IBV_WR_RDMA_READ);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(sends_of_any_shape),
		cmocka_unit_test(writes_of_any_shape),
		cmocka_unit_test(reads_of_any_shape),
	};

	return run_device_tests(argc, argv, tests);
}
