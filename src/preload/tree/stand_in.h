/*
 * A stand-in is what the kernel holds in place of a node: a memfd for a descriptor, or a deleted
 * folder for the working directory. node.c and the hooks make and recognise them. Each has the
 * node's path in its name, so it needs no record, and outlasts dup(), fork() and exec(). The
 * queries keep errno.
 */
#pragma once

#include "preload/tree/node.h"

/* These return as open() and chdir() do. */
int stand_in_open(const struct node *node, const char *text, int flags);
int stand_in_enter(const struct node *node);

/* A quick test on the result of fstat(): false means that the file is no stand-in. */
static inline bool stand_in_may_be(mode_t mode, nlink_t links)
{
	return links == 0 && S_ISREG(mode) && (mode & S_ISVTX);
}

/*
 * A quick test for the folder of an *at call. For AT_FDCWD, call it before the directory changes.
 */
bool stand_in_may_be_folder(int folder);
/* The path of a descriptor or of AT_FDCWD, ours or not. The root's is empty. */
bool stand_in_path(int fd, char path[NODE_PATH_MAX]);
