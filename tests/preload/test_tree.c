/* What programs find in /sys and /dev, through each way that libc has of looking. */
#undef _FILE_OFFSET_BITS /* or the plain names would stand for their *64 twins */

#include "support/census.h"
#include "support/harness.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <infiniband/verbs.h>
#include <limits.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define DEVICE "/sys/class/infiniband/adverb0"
#define PORT DEVICE "/ports/1"
#define STATE PORT "/state"

#define assert_fails(call, code) \
	do { \
		errno = 0; \
		assert_int_equal(call, -1); \
		assert_int_equal(errno, code); \
	} while (0)

/* The headers do not declare what old or fortified programs call. */
static void *function(const char *name)
{
	void *found = dlsym(RTLD_DEFAULT, name);

	require(found, "there is no %s", name);
	return found;
}

static void expect_line(int fd, const char *line)
{
	char text[128] = "";

	assert_true(fd >= 0);
	assert_int_equal(read(fd, text, sizeof(text) - 1), strlen(line) + 1);
	assert_string_equal(text + strlen(line), "\n");
	assert_memory_equal(text, line, strlen(line));
	assert_int_equal(close(fd), 0);
}

static int open_numbered(const char *folder, int number)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%d", folder, number);
	return open(path, O_RDONLY);
}

TEST(every_way_of_opening_reads_a_file)
{
	static const char *const plain[] = { "open", "open64", "__open_2", "__open64_2" };
	static const char *const at[] = { "openat", "openat64", "__openat_2", "__openat64_2" };
	static const char *const streams[] = { "fopen", "fopen64" };
	const int folder = open(DEVICE, O_RDONLY | O_DIRECTORY);

	for (size_t i = 0; i < ARRAY_SIZE(plain); i++) {
		int (*open_plain)(const char *, int, ...) = function(plain[i]);
		int (*open_at)(int, const char *, int, ...) = function(at[i]);

		expect_line(open_plain(STATE, O_RDONLY), "4: ACTIVE");
		expect_line(open_at(AT_FDCWD, STATE, O_RDONLY), "4: ACTIVE");
		expect_line(open_at(folder, "ports/1/state", O_RDONLY), "4: ACTIVE");
	}
	for (size_t i = 0; i < ARRAY_SIZE(streams); i++) {
		FILE *(*open_stream)(const char *, const char *) = function(streams[i]);
		FILE *stream = open_stream("/sys/class/misc/rdma_cm/abi_version", "re");

		assert_non_null(stream);
		assert_int_equal(fcntl(fileno(stream), F_GETFD), FD_CLOEXEC);
		expect_line(dup(fileno(stream)), "4");
		fclose(stream);
	}
	close(folder);
}

TEST(paths_need_not_be_tidy)
{
	char resolved[PATH_MAX];

	expect_line(open("//sys/class//infiniband/./adverb0/device/../ports/1/state", O_RDONLY),
		    "4: ACTIVE");
	assert_string_equal(realpath(PORT "/gids/..//", resolved), PORT);
	assert_null(realpath(DEVICE "/nothing", resolved));
	assert_int_equal(access("/dev/infiniband/", F_OK), 0);
}

TEST(wrong_uses_fail_as_on_sysfs)
{
	char target[16], long_path[2 * PATH_MAX];
	const int fd = open(STATE, O_RDONLY);

	assert_int_equal(write(fd, "1", 1), -1);
	close(fd);
	assert_fails(open(STATE, O_WRONLY), EACCES);
	assert_fails(open(STATE, O_RDONLY | O_DIRECTORY), ENOTDIR);
	assert_fails(open(STATE "/", O_RDONLY), ENOTDIR);
	assert_fails(open(PORT, O_RDWR), EISDIR);
	assert_fails(open(PORT "/new", O_WRONLY | O_CREAT, 0600), EACCES);
	assert_fails(open(DEVICE "/ports/2/state", O_RDONLY), ENOENT);
	assert_fails(open(PORT "/gids/00", O_RDONLY), ENOENT);
	assert_fails(open(PORT "/gids/#", O_RDONLY), ENOENT);
	assert_fails(open(PORT "/gids/4294967296", O_RDONLY), ENOENT);
	assert_fails(access(STATE, W_OK), EACCES);
	assert_fails(readlink(DEVICE, target, sizeof(target)), EINVAL);
	assert_fails(readlink(DEVICE "/device/driver", target, sizeof(target)), ENOENT);
	snprintf(long_path, sizeof(long_path), DEVICE "/%0*d", PATH_MAX, 0);
	assert_fails(open(long_path, O_RDONLY), ENAMETOOLONG);
}

