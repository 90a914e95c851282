/* Listing our folders: a DIR of our own, and so every function that takes one. */
#include "preload/libc/hook.h"

#include <dirent.h>
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* libc's DIR starts with a descriptor, and neither half of this is one. */
#define LISTING_MARK UINT64_C(0xad7e2bd1ad7e2bd1)

struct listing {
	uint64_t mark;
	int fd;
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

/* Takes over `fd` if it succeeds. */
static DIR *list_open_folder(const struct node *folder, int fd)
{
	int saved_errno = errno;
	struct listing *listing = malloc(sizeof(*listing));

	if (!listing)
		return NULL;
	*listing = (struct listing){ LISTING_MARK, .fd = fd };
	if (node_list(folder, add_item, listing) < 0) {
		listing_free(listing);
		return NULL;
	}
	errno = saved_errno;
	return (DIR *)listing;
}

static DIR *list_folder(const struct node *folder)
{
	int fd = node_open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *stream = fd < 0 ? NULL : list_open_folder(folder, fd);

	if (fd >= 0 && !stream)
		close(fd);
	return stream;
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
	return BY_PATH(path, list_folder(&node), NEXT(opendir)(path));
}

HOOK(DIR *, fdopendir, int fd)
{
	DIR *stream = NEXT(fdopendir)(fd);
	struct node node;

	if (!stream && errno == ENOTDIR && node_find_below(fd, "", &node))
		return list_open_folder(&node, fd);
	return stream;
}

HOOK(int, closedir, DIR *stream)
{
	struct listing *listing = listing_of(stream);

	if (!listing)
		return NEXT(closedir)(stream);

	int fd = listing->fd;

	listing_free(listing);
	return close(fd);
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

	if (listing)
		listing->position = 0;
	else
		NEXT(rewinddir)(stream);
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

static int scan(const struct node *folder, struct dirent ***result, item_filter *wanted,
		item_order *order)
{
	DIR *stream = list_folder(folder);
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
	if (!pattern || !found || (flags & GLOB_ALTDIRFUNC) ||
	    !(skip_prefix(pattern, "/sys/") || skip_prefix(pattern, "/dev/infiniband")))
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
		return BY_PATH(path, scan(&node, result, wanted, order), \
			       NEXT(scandir)(path, result, wanted, order)); \
	} \
	HOOK(int, glob, const char *pattern, int flags, int (*on_error)(const char *, int), \
	     glob_t *found) \
	{ \
		return NEXT(glob)(pattern, flags | redirect_glob(pattern, flags, found), on_error, \
				  found); \
	}

READING_HOOKS(readdir, readdir_r, scandir, glob)
READING_HOOKS(readdir64, readdir64_r, scandir64, glob64)
