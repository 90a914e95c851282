/*
 * The tree is the part of /sys and /dev that describes RDMA devices, and a node is one file or
 * folder in it. The libc hooks answer from it. It shows the software device and nothing of the
 * kernel's, and none of it is on disk.
 */
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <sys/stat.h>
#include <sys/types.h>

enum { NODE_PATH_MAX = 256, NODE_TEXT_MAX = 96 };

#define CM_DEVICE_PATH "/dev/infiniband/rdma_cm"

struct entry;

struct node {
	char path[NODE_PATH_MAX]; /* absolute, with no ".", "..", spare slash or link before its end
				   */
	const char *real;	  /* what to give the kernel for a path that is not ours */
	const struct entry *entry; /* NULL if there is no such file */
	int error;		   /* and then why */
	mode_t mode;
	int device; /* whose name is in the path, or 0 */
};

/*
 * Whether the tree answers for `path`, taken as the *at calls take it. That includes paths that the
 * tree hides. Of the `flags` only AT_SYMLINK_NOFOLLOW counts. Keeps errno.
 */
bool node_find(int folder, const char *path, int flags, struct node *node);
/* Whether node_open() made this descriptor. With AT_FDCWD, whether we are in one of our folders. */
bool node_of(int fd, struct node *node);

/* These return as the system calls do, and fail for a node that does not exist. */
int node_open(const struct node *node, int flags);
int node_stat(const struct node *node, struct stat *status);
int node_access(const struct node *node, int wanted);
int node_enter(const struct node *node);
ssize_t node_read_link(const struct node *node, char *target, size_t size);

/* Whether this folder of the kernel's has some of ours in it. */
bool node_is_mounted_in(const char *folder);
/* Whether a thing in such a folder is covered by ours, or hidden. */
bool node_covers(const char *folder, const char *name);

/* Calls `visit` for each thing of ours in a folder until it fails. */
typedef int node_visitor(void *context, const char *name, const struct stat *status);
int node_list(const char *folder, node_visitor *visit, void *context);

/* As sysfs does at a read from the start: renews the text behind `fd`, if it is such a file. */
void node_refresh(int fd);
