#include "support/census.h"

#include "support/harness.h"

#include <dirent.h>
#include <glob.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>

static unsigned count_entries(const char *path)
{
	DIR *folder = opendir(path);
	unsigned count = 0;

	require(folder, "%s: %m", path);
	for (const struct dirent *entry; (entry = readdir(folder));)
		count += entry->d_name[0] != '.';
	closedir(folder);
	return count;
}

static unsigned count_shared_mappings(void)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	char rights[5];
	unsigned count = 0;

	require(maps, "/proc/self/maps: %m");
	while (fscanf(maps, "%*s %4s%*[^\n]", rights) == 1)
		count += rights[3] == 's';
	fclose(maps);
	return count;
}

static void *do_nothing(void *argument)
{
	return argument;
}

/* ThreadSanitizer starts a thread of its own along with the program's first. */
static void start_sanitizer_thread(void)
{
	pthread_t thread;

	require(pthread_create(&thread, NULL, do_nothing, NULL) == 0, "cannot start a thread");
	pthread_join(thread, NULL);
}

struct census census_take(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	if (THREAD_SANITIZER)
		pthread_once(&once, start_sanitizer_thread);
	return (struct census){
		.descriptors = count_entries("/proc/self/fd") - 1, /* the one that lists them */
		.threads = count_entries("/proc/self/task"),
		.shared_mappings = count_shared_mappings(),
	};
}

void census_await(struct census before)
{
	const int64_t deadline = clock_after(TEST_PATIENCE);

	for (;; pause_for(MILLISECOND)) {
		struct census now = census_take();

		if (now.descriptors <= before.descriptors && now.threads <= before.threads &&
		    now.shared_mappings <= before.shared_mappings)
			return;
		require(clock_now() < deadline,
			"descriptors went from %u to %u, threads from %u to %u, "
			"shared mappings from %u to %u",
			before.descriptors, now.descriptors, before.threads, now.threads,
			before.shared_mappings, now.shared_mappings);
	}
}

static bool is_blocked(const char *stat_file)
{
	FILE *file = fopen(stat_file, "r");
	char line[256] = "";

	if (!file) /* the thread has ended */
		return true;

	const bool blocked = !fgets(line, sizeof(line), file) || strstr(line, ") S ");

	fclose(file);
	return blocked;
}

void census_await_blocked(void)
{
	const int64_t deadline = clock_after(TEST_PATIENCE);

	for (;; pause_for(100 * MICROSECOND)) {
		size_t running = 0;
		glob_t threads;

		require(glob("/proc/self/task/*/stat", 0, NULL, &threads) == 0, "no /proc");
		for (size_t i = 0; i < threads.gl_pathc; i++)
			running += !is_blocked(threads.gl_pathv[i]);
		globfree(&threads);
		if (running == 1)
			return;
		require(clock_now() < deadline, "%zu threads do not block", running - 1);
	}
}

static uint64_t switches_of(int who)
{
	struct rusage usage;

	getrusage(who, &usage);
	return (uint64_t)(usage.ru_nvcsw + usage.ru_nivcsw);
}

uint64_t census_context_switches(void)
{
	for (;;) {
		uint64_t own = switches_of(RUSAGE_THREAD), all = switches_of(RUSAGE_SELF);

		if (own == switches_of(RUSAGE_THREAD))
			return all - own;
	}
}

static bool sleeps_without_timeout(const char *syscall_file)
{
	FILE *file = fopen(syscall_file, "r");
	char line[256] = "", *rest = line;
	unsigned long long words[4]; /* the call's number, and its first arguments */

	require(file && fgets(line, sizeof(line), file), "cannot read %s: %m", syscall_file);
	fclose(file);
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		words[i] = strtoull(rest, &rest, 0);
#ifdef SYS_poll
	if (words[0] == SYS_poll)
		return (int)words[3] < 0;
#endif
	return words[0] == SYS_ppoll && words[3] == 0;
}

uint64_t census_await_sleepers(void)
{
	const int64_t deadline = clock_after(TEST_PATIENCE);

	for (;; pause_for(MILLISECOND)) {
		const uint64_t switches = census_context_switches();
		size_t sleepers = 0, others;
		glob_t threads;

		require(glob("/proc/self/task/*/syscall", 0, NULL, &threads) == 0, "no /proc");
		others = threads.gl_pathc - 1;
		for (size_t i = 0; i < threads.gl_pathc; i++)
			sleepers += sleeps_without_timeout(threads.gl_pathv[i]);
		globfree(&threads);
		if (sleepers == others && switches == census_context_switches())
			return switches;
		require(clock_now() < deadline, "%zu threads do not sleep", others - sleepers);
	}
}
