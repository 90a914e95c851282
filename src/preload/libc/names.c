/* Questions about a path that do not open it. */
#include "preload/libc/hook.h"

#include <string.h>
#include <unistd.h>

HOOK(int, access, const char *path, int wanted)
{
	return BY_PATH(path, node_access(&node, wanted), NEXT(access)(node.real, wanted));
}

HOOK(int, eaccess, const char *path, int wanted)
{
	return BY_PATH(path, node_access(&node, wanted), NEXT(eaccess)(node.real, wanted));
}

HOOK(int, euidaccess, const char *path, int wanted)
{
	return BY_PATH(path, node_access(&node, wanted), NEXT(euidaccess)(node.real, wanted));
}

HOOK(int, faccessat, int folder, const char *path, int wanted, int flags)
{
	return BY_PATH_AT(folder, path, flags, node_access(&node, wanted),
			  NEXT(faccessat)(folder, node.real, wanted, flags));
}

HOOK(ssize_t, readlink, const char *path, char *target, size_t size)
{
	return BY_LINK(path, node_read_link(&node, target, size),
		       NEXT(readlink)(node.real, target, size));
}

HOOK(ssize_t, __readlink_chk, const char *path, char *target, size_t size, size_t room)
{
	return BY_LINK(path, node_read_link(&node, target, size),
		       NEXT(__readlink_chk)(node.real, target, size, room));
}

HOOK(ssize_t, readlinkat, int folder, const char *path, char *target, size_t size)
{
	return BY_PATH_AT(folder, path, AT_SYMLINK_NOFOLLOW, node_read_link(&node, target, size),
			  NEXT(readlinkat)(folder, node.real, target, size));
}

static ssize_t lacks_attributes(const struct node *node)
{
	errno = node->entry ? ENOTSUP : node->error;
	return -1;
}

/* `ls -l` asks for these, and reports a file that is not there. */
#define ATTRIBUTE_HOOKS(BY, get, list) \
	HOOK(ssize_t, get, const char *path, const char *name, void *value, size_t size) \
	{ \
		return BY(path, lacks_attributes(&node), NEXT(get)(node.real, name, value, size)); \
	} \
	HOOK(ssize_t, list, const char *path, char *names, size_t size) \
	{ \
		return BY(path, lacks_attributes(&node), NEXT(list)(node.real, names, size)); \
	}

ATTRIBUTE_HOOKS(BY_PATH, getxattr, listxattr)
ATTRIBUTE_HOOKS(BY_LINK, lgetxattr, llistxattr)

static char *resolve(const struct node *node, char *resolved)
{
	if (node_access(node, F_OK) < 0)
		return NULL;
	return resolved ? memcpy(resolved, node->path, strlen(node->path) + 1) : strdup(node->path);
}

HOOK(char *, realpath, const char *path, char *resolved)
{
	return BY_PATH(path, resolve(&node, resolved), NEXT(realpath)(node.real, resolved));
}

HOOK(char *, __realpath_chk, const char *path, char *resolved, size_t room)
{
	struct node node;

	if (node_find(AT_FDCWD, path, 0, &node) && room >= NODE_PATH_MAX)
		return resolve(&node, resolved);
	return NEXT(__realpath_chk)(node.real, resolved, room);
}

HOOK(char *, canonicalize_file_name, const char *path)
{
	return BY_PATH(path, resolve(&node, NULL), NEXT(canonicalize_file_name)(node.real));
}
