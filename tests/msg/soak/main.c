/*
 * Usage: soak SECONDS
 * Eight processes stream to each other over $ADVERB_DEVICE. Their sockets are reset at random
 * bytes, and all but two of them are killed and restarted. On verbs, QPs also break, ports flap and
 * packets are lost. What a flush has confirmed must have arrived.
 */
#include "soak/board.h"
#include "support/prng.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

static struct peer start(struct board *board, uint32_t number)
{
	return peer_start(worker_run, &(struct job){ board, number });
}

static uint64_t check_streams(const struct board *board)
{
	uint64_t confirmed = 0;

	for (const struct stream *each = board->streams;
	     each < board->streams + board->stream_count; each++) {
		require(!each->has_ended || each->confirmed <= each->intact,
			"%u messages were confirmed, and only %u came", each->confirmed,
			each->intact);
		confirmed += each->has_ended ? each->confirmed : 0;
	}
	return confirmed;
}

int main(int argc, char **argv)
{
	struct board *board = mmap(NULL, sizeof(*board), PROT_READ | PROT_WRITE,
				   MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	const int64_t span = (argc == 2 ? strtol(argv[1], NULL, 10) : 0) * SECOND;
	const int64_t end = clock_after(span);
	struct prng prng = prng_seeded();
	struct peer workers[WORKERS];
	unsigned kills = 0;

	harness_init(1, argv);
	harness_leave();
	require(span > 0 && board != MAP_FAILED, "usage: soak SECONDS");
	for (uint32_t i = 0; i < WORKERS; i++)
		workers[i] = start(board, i);
	for (; clock_now() < end; kills++) {
		const uint32_t victim = (uint32_t)prng_between(&prng, LONG_LIVED, WORKERS - 1);

		pause_for((int64_t)prng_below(&prng, SECOND));
		board->is_half_time = clock_now() > end - span / 2;
		board->lives[victim]++;
		peer_kill(&workers[victim]);
		board->lives[victim]++;
		workers[victim] = start(board, victim);
	}
	board->is_over = true;
	for (uint32_t i = 0; i < WORKERS; i++)
		peer_join(&workers[i]);

	const uint64_t confirmed = check_streams(board);

	printf("%" PRIu64 " messages (%" PRIu64 " MiB) on %u connections, %" PRIu64
	       " confirmed and checked; %" PRIu64 " stalls, %" PRIu64 " resets, %u kills\n",
	       board->messages, board->bytes >> 20, board->stream_count, confirmed, board->stalls,
	       board->resets, kills);
	require(confirmed > 0 && board->stalls > 0 && board->resets > 0, "too little has happened");
	return EXIT_SUCCESS;
}
