/* Questions about a path that do not open it. */
#include "preload/libc/hook.h"

#include <string.h>
#include <unistd.h>

HOOK(int, access, const char *path, int wanted)
{
	return BY_PATH(path, node_access(&node, wanted), NEXT(access)(path, wanted));
}

HOOK(int, eaccess, const char *path, int wanted)
{
	return BY_PATH(path, node_access(&node, wanted), NEXT(eaccess)(path, wanted));
}

HOOK(int, euidaccess, const char *path, int wanted)
{
	return BY_PATH(path, node_access(&node, wanted), NEXT(euidaccess)(path, wanted));
}

HOOK(int, faccessat, int folder, const char *path, int wanted, int flags)
{
	return BY_PATH_AT(folder, path, node_access(&node, wanted),
			  NEXT(faccessat)(folder, path, wanted, flags));
}

/* Fails with `code`, unless the node does not even exist. */
static ssize_t lacks(const struct node *node, int code)
{
	errno = node->entry ? code : node->error;
	return -1;
}

HOOK(ssize_t, readlink, const char *path, char *target, size_t size)
{
	return BY_PATH(path, lacks(&node, EINVAL), NEXT(readlink)(path, target, size));
}

HOOK(ssize_t, __readlink_chk, const char *path, char *target, size_t size, size_t room)
{
	return BY_PATH(path, lacks(&node, EINVAL), NEXT(__readlink_chk)(path, target, size, room));
}

HOOK(ssize_t, readlinkat, int folder, const char *path, char *target, size_t size)
{
	return BY_PATH_AT(folder, path, lacks(&node, EINVAL),
			  NEXT(readlinkat)(folder, path, target, size));
}

/* `ls -l` asks for these, and reports a file that is not there. */
#define ATTRIBUTE_HOOKS(get, list) \
	HOOK(ssize_t, get, const char *path, const char *name, void *value, size_t size) \
	{ \
		return BY_PATH(path, lacks(&node, ENOTSUP), NEXT(get)(path, name, value, size)); \
	} \
	HOOK(ssize_t, list, const char *path, char *names, size_t size) \
	{ \
		return BY_PATH(path, lacks(&node, ENOTSUP), NEXT(list)(path, names, size)); \
	}

ATTRIBUTE_HOOKS(getxattr, listxattr)
ATTRIBUTE_HOOKS(lgetxattr, llistxattr)

static char *resolve(const struct node *node, char *resolved)
{
	if (node_access(node, F_OK) < 0)
		return NULL;
	return resolved ? memcpy(resolved, node->path, strlen(node->path) + 1) : strdup(node->path);
}

HOOK(char *, realpath, const char *path, char *resolved)
{
	return BY_PATH(path, resolve(&node, resolved), NEXT(realpath)(path, resolved));
}

HOOK(char *, __realpath_chk, const char *path, char *resolved, size_t room)
{
	struct node node;

	if (room >= NODE_PATH_MAX && node_find(path, &node))
		return resolve(&node, resolved);
	return NEXT(__realpath_chk)(path, resolved, room);
}

HOOK(char *, canonicalize_file_name, const char *path)
{
	return BY_PATH(path, resolve(&node, NULL), NEXT(canonicalize_file_name)(path));
}
