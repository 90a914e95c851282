#include "rig/rig.h"
#include "support/census.h"

enum { TESTS_MAX = 512, UNDOS_MAX = 8, VARIABLES_MAX = 8 };

struct variable {
	const char *name;
	char *value;
};

static struct msg_test tests[TESTS_MAX];
static size_t test_count;
static void (*undos[UNDOS_MAX])(void);
static size_t undo_count;
static struct variable saved_variables[VARIABLES_MAX];
static size_t saved_count;

void msg_test_add(struct msg_test test)
{
	require(test_count < TESTS_MAX, "too many tests");
	tests[test_count++] = test;
}

void at_test_end(void (*undo)(void))
{
	for (size_t i = 0; i < undo_count; i++) {
		if (undos[i] == undo)
			return;
	}
	require(undo_count < UNDOS_MAX, "too much to undo");
	undos[undo_count++] = undo;
}

void skip_unless(bool condition, const char *why)
{
	if (condition)
		return;
	printf("skipped on %s: %s\n", run_device(), why);
	skip();
}

static void put_variable(const char *name, const char *value)
{
	if (value)
		setenv(name, value, 1);
	else
		unsetenv(name);
}

static void restore_variables(void)
{
	while (saved_count > 0) {
		const struct variable saved = saved_variables[--saved_count];

		put_variable(saved.name, saved.value);
		free(saved.value);
	}
}

void set_variable(const char *name, const char *value)
{
	const char *old = getenv(name);

	require(saved_count < VARIABLES_MAX, "too many changes to the environment");
	saved_variables[saved_count++] = (struct variable){ name, old ? strdup(old) : NULL };
	at_test_end(restore_variables);
	put_variable(name, value);
}

static int clean_up(__attribute__((unused)) void **state)
{
	while (undo_count > 0)
		undos[--undo_count]();
	nodes_abandon();
	buffers_free();
	return 0;
}

static void run(void **state)
{
	const struct msg_test *test = *state;
	const struct census before = census_take();

	test->body();
	nodes_close();
	clean_up(state);
	census_await(before);
}

static int compare_places(const void *left, const void *right)
{
	const struct msg_test *a = left, *b = right;
	int by_file = strcmp(a->file, b->file);

	return by_file ? by_file : a->line - b->line;
}

int main(int argc, char **argv)
{
	static struct CMUnitTest units[TESTS_MAX];

	harness_init(argc, argv);
	qsort(tests, test_count, sizeof(tests[0]), compare_places);
	for (size_t i = 0; i < test_count; i++) {
		units[i] = (struct CMUnitTest){ .name = tests[i].name,
						.test_func = run,
						.teardown_func = clean_up,
						.initial_state = &tests[i] };
	}
	return _cmocka_run_group_tests(argv[0], units, test_count, NULL, NULL) != 0;
}
