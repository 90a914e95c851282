/* cmocka, and what every test program does before it. */
#pragma once

#include "util/clock.h"
#include "util/compiler.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/*
 * How long to wait for something that must happen. Only a failing test waits this long: 30 seconds,
 * or as many as $TEST_PATIENCE says.
 */
#define TEST_PATIENCE test_patience()
int64_t test_patience(void);

#ifdef __SANITIZE_THREAD__
#define THREAD_SANITIZER true
#else
#define THREAD_SANITIZER false
#endif

#ifdef __SANITIZE_ADDRESS__
#define ADDRESS_SANITIZER true
#else
#define ADDRESS_SANITIZER false
#endif

#define ANY_SANITIZER (ADDRESS_SANITIZER ? true : THREAD_SANITIZER)

/*
 * Call first in main(). An argument picks tests by name, with * and ? as wildcards. The process
 * and its children get a fabric of their own.
 */
void harness_init(int argc, char **argv);

/* Whether this run is over the RoCEv2 link (see hosts/on_udp.sh), and not shared memory. */
bool on_udp(void);

/* Defines a test that needs no cmocka state. */
#define TEST(name) static void name(__attribute__((unused)) void **state)

#define run_test_program(argc, argv, tests) \
	(harness_init(argc, argv), cmocka_run_group_tests_name((argv)[0], tests, NULL, NULL))

/* An assertion with a printf message that, unlike cmocka's, also works in any thread. */
#define require(condition, ...) \
	((condition) ? (void)0 : harness_fail(__FILE__, __LINE__, __VA_ARGS__))

_Noreturn PRINTF_LIKE(3, 4) void harness_fail(const char *file, int line, const char *format, ...);

/* In a forked child: makes failed assertions and crashes end the process, not just the test. */
void harness_leave(void);

/* Between looks at something that has no descriptor, or to give a wrong thing time to happen. */
void pause_for(int64_t span);
