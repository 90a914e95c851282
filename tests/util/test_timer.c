/* The timer heap against a plain array. */
#include "support/harness.h"
#include "support/prng.h"
#include "util/number.h"
#include "util/timer.h"

enum { TIMERS = 100 };

static struct timers heap;
static struct timer timers[TIMERS];
static int64_t model[TIMERS]; /* NEVER when stopped */
static int64_t now;
static struct prng prng;

static int64_t earliest_in_model(void)
{
	int64_t earliest = NEVER;

	for (size_t i = 0; i < TIMERS; i++)
		earliest = min_i64(earliest, model[i]);
	return earliest;
}

static void fire(struct timer *timer);

static void change_one(void)
{
	const size_t i = prng_below(&prng, TIMERS);

	if (prng_one_in(&prng, 4)) {
		model[i] = NEVER;
		timer_stop(&heap, &timers[i]);
		return;
	}
	/* A narrow range, for many ties. */
	model[i] = prng_one_in(&prng, 20) ? NEVER : now + (int64_t)prng_below(&prng, 200);
	timer_start(&heap, &timers[i], model[i], fire);
}

static void fire(struct timer *timer)
{
	int64_t *due = &model[timer - timers];

	assert_true(*due <= now);
	assert_int_equal(*due, earliest_in_model());
	assert_false(timer->running);
	*due = NEVER;
	if (prng_one_in(&prng, 2))
		change_one();
}

TEST(timers_fire_once_and_in_order)
{
	prng = prng_seeded();
	for (size_t i = 0; i < TIMERS; i++)
		model[i] = NEVER;
	for (int step = 0; step < 100000; step++) {
		if (prng_one_in(&prng, 10)) {
			now += (int64_t)prng_below(&prng, 20);

			const bool any_due = earliest_in_model() <= now;

			assert_int_equal(timers_run(&heap, now), any_due);
			assert_true(earliest_in_model() > now);
		} else {
			change_one();
		}
		assert_int_equal(timers_next(&heap), earliest_in_model());
	}
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(timers_fire_once_and_in_order),
	};

	return run_test_program(argc, argv, tests);
}
