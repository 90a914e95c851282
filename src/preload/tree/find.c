/* From paths to nodes, and from folders to what is in them. */
#include "diagnose/settings.h"
#include "preload/libc/symbols.h"
#include "preload/tree/entries.h"
#include "preload/tree/stand_in.h"
#include "util/compiler.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool is_within(const char *path, const char *folder)
{
	const char *rest = skip_prefix(path, folder);

	return rest && (*rest == '\0' || *rest == '/');
}

/* The kernel also shows its adapters below their PCI and network devices. */
static bool is_ours(const char *path)
{
	const char *part = is_within(path, "/sys") ? strstr(path, "/infiniband") : NULL;

	return is_within(path, "/dev/infiniband") || is_within(path, "/sys/class/misc/rdma_cm") ||
	       (part && (is_within(part, "/infiniband") || skip_prefix(part, "/infiniband_")));
}

static const char *last_part(const char *path)
{
	return strrchr(path, '/') + 1;
}

/* Puts EACH_DEVICE in place of a device's number. Returns it; 0 if none; -1 if it is not there. */
static int generalise(const char *path, char general[NODE_PATH_MAX])
{
	char *end = general;
	int device = -1;

	*end = '\0';
	if (strchr(path, EACH_DEVICE))
		return -1;
	for (size_t length; *path; path += length) {
		const char *digits =
			skip_prefix(path, "/" DEVICE_PREFIX) ?: skip_prefix(path, "/" VERBS_PREFIX);
		const size_t count = digits ? strspn(digits, "0123456789") : 0;

		length = 1 + strcspn(path + 1, "/");
		if (count == 0 || count > 2 || (count > 1 && *digits == '0') ||
		    digits + count != path + length) {
			end = mempcpy(end, path, length);
		} else {
			const int number = (int)strtol(digits, NULL, 10);

			if (!adv_device_is_plugged(number) || (device >= 0 && device != number))
				return -1;
			device = number;
			end = mempcpy(end, path, length - count);
			*end++ = EACH_DEVICE;
		}
		*end = '\0';
	}
	return device < 0 ? 0 : device;
}

/* The names that an entry has at the moment: writes number `i`, or returns false. */
static bool name_of(const struct entry *entry, int device, uint32_t i, char name[NODE_TEXT_MAX])
{
	const char *pattern = last_part(entry->pattern);
	const char *first_number = strchr(entry->pattern, EACH_DEVICE);
	struct facts facts;

	if (first_number && first_number > pattern) {
		for (device = 0; device < DEVICES_MAX; device++)
			if (adv_device_is_plugged(device) && i-- == 0)
				break;
		pattern_expand(pattern, device, "", name);
		return device < DEVICES_MAX;
	}
	if (*pattern == EACH_GID) {
		snprintf(name, NODE_TEXT_MAX, "%u", i);
		return facts_read(device, i, &facts) == 0;
	}
	if (i > 0 || (*pattern == FIRST_INTERFACE && facts_read(device, 0, &facts) < 0))
		return false;
	pattern_expand(pattern, device, facts.interface, name);
	return true;
}

static bool is_in_folder(const struct entry *entry, const char *folder, size_t length)
{
	return last_part(entry->pattern) == entry->pattern + length + 1 &&
	       memcmp(entry->pattern, folder, length) == 0;
}

static bool matches(const struct entry *entry, int device, const char *path)
{
	const char *wanted = last_part(path), *interface = strchr(entry->pattern, FIRST_INTERFACE);
	char name[NODE_TEXT_MAX];
	struct facts facts;

	if (interface && interface[1]) {
		if (strncmp(entry->pattern, path, (size_t)(interface - entry->pattern)) != 0 ||
		    facts_read(device, 0, &facts) < 0)
			return false;
		pattern_expand(entry->pattern, device, facts.interface, name);
		return strcmp(name, path) == 0;
	}
	if (!interface && *last_part(entry->pattern) != EACH_GID)
		return strcmp(entry->pattern, path) == 0;
	return is_in_folder(entry, path, (size_t)(wanted - path - 1)) &&
	       name_of(entry, device, interface ? 0 : (uint32_t)strtoul(wanted, NULL, 10), name) &&
	       strcmp(name, wanted) == 0;
}

static void become(struct node *node, const struct entry *entry)
{
	node->entry = entry;
	node->mode = entry->type | (S_ISDIR(entry->type)   ? 0755
				    : S_ISLNK(entry->type) ? 0777
				    : S_ISCHR(entry->type) ? 0666
							   : 0444);
}

/* Returns true, as for any answer of ours. */
static bool become_missing(struct node *node, int error)
{
	node->entry = NULL;
	node->mode = 0;
	node->error = error;
	return true;
}

