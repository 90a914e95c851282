#include "support/harness.h"

#include "util/random.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static pid_t cmocka_thread;

#ifdef __SANITIZE_THREAD__
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
EXPORT const char *__tsan_default_options(void);

/* Forked children start threads, and a second's sleep at each exit adds up. */
const char *__tsan_default_options(void)
{
	return "die_after_fork=0:atexit_sleep_ms=0";
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
#endif

void harness_init(int argc, char **argv)
{
	char fabric[32];

	if (argc > 2) {
		fprintf(stderr, "usage: %s [PATTERN]\n", argv[0]);
		exit(2);
	}
	if (argc == 2)
		cmocka_set_test_filter(argv[1]);
	cmocka_thread = gettid();
	setvbuf(stdout, NULL, _IOLBF, 0);
	snprintf(fabric, sizeof(fabric), "test-%" PRIx64, random_u64());
	setenv("ADVERB_FABRIC", fabric, 1);
	setenv("ADVERB_LINK", "shm", 0);
}

int64_t test_patience(void)
{
	const char *given = getenv("TEST_PATIENCE");
	const int64_t seconds = given ? strtol(given, NULL, 10) : 0;

	return (seconds > 0 ? seconds : 30) * SECOND;
}

bool on_udp(void)
{
	const char *link = getenv("ADVERB_LINK");

	return link && strcmp(link, "udp") == 0;
}

void harness_fail(const char *file, int line, const char *format, ...)
{
	char message[1024];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	fprintf(stderr, "%s:%d: %s\n", file, line, message);
	if (gettid() == cmocka_thread)
		_fail(file, line);
	abort();
}

void harness_leave(void)
{
	static const int caught_by_cmocka[] = { SIGFPE, SIGILL, SIGSEGV, SIGBUS, SIGSYS };

	setenv("CMOCKA_TEST_ABORT", "1", 1);
	for (size_t i = 0; i < ARRAY_SIZE(caught_by_cmocka); i++)
		signal(caught_by_cmocka[i], SIG_DFL);
}

void pause_for(int64_t span)
{
	const struct timespec nap = clock_timespec(span);

	nanosleep(&nap, NULL);
}
