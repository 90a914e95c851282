/* Listing our folders, and the kernel's that hold them: a DIR of our own, and so every function
 * that takes one. */
#include "preload/libc/hook.h"
#include "preload/tree/stand_in.h"

#include <dirent.h>
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <unistd.h>

/* libc's DIR starts with a descriptor, and neither half of this is one. */
#define LISTING_MARK UINT64_C(0xad7e2bd1ad7e2bd1)

struct listing {
	uint64_t mark;
	int fd;
	DIR *real; /* of a folder of the kernel's; it owns `fd` */
	char path[NODE_PATH_MAX];
	size_t count, position;
	struct dirent *items;
};

static struct listing *listing_of(DIR *stream)
{
	struct listing *listing = (struct listing *)stream;

	return listing && listing->mark == LISTING_MARK ? listing : NULL;
}

static int add_item(void *context, const char *name, const struct stat *status)
{
	struct listing *listing = context;
	struct dirent *items = reallocarray(listing->items, listing->count + 1, sizeof(*items));

	if (!items)
		return -1;
	listing->items = items;

	struct dirent *item = &items[listing->count++];

	*item = (struct dirent){ .d_ino = status->st_ino,
				 .d_off = (off_t)listing->count,
				 .d_reclen = sizeof(*item),
				 .d_type = (unsigned char)IFTODT(status->st_mode) };
	snprintf(item->d_name, sizeof(item->d_name), "%s", name);
	return 0;
}

static void listing_free(struct listing *listing)
{
	free(listing->items);
	listing->mark = 0;
	free(listing);
}

static int fill(struct listing *listing)
{
	const int saved_errno = errno;

	listing->count = listing->position = 0;
	for (const struct dirent *item; listing->real && (item = readdir(listing->real));) {
		const struct stat status = { .st_ino = item->d_ino,
					     .st_mode = DTTOIF((mode_t)item->d_type) };

		if (!node_covers(listing->path, item->d_name) &&
		    add_item(listing, item->d_name, &status) < 0)
			return -1;
	}
	if (node_list(listing->path, add_item, listing) < 0)
		return -1;
	errno = saved_errno;
	return 0;
}

/* Takes over `fd` and `real` if it succeeds. */
static DIR *list_open_folder(const char path[NODE_PATH_MAX], int fd, DIR *real)
{
	struct listing *listing = malloc(sizeof(*listing));

	if (!listing)
		return NULL;
	*listing = (struct listing){ LISTING_MARK, .fd = fd, .real = real };
	snprintf(listing->path, sizeof(listing->path), "%s", path);
	if (fill(listing) == 0)
		return (DIR *)listing;
	listing_free(listing);
	return NULL;
}

static DIR *list_folder(const struct node *folder)
{
	int fd = node_open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *stream = fd < 0 ? NULL : list_open_folder(folder->path, fd, NULL);

	if (fd >= 0 && !stream)
		close(fd);
	return stream;
}

/* Takes and returns a stream of libc's. The kernel's /sys and /dev are on no disk. */
static DIR *add_ours(DIR *real)
{
	char path[NODE_PATH_MAX];
	struct stat status;

	if (!real || fstat(dirfd(real), &status) < 0 || major(status.st_dev) != 0 ||
	    status.st_blocks != 0 || !stand_in_path(dirfd(real), path) || !node_is_mounted_in(path))
		return real;

	DIR *stream = list_open_folder(path, dirfd(real), real);

	if (stream)
		return stream;
	rewinddir(real);
	return real;
}

/* Whether a listing of this path, or of what this pattern matches, may show something of ours. */
static bool may_show_ours(const char *path)
{
	if (!path || path[0] != '/')
		return path && (stand_in_may_be_folder(AT_FDCWD) || strstr(path, "infiniband"));
	path += strspn(path, "/");
	return skip_prefix(path, "sys/") || skip_prefix(path, "dev");
}

static struct dirent *next_item(struct listing *listing)
{
	return listing->position < listing->count ? &listing->items[listing->position++] : NULL;
}

static int copy_next_item(struct listing *listing, struct dirent *copy, struct dirent **result)
{
	const struct dirent *item = next_item(listing);

	*result = item ? memcpy(copy, item,
				offsetof(struct dirent, d_name) + strlen(item->d_name) + 1)
		       : NULL;
	return 0;
}

HOOK(DIR *, opendir, const char *path)
{
	struct node node;

	if (node_find(AT_FDCWD, path, 0, &node))
		return list_folder(&node);

	DIR *stream = NEXT(opendir)(node.real);

	return !stream || (path[0] == '/' && !may_show_ours(path)) ? stream : add_ours(stream);
}

HOOK(DIR *, fdopendir, int fd)
{
	DIR *stream = NEXT(fdopendir)(fd);
	struct node node;

	if (!stream && errno == ENOTDIR && node_of(fd, &node) && S_ISDIR(node.mode))
		return list_open_folder(node.path, fd, NULL);
	return add_ours(stream);
}