/* Returns whether the node's path is ours, and if so fills in the rest. */
static bool locate(struct node *node)
{
	const struct entry *entry = entries;
	char general[NODE_PATH_MAX];

	if (!is_ours(node->path))
		return false;
	node->device = generalise(node->path, general);
	while (entry->pattern && (node->device < 0 || !matches(entry, node->device, general)))
		entry++;
	if (!entry->pattern)
		return become_missing(node, ENOENT);
	become(node, entry);
	return true;
}

/* False if the result does not fit. */
static bool append(char path[NODE_PATH_MAX], const char *part, size_t length)
{
	size_t used = strlen(path);

	if (length == 2 && part[0] == '.' && part[1] == '.') {
		while (used > 0 && path[--used] != '/')
			;
	} else if (length != 1 || part[0] != '.') {
		if (length + 2 > NODE_PATH_MAX - used)
			return false;
		path[used++] = '/';
		memcpy(path + used, part, length);
		used += length;
	}
	path[used] = '\0';
	return true;
}

/* No link leads to another. */
static bool follow_link(struct node *node)
{
	char target[NODE_TEXT_MAX];

	pattern_expand(node->entry->text, node->device, last_part(node->path), target);
	memcpy(node->path, target, strlen(target) + 1);
	return locate(node);
}

/* Goes on from the node's path, which is a folder's. */
static bool walk(const char *path, bool follows, struct node *node)
{
	bool is_inside = locate(node), was_inside = is_inside;

	while (*path) {
		if (is_inside && !S_ISDIR(node->mode))
			return node->entry ? become_missing(node, ENOTDIR) : true;
		path += strspn(path, "/");

		const size_t length = strcspn(path, "/");

		if (length > 0 && !append(node->path, path, length))
			return was_inside && become_missing(node, ENAMETOOLONG);
		path += length;
		is_inside = locate(node);
		was_inside |= is_inside;
		if (is_inside && S_ISLNK(node->mode) && (follows || *path))
			is_inside = follow_link(node);
	}
	if (was_inside)
		node->real = node->path[0] ? node->path : "/";
	return is_inside;
}

/* Any way into the tree passes one of these. It avoids strstr(), which sanitizers intercept. */
static bool names_a_way_in(const char *path)
{
	for (; *path; path++)
		if (skip_prefix(path, "infiniband") || skip_prefix(path, "rdma_cm"))
			return true;
	return false;
}

static bool may_be_ours(int folder, const char *path)
{
	if (path[0] != '/')
		return path[0] && (names_a_way_in(path) || stand_in_may_be_folder(folder));
	while (path[1] == '/')
		path++;
	return (skip_prefix(path, "/sys/") || skip_prefix(path, "/dev/")) && names_a_way_in(path);
}

COLD static bool look_up(int folder, const char *path, int flags, struct node *node)
{
	const int saved = errno;

	node->path[0] = '\0';

	const bool found = (path[0] == '/' || stand_in_path(folder, node->path)) &&
			   walk(path, !(flags & AT_SYMLINK_NOFOLLOW), node);

	errno = saved;
	return found;
}

bool node_find(int folder, const char *path, int flags, struct node *node)
{
	node->real = path;
	return path && may_be_ours(folder, path) && look_up(folder, path, flags, node);
}

bool node_of(int fd, struct node *node)
{
	const int saved = errno;
	const bool found = stand_in_path(fd, node->path) && locate(node);

	errno = saved;
	return found;
}

bool node_is_mounted_in(const char *folder)
{
	for (const struct entry *entry = entries; entry->pattern; entry++)
		if (is_in_folder(entry, folder, strlen(folder)))
			return true;
	return false;
}

bool node_covers(const char *folder, const char *name)
{
	char path[NODE_PATH_MAX];

	snprintf(path, sizeof(path), "%s", folder);
	return append(path, name, strlen(name)) && is_ours(path);
}

int node_list(const char *folder, node_visitor *visit, void *context)
{
	char name[NODE_TEXT_MAX], general[NODE_PATH_MAX], unused[NODE_PATH_MAX];
	const int device = generalise(folder, general);
	struct node child;
	struct stat status;

	for (const struct entry *entry = entries; device >= 0 && entry->pattern; entry++) {
		if (!is_in_folder(entry, general, strlen(general)))
			continue;
		become(&child, entry);
		for (uint32_t i = 0; name_of(entry, device, i, name); i++) {
			snprintf(child.path, sizeof(child.path), "%.*s/%s",
				 NODE_PATH_MAX - NODE_TEXT_MAX - 1, folder, name);
			child.device = generalise(child.path, unused);
			if (node_stat(&child, &status) < 0 || visit(context, name, &status) < 0)
				return -1;
		}
	}
	return 0;
}