TEST(every_way_of_examining_sees_a_device)
{
	static const char *const names[][2] = { { "stat", "__xstat" },
						{ "stat64", "__xstat64" },
						{ "lstat", "__lxstat" },
						{ "lstat64", "__lxstat64" } };
	static const char path[] = "/dev/infiniband/uverbs0";
	const int folder = open("/dev/infiniband", O_RDONLY);
	struct statx extended;
	struct stat status;

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		int (*examine)(const char *, struct stat *) = function(names[i][0]);
		int (*examine_old)(int, const char *, struct stat *) = function(names[i][1]);
		struct stat old = { 0 }, new = { 0 };

		assert_int_equal(examine(path, &new), 0);
		assert_true(S_ISCHR(new.st_mode));
		assert_int_equal(examine_old(0, path, &old), 0);
		assert_memory_equal(&old, &new, sizeof(old));
		assert_int_equal(examine_old(0, "/", &old), 0);
		assert_true(S_ISDIR(old.st_mode));
	}
	assert_int_equal(fstatat(folder, "uverbs0", &status, 0), 0);
	assert_true(S_ISCHR(status.st_mode));
	assert_int_equal(fstat(folder, &status), 0);
	assert_true(S_ISDIR(status.st_mode));
	assert_int_equal(statx(folder, "", AT_EMPTY_PATH, STATX_TYPE, &extended), 0);
	assert_true(S_ISDIR(extended.stx_mode));
	assert_int_equal(statx(AT_FDCWD, path, 0, STATX_TYPE, &extended), 0);
	assert_true(S_ISCHR(extended.stx_mode));
	assert_int_equal(access(path, R_OK | W_OK), 0);
	assert_int_equal(faccessat(folder, "rdma_cm", R_OK | W_OK, 0), 0);
	close(folder);
}

TEST(gid_files_agree_with_verbs)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context = ibv_open_device(devices[0]);
	struct ibv_gid_entry entry;
	int index = 0;

	assert_string_equal(devices[0]->ibdev_path, DEVICE);
	assert_string_equal(devices[0]->dev_name, "uverbs0");
	assert_int_equal(access(devices[0]->dev_path, X_OK), 0);
	for (; ibv_query_gid_ex(context, 1, (uint32_t)index, &entry, 0) == 0; index++) {
		char text[41], interface[IF_NAMESIZE];

		for (size_t i = 0; i < 8; i++)
			sprintf(text + 5 * i, "%02x%02x:", entry.gid.raw[2 * i],
				entry.gid.raw[2 * i + 1]);
		text[39] = '\0';
		expect_line(open_numbered(PORT "/gids", index), text);
		expect_line(open_numbered(PORT "/gid_attrs/types", index), "RoCE v2");
		expect_line(open_numbered(PORT "/gid_attrs/ndevs", index),
			    if_indextoname(entry.ndev_ifindex, interface));
	}
	assert_true(index > 0);
	assert_fails(open_numbered(PORT "/gids", index), ENOENT);
	ibv_close_device(context);
	ibv_free_device_list(devices);
}

TEST(folders_are_listed_beside_real_ones)
{
	DIR *ours = opendir("/dev/infiniband"), *real = opendir("/");
	struct stat status;

	assert_string_equal(readdir(ours)->d_name, "uverbs0");
	assert_non_null(readdir(real));

	const long second = telldir(ours);
	const struct dirent64 *item = readdir64(ours);

	assert_string_equal(item->d_name, "rdma_cm");
	assert_int_equal(item->d_type, DT_CHR);
	assert_int_equal(fstatat(dirfd(ours), item->d_name, &status, 0), 0);
	assert_int_equal(status.st_ino, item->d_ino);
	errno = 0;
	assert_null(readdir(ours));
	assert_int_equal(errno, 0);
	seekdir(ours, second);
	assert_string_equal(readdir(ours)->d_name, "rdma_cm");
	rewinddir(ours);
	assert_string_equal(readdir(ours)->d_name, "uverbs0");
	assert_int_equal(closedir(ours), 0);
	assert_int_equal(closedir(real), 0);
	assert_null(opendir(STATE));
	assert_int_equal(errno, ENOTDIR);
}

static int starts_with_l(const struct dirent *item)
{
	return item->d_name[0] == 'l';
}

static int backwards(const struct dirent **a, const struct dirent **b)
{
	return alphasort(b, a);
}

TEST(scandir_and_glob_see_the_tree)
{
	static const char *const expected[] = { "link_layer", "lid_mask_count", "lid" };
	struct dirent **items;
	glob_t found;

	assert_int_equal(scandir(PORT, &items, starts_with_l, backwards), ARRAY_SIZE(expected));
	for (size_t i = 0; i < ARRAY_SIZE(expected); i++) {
		assert_string_equal(items[i]->d_name, expected[i]);
		free(items[i]);
	}
	free(items);
	assert_int_equal(glob("/sys/class/infiniband/*/ports/*/state", 0, NULL, &found), 0);
	assert_int_equal(found.gl_pathc, 1);
	assert_string_equal(found.gl_pathv[0], STATE);
	globfree(&found);
}

