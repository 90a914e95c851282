#include "preload/tree/stand_in.h"

#include "preload/libc/symbols.h"
#include "util/compiler.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MEMFD_MARK "adverb-sysfs:"
#define FOLDER_MARK "/.adverb-sysfs-"
#define RANDOM_PART "XXXXXX"
#define DELETED " (deleted)"

enum { NAME_MAX_BYTES = NODE_PATH_MAX + 64 };
enum cwd_state { CWD_UNKNOWN, CWD_REAL, CWD_MAY_BE_OURS };

/* These two flags are never cleared, since a child of vfork() shares them with its parent. */
static _Atomic enum cwd_state cwd_state;
static _Atomic bool has_opened_folder;

int stand_in_open(const struct node *node, const char *text, int flags)
{
	char name[NAME_MAX_BYTES];

	snprintf(name, sizeof(name), MEMFD_MARK "%s", node->path);

	const int fd =
		memfd_create(name, MFD_ALLOW_SEALING | (flags & O_CLOEXEC ? MFD_CLOEXEC : 0));

	if (S_ISDIR(node->mode))
		has_opened_folder = true;
	if (fd < 0 || (pwrite(fd, text, strlen(text), 0) >= 0 && fchmod(fd, S_ISVTX | 0444) == 0 &&
		       fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK) == 0))
		return fd;

	const int code = errno;

	close(fd);
	errno = code;
	return -1;
}

/* With every level of the path, so that ".." in a call that we do not hook finds nothing either. */
static int enter_below(const char *temporary, const char *path)
{
	char name[NAME_MAX_BYTES];
	const size_t top =
		(size_t)snprintf(name, sizeof(name), "%s" FOLDER_MARK RANDOM_PART, temporary);
	int ret = 0;

	if (!mkdtemp(name))
		return -1;
	for (size_t length = 0; ret == 0 && path[length];) {
		length += 1 + strcspn(path + length + 1, "/");
		snprintf(name + top, sizeof(name) - top, "%.*s", (int)length, path);
		ret = mkdir(name, 0700);
	}
	if (ret == 0)
		ret = (int)syscall(SYS_chdir, name);

	const int code = errno;

	for (; strlen(name) >= top; *strrchr(name, '/') = '\0')
		rmdir(name);
	errno = code;
	return ret;
}

int stand_in_enter(const struct node *node)
{
	cwd_state = CWD_MAY_BE_OURS;
	return enter_below("/tmp", node->path) == 0 ? 0 : enter_below("/dev/shm", node->path);
}

COLD static void learn_cwd(void)
{
	enum cwd_state unknown = CWD_UNKNOWN;
	char none;
	const bool is_deleted = syscall(SYS_getcwd, &none, 1) < 0 && errno == ENOENT;

	atomic_compare_exchange_strong(&cwd_state, &unknown,
				       is_deleted ? CWD_MAY_BE_OURS : CWD_REAL);
}

bool stand_in_may_be_folder(int folder)
{
	const int saved = errno;

	if (folder == AT_FDCWD && cwd_state == CWD_UNKNOWN)
		learn_cwd();

	const bool may = folder == AT_FDCWD ? cwd_state == CWD_MAY_BE_OURS
					    : has_opened_folder && fcntl(folder, F_GET_SEALS) > 0;

	errno = saved;
	return may;
}

/* The node's path in the name of a stand-in, or else the name itself. */
static const char *unwrap(char *name)
{
	const size_t length = strlen(name), suffix = strlen(DELETED);

	if (length < suffix || strcmp(name + length - suffix, DELETED) != 0)
		return name;
	name[length - suffix] = '\0';

	const char *folder = strstr(name, FOLDER_MARK);

	return folder ? strchr(folder + 1, '/') : skip_prefix(name, "/memfd:" MEMFD_MARK);
}

COLD bool stand_in_path(int fd, char path[NODE_PATH_MAX])
{
	char link[48] = "/proc/thread-self/cwd", name[NAME_MAX_BYTES] = "";
	const int saved = errno;

	if (fd != AT_FDCWD)
		snprintf(link, sizeof(link), "/proc/thread-self/fd/%d", fd);

	const long length = syscall(SYS_readlinkat, AT_FDCWD, link, name, sizeof(name) - 1);
	const char *found = length > 0 ? unwrap(name) : NULL;

	errno = saved;
	return found && found[0] == '/' &&
	       snprintf(path, NODE_PATH_MAX, "%s", found[1] ? found : "") < NODE_PATH_MAX;
}
