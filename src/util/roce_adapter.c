#include "util/roce_adapter.h"

#include <arpa/inet.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Soft-RoCE, which binds the port openly, is not listed here. */
#define GID_FILES "/sys/class/net/*/device/infiniband/*/ports/*/gids/*"

enum { LINE_SIZE = 64 };

struct roce_adapter {
	char name[64];
	union ibv_gid gid;
};

/* Not through libc, where `adverb run` hides real adapters from the program. */
static int open_real(const char *path, int flags)
{
	return (int)syscall(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC);
}

static void *open_folder(const char *path)
{
	const int fd = open_real(path, O_RDONLY | O_DIRECTORY);
	DIR *folder = fd >= 0 ? fdopendir(fd) : NULL;

	if (fd >= 0 && !folder)
		syscall(SYS_close, fd);
	return folder;
}

static struct dirent *read_folder(void *folder)
{
	return readdir(folder);
}

static void close_folder(void *folder)
{
	closedir(folder);
}

static int stat_real(const char *path, struct stat *status)
{
	const int fd = open_real(path, O_PATH), ret = fd < 0 ? -1 : fstat(fd, status);

	if (fd >= 0)
		syscall(SYS_close, fd);
	return ret;
}

static bool read_line(const char *path, char line[LINE_SIZE])
{
	const int fd = open_real(path, O_RDONLY);

	if (fd < 0)
		return false;

	const long length = syscall(SYS_read, fd, line, LINE_SIZE - 1);

	syscall(SYS_close, fd);
	line[length > 0 ? length - 1 : 0] = '\0'; /* the newline */
	return length > 0;
}

static bool read_entry(const char *path, struct roce_adapter *adapter)
{
	const char *index = strrchr(path, '/') + 1;
	char type_path[PATH_MAX], line[LINE_SIZE];

	snprintf(type_path, sizeof(type_path), "%.*sgid_attrs/types/%s",
		 (int)(index - strlen("gids/") - path), path, index);
	return read_line(type_path, line) && strcmp(line, "RoCE v2") == 0 &&
	       read_line(path, line) && inet_pton(AF_INET6, line, &adapter->gid) == 1 &&
	       sscanf(path, "/sys/class/net/%*[^/]/device/infiniband/%63[^/]", adapter->name) == 1;
}

static bool is_link_local(const union ibv_gid *gid)
{
	return be64toh(gid->global.subnet_prefix) >> 48 == 0xfe80;
}

static bool find_adapter(const union ibv_gid *gid, struct roce_adapter *adapter)
{
	const int saved_errno = errno;
	bool found = false;
	glob_t files = { .gl_opendir = open_folder,
			 .gl_readdir = read_folder,
			 .gl_closedir = close_folder,
			 .gl_stat = stat_real,
			 .gl_lstat = stat_real };

	if (glob(GID_FILES, GLOB_ALTDIRFUNC, NULL, &files) == 0) {
		for (size_t i = 0; i < files.gl_pathc && !found; i++)
			found = read_entry(files.gl_pathv[i], adapter) &&
				(gid ? gid_equals(gid, &adapter->gid)
				     : !is_link_local(&adapter->gid));
		globfree(&files);
	}
	errno = saved_errno;
	return found;
}

bool roce_adapter_explain(const union ibv_gid *gid, uint16_t port, char *text, size_t size)
{
	struct roce_adapter adapter;

	if (port != ROCE_UDP_PORT || !find_adapter(gid, &adapter))
		return false;
	snprintf(text, size, "the adapter %s has RoCE on, and takes UDP port %u at %s for itself",
		 adapter.name, port, gid_text(&adapter.gid).text);
	return true;
}