TEST(links_are_followed_unless_a_call_is_about_them)
{
	static const char link[] = "/sys/class/infiniband_verbs/uverbs0/device";
	char target[PATH_MAX] = "";
	struct stat status;

	assert_int_equal(readlink(link, target, sizeof(target)), strlen(DEVICE "/device"));
	assert_string_equal(target, DEVICE "/device");
	assert_int_equal(readlink(link, target, 4), 4);
	assert_int_equal(lstat(link, &status), 0);
	assert_true(S_ISLNK(status.st_mode));
	assert_int_equal(stat(link, &status), 0);
	assert_true(S_ISDIR(status.st_mode));
	assert_fails(open(link, O_RDONLY | O_NOFOLLOW), ELOOP);
	assert_string_equal(realpath(DEVICE "/device/infiniband_verbs/uverbs0/device/..", target),
			    DEVICE);
	assert_fails(access(DEVICE "/device/infiniband_verbs/uverbs1", F_OK), ENOENT);
}

TEST(a_descriptor_is_the_file_that_it_was_opened_as)
{
	const int fd = open(STATE, O_RDONLY);
	struct stat by_path, by_descriptor;

	assert_int_equal(stat(STATE, &by_path) | fstat(fd, &by_descriptor), 0);
	assert_memory_equal(&by_path, &by_descriptor, sizeof(by_path));
	assert_fails(openat(fd, "below", O_RDONLY), ENOTDIR);
	assert_fails(fchdir(fd), ENOTDIR);
	close(fd);
}

TEST(a_folder_can_be_the_working_directory)
{
	const int home = open(".", O_PATH), port = open(PORT, O_RDONLY);
	char path[PATH_MAX];
	glob_t found;

	assert_int_equal(chdir(DEVICE), 0);
	assert_string_equal(getcwd(path, sizeof(path)), DEVICE);
	assert_null(getcwd(path, strlen(DEVICE)));
	assert_int_equal(errno, ERANGE);
	expect_line(open("ports/1/state", O_RDONLY), "4: ACTIVE");
	assert_int_equal(glob("ports/*/state", 0, NULL, &found), 0);
	globfree(&found);
	assert_fails(mkdir("../new", 0700), ENOENT);
	assert_fails(chdir("node_guid"), ENOTDIR);
	assert_fails(chdir("nothing"), ENOENT);
	assert_int_equal(fchdir(port), 0);
	expect_line(open("state", O_RDONLY), "4: ACTIVE");
	assert_int_equal(chdir("../../../../../.."), 0);
	assert_string_equal(getcwd(path, sizeof(path)), "/");
	assert_int_equal(access("dev/infiniband/uverbs0", F_OK), 0);
	assert_int_equal(fchdir(home) | close(home) | close(port), 0);
}

static int is_infiniband(const struct dirent *item)
{
	return strcmp(item->d_name, "infiniband") == 0;
}

TEST(the_kernels_folders_list_ours_once_among_their_own)
{
	DIR *stream = fdopendir(open("/dev", O_RDONLY));
	struct dirent **items;

	for (int pass = 0; pass < 2; pass++, rewinddir(stream)) {
		int ours = 0, theirs = 0;

		for (const struct dirent *item; (item = readdir(stream));) {
			ours += is_infiniband(item);
			theirs += strcmp(item->d_name, "null") == 0;
		}
		assert_int_equal(ours, 1);
		assert_int_equal(theirs, 1);
	}
	assert_int_equal(faccessat(dirfd(stream), "infiniband/rdma_cm", R_OK, 0), 0);
	assert_int_equal(closedir(stream), 0);
	assert_int_equal(scandir("/dev/", &items, is_infiniband, NULL), 1);
	free(items[0]);
	free(items);
}

TEST(looking_leaves_nothing_open)
{
	const struct census before = census_take();
	DIR *stream = fdopendir(open(PORT "/gids", O_RDONLY | O_DIRECTORY));

	assert_non_null(stream);
	assert_int_equal(close(openat(dirfd(stream), readdir(stream)->d_name, O_RDONLY)), 0);
	assert_int_equal(closedir(stream), 0);
	census_await(before);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_way_of_opening_reads_a_file),
		cmocka_unit_test(paths_need_not_be_tidy),
		cmocka_unit_test(wrong_uses_fail_as_on_sysfs),
		cmocka_unit_test(every_way_of_examining_sees_a_device),
		cmocka_unit_test(gid_files_agree_with_verbs),
		cmocka_unit_test(folders_are_listed_beside_real_ones),
		cmocka_unit_test(scandir_and_glob_see_the_tree),
		cmocka_unit_test(links_are_followed_unless_a_call_is_about_them),
		cmocka_unit_test(a_descriptor_is_the_file_that_it_was_opened_as),
		cmocka_unit_test(a_folder_can_be_the_working_directory),
		cmocka_unit_test(the_kernels_folders_list_ours_once_among_their_own),
		cmocka_unit_test(looking_leaves_nothing_open),
	};

	return run_test_program(argc, argv, tests);
}
