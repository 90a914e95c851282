/*
 * A peer with a wild pointer: it overwrites its own view of the memory it shares. That may end
 * its connection, but the survivor lives and its other connection goes on unharmed.
 */
#include "echo.h"

#include "support/prng.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
	ROUNDS = THREAD_SANITIZER ? 16 : 64,
	MAPPINGS_MAX = 64,
	WORDS_MAX = 128 * KIB,
	FENCE = 4 * KIB,
	UNTOUCHED = 1
};

struct mapping {
	volatile uint32_t *words;
	size_t count;
};

static size_t find_shared_memory(struct mapping mappings[MAPPINGS_MAX])
{
	FILE *maps = fopen("/proc/self/maps", "re");
	size_t count = 0;
	char line[512];

	assert_non_null(maps);
	while (count < MAPPINGS_MAX && fgets(line, sizeof(line), maps)) {
		char *rest;
		const uint64_t start = strtoull(line, &rest, 16),
			       end = strtoull(rest + 1, &rest, 16);

		if (strncmp(rest, " rw-s", 5) == 0 && strstr(rest, "/memfd:"))
			mappings[count++] = (struct mapping){
				pointer_from(start),
				min_u64((end - start) / sizeof(uint32_t), WORDS_MAX),
			};
	}
	fclose(maps);
	return count;
}

/* Pure noise fails the first check it meets; damage to a few words in use gets further. */
__attribute__((no_sanitize("thread"))) static void scribble(struct mapping mapping,
							    struct prng *prng, uint64_t odds)
{
	for (size_t i = 0; i < mapping.count; i++) {
		const uint32_t old = mapping.words[i];

		if (odds > 1 && (old == 0 || !prng_one_in(prng, odds)))
			continue;

		const uint32_t noise = (uint32_t)prng_next(prng);
		const uint32_t choices[] = { noise, old ^ 1U << noise % 32, old + 1, UINT32_MAX };

		mapping.words[i] = choices[prng_below(prng, odds > 1 ? ARRAY_SIZE(choices) : 1)];
	}
}

/* Posts a little of everything and takes what has completed, however it ended. */
static void stir(const struct node *node, struct prng *prng)
{
	static const enum ibv_wr_opcode opcodes[] = { IBV_WR_SEND, IBV_WR_RDMA_WRITE,
						      IBV_WR_RDMA_WRITE_WITH_IMM,
						      IBV_WR_RDMA_READ };

	for (size_t i = 0; i < ARRAY_SIZE(opcodes); i++) {
		const size_t length = ECHO_MAX >> prng_below(prng, 17);

		try_receive(node, 0, piece_of(node->mr, 0, ECHO_MAX));
		work_post(node, work_for(node, opcodes[i], 0, 0, length));
	}
}

static void run_wild(struct peer *parent, void *argument)
{
	struct prng *prng = argument;
	struct mapping mappings[MAPPINGS_MAX];
	struct ibv_wc wc;
	struct node node;

	/* A process that the kernel lets write to another can hit any address there by mistake. */
	if (expected_path != PATH_RING)
		setenv("ADVERB_COPY", "mapped", 1);
	node_open(&node, ECHO_MAX);
	node_connect_to_peer(&node, parent);
	for (int done = 0; done < 100; done += completion_take(node.cq, &wc))
		stir(&node, prng);

	const size_t count = find_shared_memory(mappings);
	const uint64_t odds = prng_one_in(prng, 8) ? 1 : prng_between(prng, 4, 40);

	assert_true(count > 0);
	/* From here on this process may well crash, and has no more to say. */
	prctl(PR_SET_DUMPABLE, 0);
	close(STDERR_FILENO);
	peer_signal(parent);
	pause_for((int64_t)prng_below(prng, 2 * MILLISECOND));
	for (int pass = 0; pass < 8; pass++) {
		for (int i = 0; i < 4; i++)
			stir(&node, prng);
		for (size_t i = 0; i < count; i++) {
			if (prng_one_in(prng, 2))
				scribble(mappings[i], prng, odds);
		}
		while (ibv_poll_cq(node.cq, 1, &wc) > 0)
			continue;
	}
	_exit(0);
}

