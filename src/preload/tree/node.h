/*
 * The part of /sys and /dev that describes RDMA devices, as programs under the preload see it:
 * the software device, and nothing of the kernel's. None of it is on disk, and it has no links.
 */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <sys/stat.h>

enum { NODE_PATH_MAX = 256, NODE_TEXT_MAX = 96 };

#define CM_DEVICE_PATH "/dev/infiniband/rdma_cm"

struct entry;

struct node {
	char path[NODE_PATH_MAX];  /* absolute, with no ".", ".." or spare slash */
	const struct entry *entry; /* NULL if there is no such file */
	int error;		   /* and then why */
	mode_t mode;
	int device; /* whose name is in the path, or 0 */
};

/* Whether `path` is ours to answer for, be it by hiding it. Keeps errno. */
bool node_find(const char *path, struct node *node);
/* The same below a descriptor, if node_open() made it for a folder. An empty path is the folder. */
bool node_find_below(int folder, const char *path, struct node *node);

/* These return as the system calls do, and fail for a node that does not exist. */
int node_open(const struct node *node, int flags);
int node_stat(const struct node *node, struct stat *status);
int node_access(const struct node *node, int wanted);

/* Calls `visit` for each thing in a folder until it fails. */
typedef int node_visitor(void *context, const char *name, const struct stat *status);
int node_list(const struct node *folder, node_visitor *visit, void *context);

/* Whether a descriptor of this kind and link count may be one of our folders. */
static inline bool node_may_be_folder(mode_t mode, nlink_t links)
{
	return links == 0 && S_ISREG(mode) && (mode & S_ISVTX);
}
