/* Which programs the loader will not preload anything into. */
#include "cli/command.h"
#include "cli/run/launch.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <link.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

/* The kernel's limits on "#!" lines. */
enum { FIRST_LINE_MAX = 256, INTERPRETERS_MAX = 4 };

extern const ElfW(Ehdr) __ehdr_start; /* this program's own, from the linker */

static bool is_program(const char *path)
{
	struct stat status;

	return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

/* As execvp() does. */
static bool find_program(const char *name, char path[PATH_MAX])
{
	const char *search = getenv("PATH");

	if (strchr(name, '/'))
		return snprintf(path, PATH_MAX, "%s", name) < PATH_MAX && is_program(path);
	for (const char *folder = search ? search : "/bin:/usr/bin";; folder++) {
		int length = (int)strcspn(folder, ":");

		if (snprintf(path, PATH_MAX, "%.*s%s%s", length, folder, length ? "/" : "", name) <
			    PATH_MAX &&
		    is_program(path))
			return true;
		folder += length;
		if (*folder == '\0')
			return false;
	}
}

/* Returns how many bytes it got: a program need not be readable. */
static size_t read_part(const char *path, void *bytes, size_t length, uint64_t offset)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

	if (fd < 0)
		return 0;

	ssize_t got = pread(fd, bytes, length, (off_t)offset);

	close(fd);
	return got < 0 ? 0 : (size_t)got;
}

static bool step_to_interpreter(char path[PATH_MAX])
{
	char line[FIRST_LINE_MAX + 1] = "";

	if (read_part(path, line, FIRST_LINE_MAX, 0) < 2 || memcmp(line, "#!", 2) != 0)
		return false;

	const char *name = line + 2 + strspn(line + 2, " \t");

	snprintf(path, PATH_MAX, "%.*s", (int)strcspn(name, " \t\n"), name);
	return true;
}

static const char *privilege_obstacle(const char *path)
{
	struct statvfs mount;
	struct stat status;

	if (stat(path, &status) < 0 || prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1 ||
	    (statvfs(path, &mount) == 0 && (mount.f_flag & ST_NOSUID)))
		return NULL;
	if ((status.st_mode & S_ISUID) && status.st_uid != getuid())
		return "is setuid";
	if ((status.st_mode & S_ISGID) && (status.st_mode & S_IXGRP) && status.st_gid != getgid())
		return "is setgid";
	if (getuid() != 0 && getxattr(path, "security.capability", NULL, 0) > 0)
		return "has file capabilities";
	return NULL;
}

static const char *format_obstacle(const char *path)
{
	ElfW(Ehdr) header;
	ElfW(Phdr) segment;

	if (read_part(path, &header, sizeof(header), 0) < sizeof(header) ||
	    memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
		return NULL;
	if (header.e_ident[EI_CLASS] != __ehdr_start.e_ident[EI_CLASS] ||
	    header.e_machine != __ehdr_start.e_machine)
		return "is built for another architecture";
	for (size_t i = 0; i < header.e_phnum; i++) {
		if (read_part(path, &segment, sizeof(segment),
			      header.e_phoff + i * sizeof(segment)) < sizeof(segment) ||
		    segment.p_type == PT_INTERP)
			return NULL;
	}
	/* The loader names no loader either. */
	return fnmatch("ld[-.]*so*", basename(path), 0) == 0 ? NULL : "is statically linked";
}

void warn_if_unreachable(const char *program)
{
	char path[PATH_MAX];

	if (!find_program(program, path))
		return;
	for (int i = 0; i < INTERPRETERS_MAX && step_to_interpreter(path); i++)
		;

	const char *obstacle = privilege_obstacle(path);

	if (!obstacle)
		obstacle = format_obstacle(path);
	/* No error: what it starts may well be reachable. */
	if (obstacle)
		say("warning: %s %s, so it ignores LD_PRELOAD and will not see adverb0", path,
		    obstacle);
}
