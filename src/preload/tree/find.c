/* From paths to nodes, and from folders to what is in them. */
#include "diagnose/settings.h"
#include "preload/libc/symbols.h"
#include "preload/tree/entries.h"
#include "util/compiler.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* False if the result does not fit. */
static bool normalise(const char *path, char normal[NODE_PATH_MAX])
{
	size_t used = 0;

	for (size_t length; *(path += strspn(path, "/")); path += length) {
		length = strcspn(path, "/");
		if (length == 2 && path[0] == '.' && path[1] == '.') {
			while (used > 0 && normal[--used] != '/')
				;
		} else if (length != 1 || path[0] != '.') {
			if (length + 2 > NODE_PATH_MAX - used)
				return false;
			normal[used++] = '/';
			memcpy(normal + used, path, length);
			used += length;
		}
	}
	normal[used] = '\0';
	return true;
}

static bool is_within(const char *path, const char *folder)
{
	const char *rest = skip_prefix(path, folder);

	return rest && (*rest == '\0' || *rest == '/');
}

/* The kernel also shows its adapters below their PCI and network devices. */
static bool is_ours(const char *path)
{
	return is_within(path, "/dev/infiniband") || is_within(path, "/sys/class/misc/rdma_cm") ||
	       (is_within(path, "/sys") && strstr(path, "/infiniband"));
}

static const char *last_part(const char *path)
{
	return strrchr(path, '/') + 1;
}

/* Puts EACH_DEVICE in place of a device's name. Returns its number; 0 if none; -1 if it is not
 * there. */
static int generalise(const char *path, char general[NODE_PATH_MAX])
{
	const char *name = strstr(path, "/" DEVICE_PREFIX);
	const char *digits = name ? name + strlen("/" DEVICE_PREFIX) : "";
	const size_t length = strspn(digits, "0123456789");

	snprintf(general, NODE_PATH_MAX, "%s", path);
	if (strchr(path, EACH_DEVICE))
		return -1;
	if (length == 0 || length > 2 || (length > 1 && *digits == '0'))
		return 0;
	snprintf(general + (name - path), NODE_PATH_MAX - (size_t)(name - path), "/%c%s",
		 EACH_DEVICE, digits + length);

	const int device = (int)strtol(digits, NULL, 10);

	return adv_device_is_plugged(device) ? device : -1;
}

/* The names that an entry has at the moment: writes number `i`, or returns false. */
static bool name_of(const struct entry *entry, int device, uint32_t i, char name[NODE_TEXT_MAX])
{
	const char *pattern = last_part(entry->pattern);
	struct facts facts;

	if (*pattern == EACH_DEVICE) {
		for (device = 0; device < DEVICES_MAX; device++)
			if (adv_device_is_plugged(device) && i-- == 0)
				break;
		snprintf(name, NODE_TEXT_MAX, DEVICE_PREFIX "%d", device);
		return device < DEVICES_MAX;
	}
	if (*pattern == EACH_GID) {
		snprintf(name, NODE_TEXT_MAX, "%u", i);
		return facts_read(device, i, &facts) == 0;
	}
	if (i > 0 || (*pattern == FIRST_INTERFACE && facts_read(device, 0, &facts) < 0))
		return false;
	snprintf(name, NODE_TEXT_MAX, "%s",
		 *pattern == FIRST_INTERFACE ? facts.interface : pattern);
	return true;
}

static bool is_in_folder(const struct entry *entry, const char *folder, size_t length)
{
	return last_part(entry->pattern) == entry->pattern + length + 1 &&
	       memcmp(entry->pattern, folder, length) == 0;
}

static bool matches(const struct entry *entry, int device, const char *path)
{
	const char *wanted = last_part(path);
	char kind = *last_part(entry->pattern), name[NODE_TEXT_MAX];

	if (kind != EACH_GID && kind != FIRST_INTERFACE)
		return strcmp(entry->pattern, path) == 0;
	return is_in_folder(entry, path, (size_t)(wanted - path - 1)) &&
	       name_of(entry, device, kind == EACH_GID ? (uint32_t)strtoul(wanted, NULL, 10) : 0,
		       name) &&
	       strcmp(name, wanted) == 0;
}

static void become(struct node *node, const struct entry *entry)
{
	node->entry = entry;
	node->mode = entry->type | (S_ISDIR(entry->type)   ? 0555
				    : S_ISCHR(entry->type) ? 0666
							   : 0444);
}

COLD static bool look_up(const char *path, struct node *node)
{
	if (!normalise(path, node->path) || !is_ours(node->path))
		return false;

	int saved_errno = errno;
	const struct entry *entry = entries;
	char general[NODE_PATH_MAX];

	node->device = generalise(node->path, general);
	while (entry->pattern && (node->device < 0 || !matches(entry, node->device, general)))
		entry++;
	errno = saved_errno;
	node->entry = NULL;
	node->mode = 0;
	node->error = entry->pattern ? ENOTDIR : ENOENT;
	if (entry->pattern && (S_ISDIR(entry->type) || *last_part(path) != '\0'))
		become(node, entry);
	return true;
}

bool node_find(const char *path, struct node *node)
{
	if (!path || path[0] != '/')
		return false;
	while (path[1] == '/')
		path++;
	return (skip_prefix(path, "/sys/") || skip_prefix(path, "/dev/i")) && look_up(path, node);
}

int node_list(const struct node *folder, node_visitor *visit, void *context)
{
	char name[NODE_TEXT_MAX], general[NODE_PATH_MAX], unused[NODE_PATH_MAX];
	const int device = generalise(folder->path, general);
	struct node child;
	struct stat status;

	for (const struct entry *entry = entries; entry->pattern; entry++) {
		if (!is_in_folder(entry, general, strlen(general)))
			continue;
		become(&child, entry);
		for (uint32_t i = 0; name_of(entry, device, i, name); i++) {
			snprintf(child.path, sizeof(child.path), "%.*s/%s",
				 NODE_PATH_MAX - NODE_TEXT_MAX - 1, folder->path, name);
			child.device = generalise(child.path, unused);
			if (node_stat(&child, &status) < 0 || visit(context, name, &status) < 0)
				return -1;
		}
	}
	return 0;
}