/* A round trip with the sound peer, whatever the other QP on the CQ is reporting. */
static void echo_amid_noise(const struct node *sound, uint64_t id)
{
	const int64_t deadline = clock_after(TEST_PATIENCE);

	echo_begin(sound, id, ECHO_MAX);
	for (int due = 2; due > 0;) {
		const struct ibv_wc wc = completion_await(sound->cq);

		require(clock_now() < deadline, "the sound connection has stalled");
		if (wc.qp_num != sound->qp->qp_num)
			continue;
		assert_int_equal(wc.status, IBV_WC_SUCCESS);
		assert_int_equal(wc.wr_id, id);
		due--;
	}
	echo_check(sound, id, ECHO_MAX);
}

static void outlast(const struct node *sound, struct peer *wild, struct prng *prng)
{
	static uint8_t memory[FENCE + ECHO_MAX + FENCE];
	const int64_t deadline = clock_after(TEST_PATIENCE);
	struct ibv_qp_init_attr init = node_qp_defaults(sound);
	struct node exposed = { .context = sound->context, .cq = sound->cq };

	/* In a domain of its own, so that no key the peer could hit on opens the sound region. */
	exposed.pd = verbs->alloc_pd(sound->context);
	exposed.bytes = memory + FENCE;
	exposed.mr = region_register(exposed.pd, exposed.bytes, ECHO_MAX, FULL_ACCESS);
	pattern_fill(memory, sizeof(memory), UNTOUCHED, 0);
	node_replace_qp(&exposed, &init);
	node_connect_to_peer(&exposed, wild);
	for (uint64_t id = 1; waitpid(wild->pid, NULL, WNOHANG) == 0; id++) {
		require(clock_now() < deadline, "the wild peer hangs");
		stir(&exposed, prng);
		echo_amid_noise(sound, id);
	}
	peer_await(wild);
	close(wild->fd);
	assert_ok(verbs->destroy_qp(exposed.qp));
	assert_ok(verbs->dereg_mr(exposed.mr));
	assert_ok(verbs->dealloc_pd(exposed.pd));
	echo_amid_noise(sound, 0);
	assert_pattern(memory, FENCE, UNTOUCHED, 0);
	assert_pattern(exposed.bytes + ECHO_MAX, FENCE, UNTOUCHED, FENCE + ECHO_MAX);
}

static void survive(struct peer *parent, void *argument)
{
	struct prng prng = *(struct prng *)argument;
	struct peer third = peer_start(echo_serve, NULL), wild[ROUNDS];
	struct node sound;

	for (size_t i = 0; i < ROUNDS; i++)
		wild[i] = peer_start(run_wild, &(struct prng){ prng_next(&prng) });
	node_open(&sound, ECHO_REGION);
	node_connect_to_peer(&sound, &third);
	for (size_t i = 0; i < ROUNDS; i++)
		outlast(&sound, &wild[i], &prng);
	assert_true(stays_empty(&sound));
	echo_finish(&sound, &third);
	node_close(&sound);
	peer_meet(parent);
}

/* The survivor runs in fits, so that requests lie unread long enough to be damaged. */
TEST(garbage_from_one_peer_harms_no_other)
{
	struct prng prng = prng_seeded();
	struct peer survivor = peer_start(survive, &prng);

	while (!becomes_readable(survivor.fd, 2 * MILLISECOND)) {
		peer_stop(&survivor);
		pause_for(3 * MILLISECOND);
		peer_continue(&survivor);
	}
	peer_meet(&survivor);
	peer_join(&survivor);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(garbage_from_one_peer_harms_no_other),
	};

	return run_device_tests(argc, argv, tests);
}