HOOK(int, closedir, DIR *stream)
{
	struct listing *listing = listing_of(stream);

	if (!listing)
		return NEXT(closedir)(stream);

	const int ret = listing->real ? NEXT(closedir)(listing->real) : close(listing->fd);

	listing_free(listing);
	return ret;
}

HOOK(int, dirfd, DIR *stream)
{
	struct listing *listing = listing_of(stream);

	return listing ? listing->fd : NEXT(dirfd)(stream);
}

HOOK(long, telldir, DIR *stream)
{
	struct listing *listing = listing_of(stream);

	return listing ? (long)listing->position : NEXT(telldir)(stream);
}

HOOK(void, seekdir, DIR *stream, long position)
{
	struct listing *listing = listing_of(stream);

	if (listing)
		listing->position = (size_t)position;
	else
		NEXT(seekdir)(stream, position);
}

HOOK(void, rewinddir, DIR *stream)
{
	struct listing *listing = listing_of(stream);

	if (!listing || listing->real)
		NEXT(rewinddir)(listing ? listing->real : stream);
	if (listing)
		fill(listing);
}

/* scandir() and glob() call libc's own opendir(), which no preload can hide. */

typedef int item_filter(const struct dirent *item);
typedef int item_order(const struct dirent **a, const struct dirent **b);

static int compare_items(const void *a, const void *b, void *order)
{
	return (*(item_order **)order)((const struct dirent **)a, (const struct dirent **)b);
}

static int copy_items(struct listing *listing, item_filter *wanted, struct dirent **copies)
{
	int count = 0;

	for (const struct dirent *item; (item = next_item(listing));) {
		if (wanted && !wanted(item))
			continue;
		copies[count] = malloc(sizeof(*item));
		if (!copies[count]) {
			while (count > 0)
				free(copies[--count]);
			return -1;
		}
		*copies[count++] = *item;
	}
	return count;
}

/* NULL if libc can do without us. */
static DIR *open_if_listing(const char *path)
{
	const int saved_errno = errno;
	DIR *stream = may_show_ours(path) ? hook_opendir(path) : NULL;

	errno = saved_errno;
	if (!stream || listing_of(stream))
		return stream;
	hook_closedir(stream);
	return NULL;
}

/* Closes the stream. */
static int scan(DIR *stream, struct dirent ***result, item_filter *wanted, item_order *order)
{
	struct listing *listing = listing_of(stream);

	if (!listing)
		return -1;

	struct dirent **copies = calloc(listing->count + 1, sizeof(struct dirent *));
	int count = copies ? copy_items(listing, wanted, copies) : -1;

	hook_closedir(stream);
	if (count < 0) {
		free(copies);
		return -1;
	}
	if (order)
		qsort_r(copies, (size_t)count, sizeof(struct dirent *), compare_items, &order);
	*result = copies;
	return count;
}

static void *glob_open(const char *path)
{
	return opendir(path);
}

static struct dirent *glob_read(void *stream)
{
	return readdir(stream);
}

static void glob_close(void *stream)
{
	closedir(stream);
}

/* Returns the flag that makes glob() come back through the hooks, if `pattern` needs that. */
static int redirect_glob(const char *pattern, int flags, glob_t *found)
{
	if (!found || (flags & GLOB_ALTDIRFUNC) || !may_show_ours(pattern))
		return 0;
	found->gl_opendir = glob_open;
	found->gl_readdir = glob_read;
	found->gl_closedir = glob_close;
	found->gl_stat = stat;
	found->gl_lstat = lstat;
	return GLOB_ALTDIRFUNC;
}

#define READING_HOOKS(readdir, readdir_r, scandir, glob) \
	HOOK(struct dirent *, readdir, DIR *stream) \
	{ \
		struct listing *listing = listing_of(stream); \
		return listing ? next_item(listing) : NEXT(readdir)(stream); \
	} \
	HOOK(int, readdir_r, DIR *stream, struct dirent *copy, struct dirent **result) \
	{ \
		struct listing *listing = listing_of(stream); \
		return listing ? copy_next_item(listing, copy, result) \
			       : NEXT(readdir_r)(stream, copy, result); \
	} \
	HOOK(int, scandir, const char *path, struct dirent ***result, item_filter *wanted, \
	     item_order *order) \
	{ \
		DIR *stream = open_if_listing(path); \
		return stream ? scan(stream, result, wanted, order) \
			      : BY_PATH(path, scan(list_folder(&node), result, wanted, order), \
					NEXT(scandir)(node.real, result, wanted, order)); \
	} \
	HOOK(int, glob, const char *pattern, int flags, int (*on_error)(const char *, int), \
	     glob_t *found) \
	{ \
		return NEXT(glob)(pattern, flags | redirect_glob(pattern, flags, found), on_error, \
				  found); \
	}

READING_HOOKS(readdir, readdir_r, scandir, glob)
READING_HOOKS(readdir64, readdir64_r, scandir64, glob64)
