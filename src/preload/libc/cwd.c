/* Our folders as the working directory. */
#include "preload/libc/hook.h"
#include "preload/tree/stand_in.h"

#include <stdlib.h>
#include <string.h>

HOOK(int, chdir, const char *path)
{
	stand_in_may_be_folder(AT_FDCWD);
	return BY_PATH(path, node_enter(&node), NEXT(chdir)(node.real));
}

HOOK(int, fchdir, int fd)
{
	struct node node;

	stand_in_may_be_folder(AT_FDCWD);

	const int ret = NEXT(fchdir)(fd);

	return ret < 0 && errno == ENOTDIR && node_of(fd, &node) ? node_enter(&node) : ret;
}

/* Takes and returns the result of getcwd(), which finds our stand-in deleted. */
static char *name_ours(char *result, char *buffer, size_t size)
{
	struct node node;

	if (result || errno != ENOENT || !node_of(AT_FDCWD, &node))
		return result;

	const size_t needed = strlen(node.path) + 1;

	if (size > 0 && size < needed) {
		errno = ERANGE;
		return NULL;
	}
	if (!buffer)
		buffer = malloc(size ? size : needed);
	return buffer ? memcpy(buffer, node.path, needed) : NULL;
}

HOOK(char *, getcwd, char *buffer, size_t size)
{
	return name_ours(NEXT(getcwd)(buffer, size), buffer, size);
}

HOOK(char *, __getcwd_chk, char *buffer, size_t size, size_t room)
{
	return name_ours(NEXT(__getcwd_chk)(buffer, size, room), buffer, size);
}

HOOK(char *, get_current_dir_name, void)
{
	return name_ours(NEXT(get_current_dir_name)(), NULL, 0);
}
