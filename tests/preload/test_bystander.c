/* A program that has nothing to do with RDMA must not notice the preload. */
#include "support/census.h"
#include "support/harness.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

/* Async-signal-safe, if the hooks are. */
static bool use_files(void)
{
	char target[256];
	struct stat status;
	int fd = open("/dev/null", O_WRONLY);

	return fd >= 0 && write(fd, "x", 1) == 1 && fstat(fd, &status) == 0 &&
	       S_ISCHR(status.st_mode) && dup2(fd, fd) == fd && close(fd) == 0 &&
	       stat("/", &status) == 0 && access("/sys/kernel/..", F_OK) == 0 &&
	       readlink("/proc/self/exe", target, sizeof(target)) > 0;
}

static bool worked_early, allocated_early;

/* The first use of each hook, before the constructor of any library, libc's included. */
static void before_constructors(void)
{
	size_t allocated = mallinfo2().uordblks;

	worked_early = use_files();
	allocated_early = mallinfo2().uordblks != allocated;
}

__attribute__((used,
	       section(".preinit_array"))) static void (*const early)(void) = before_constructors;

TEST(hooks_need_no_constructor_and_no_heap)
{
	assert_true(worked_early);
	assert_false(allocated_early);
}

TEST(there_is_no_thread_and_no_descriptor)
{
	const struct census before = census_take();

	assert_true(use_files());

	const struct census after = census_take();

	assert_int_equal(after.threads, 1);
	assert_int_equal(after.descriptors, before.descriptors);
	assert_int_equal(after.shared_mappings, before.shared_mappings);
}

TEST(a_first_call_keeps_errno_and_dlerror)
{
	struct statx status;

	assert_null(dlopen("/no/such/library.so", RTLD_NOW));
	errno = EDOM;
	assert_int_equal(statx(AT_FDCWD, "/sys/kernel/..", 0, STATX_TYPE, &status), 0);
	assert_int_equal(errno, EDOM);
	assert_non_null(strstr(dlerror(), "/no/such/library.so"));
}

TEST(arguments_and_failures_pass_through)
{
	char folder[] = "/tmp/adverb-test-XXXXXX";
	int (*volatile open_anything)(const char *, int, ...) = open;
	const int parent = open(mkdtemp(folder), O_RDONLY);
	const mode_t mask = umask(0);
	const int fd = openat(parent, "infiniband", O_RDWR | O_CREAT, 0642);
	struct stat status;

	umask(mask);
	assert_int_equal(fstat(fd, &status), 0);
	assert_int_equal(status.st_mode, S_IFREG | 0642);
	assert_int_equal(openat(fd, "below", O_RDONLY), -1);
	assert_int_equal(errno, ENOTDIR);
	// NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): libc leaves it to the kernel
	assert_int_equal(open_anything(NULL, O_RDONLY), -1);
	assert_int_equal(errno, EFAULT);
	assert_int_equal(close(-1), -1);
	assert_int_equal(errno, EBADF);
	assert_int_equal(unlinkat(parent, "infiniband", 0) | close(fd) | close(parent), 0);
	assert_int_equal(rmdir(folder), 0);
}

static volatile sig_atomic_t handled, handler_failed;

static void use_files_in_handler(int number)
{
	int saved_errno = errno;

	(void)number;
	if (!use_files())
		handler_failed = true;
	handled++;
	errno = saved_errno;
}

TEST(hooks_can_interrupt_each_other)
{
	const struct itimerval often = { { .tv_usec = 500 }, { .tv_usec = 500 } }, never = { 0 };
	const struct sigaction action = { .sa_handler = use_files_in_handler,
					  .sa_flags = SA_RESTART };

	sigaction(SIGALRM, &action, NULL);
	setitimer(ITIMER_REAL, &often, NULL);
	while (handled < 200)
		assert_true(use_files());
	setitimer(ITIMER_REAL, &never, NULL);
	assert_false(handler_failed);
}

TEST(hooks_work_after_vfork)
{
	int status;
	// NOLINTBEGIN(clang-analyzer-*fork*): shells and Python do the same
	const pid_t child = vfork();

	if (child == 0)
		_exit(use_files() ? 0 : 1);
	// NOLINTEND(clang-analyzer-*fork*)
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
}

static void *fill_pipe(void *fd)
{
	static const char bytes[4096];

	while (write(*(int *)fd, bytes, sizeof(bytes)) > 0)
		;
	return NULL;
}

TEST(a_blocked_write_can_be_cancelled)
{
	pthread_t writer;
	void *result;
	int ends[2];

	assert_int_equal(pipe(ends), 0);
	assert_int_equal(pthread_create(&writer, NULL, fill_pipe, &ends[1]), 0);
	assert_int_equal(pthread_cancel(writer), 0);
	assert_int_equal(pthread_join(writer, &result), 0);
	assert_ptr_equal(result, PTHREAD_CANCELED);
	assert_int_equal(close(ends[0]) | close(ends[1]), 0);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(hooks_need_no_constructor_and_no_heap),
		cmocka_unit_test(there_is_no_thread_and_no_descriptor),
		cmocka_unit_test(a_first_call_keeps_errno_and_dlerror),
		cmocka_unit_test(arguments_and_failures_pass_through),
		cmocka_unit_test(hooks_can_interrupt_each_other),
		cmocka_unit_test(hooks_work_after_vfork),
		cmocka_unit_test(a_blocked_write_can_be_cancelled),
	};

	require(dlsym(RTLD_DEFAULT, "ibv_open_device"), "there is no preload; use adverb run");
	return run_test_program(argc, argv, tests);
}
