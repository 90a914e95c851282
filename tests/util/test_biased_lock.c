#include "support/harness.h"
#include "util/biased_lock.h"

enum { LONG_STREAK = 2000 };

struct guarded {
	struct biased_lock lock;
	volatile unsigned holders;
	volatile uint64_t total;
	atomic_bool finished;
};

/* Returns whether it got in by favour. */
static bool add_one(struct guarded *guarded)
{
	struct lock_seat *seat = biased_lock_acquire(&guarded->lock);

	require(++guarded->holders == 1, "two threads hold the lock");
	guarded->total++;
	guarded->holders--;
	biased_lock_release(&guarded->lock, seat);
	return seat;
}

static void *add_a_streak(void *guarded)
{
	for (int i = 0; i < LONG_STREAK; i++)
		add_one(guarded);
	return NULL;
}

TEST(favour_is_earned_and_lost)
{
	struct guarded guarded = { 0 };
	pthread_t other;

	biased_lock_init(&guarded.lock);
	assert_false(add_one(&guarded));
	add_a_streak(&guarded);
	assert_int_equal(add_one(&guarded), heavy_barrier_enable());
	assert_int_equal(pthread_create(&other, NULL, add_a_streak, &guarded), 0);
	assert_int_equal(pthread_join(other, NULL), 0);
	assert_false(add_one(&guarded));
	biased_lock_destroy(&guarded.lock);
}

enum { INTERRUPTIONS = 1000 };

static void *interrupt(void *argument)
{
	struct guarded *guarded = argument;

	for (int i = 0; i < INTERRUPTIONS; i++) {
		pause_for(50 * MICROSECOND); /* time for the other thread to regain its favour */
		add_one(guarded);
	}
	guarded->finished = true;
	return NULL;
}

TEST(favoured_thread_excludes_an_occasional_one)
{
	struct guarded guarded = { 0 };
	uint64_t added = INTERRUPTIONS;
	pthread_t other;

	biased_lock_init(&guarded.lock);
	assert_int_equal(pthread_create(&other, NULL, interrupt, &guarded), 0);
	for (; !guarded.finished; added++)
		add_one(&guarded);
	assert_int_equal(pthread_join(other, NULL), 0);
	assert_int_equal(guarded.total, added);
	biased_lock_destroy(&guarded.lock);
}

TEST(more_threads_than_seats_exclude_each_other)
{
	pthread_t threads[2 * BIASED_LOCK_SEATS];
	struct guarded guarded = { 0 };

	biased_lock_init(&guarded.lock);
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		assert_int_equal(pthread_create(&threads[i], NULL, add_a_streak, &guarded), 0);
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		assert_int_equal(pthread_join(threads[i], NULL), 0);
	assert_int_equal(guarded.total, ARRAY_SIZE(threads) * LONG_STREAK);
	biased_lock_destroy(&guarded.lock);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(favour_is_earned_and_lost),
		cmocka_unit_test(favoured_thread_excludes_an_occasional_one),
		cmocka_unit_test(more_threads_than_seats_exclude_each_other),
	};

	return run_test_program(argc, argv, tests);
}
