#include "ipoib/host/host.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

bool ip_set_has(const struct ip_set *set, const struct ip_address *address)
{
	for (size_t i = 0; i < set->count; i++)
		if (ip_equals(&set->each[i], address))
			return true;
	return false;
}

void ip_set_add(struct ip_set *set, const struct ip_address *address)
{
	if (set->count < HOST_GROUPS_MAX && !ip_set_has(set, address))
		set->each[set->count++] = *address;
}

/* An interface's line starts with its index. Its groups follow, indented, as words in memory. */
static void take_igmp_line(struct host *host, const char *line, unsigned long *index)
{
	if (line[0] != '\t') {
		*index = strtoul(line, NULL, 10);
	} else if (*index == host->index) {
		const uint32_t word = (uint32_t)strtoul(line, NULL, 16);
		const struct ip_address group = ip_from_ipv4((const uint8_t *)&word);

		ip_set_add(&host->groups, &group);
	}
}

/* The index, the name, and the group in 32 digits. */
static void take_igmp6_line(struct host *host, const char *line, unsigned long *index)
{
	struct ip_address group;
	char digits[2 * sizeof(group) + 1] = "";

	*index = strtoul(line, NULL, 10);
	if (*index != host->index || sscanf(line, "%*s %*s %32s", digits) != 1)
		return;
	for (size_t i = 0; i < sizeof(group); i++)
		group.bytes[i] =
			(uint8_t)strtoul((char[]){ digits[2 * i], digits[2 * i + 1], 0 }, NULL, 16);
	if ((group.bytes[1] & 0xf) > 1) /* the scope is wider than the interface */
		ip_set_add(&host->groups, &group);
}

static void read_lines(struct host *host, int fd,
		       void (*take)(struct host *host, const char *line, unsigned long *index))
{
	FILE *file = fd < 0 || lseek(fd, 0, SEEK_SET) ? NULL : fdopen(dup(fd), "r");
	unsigned long index = 0;
	char line[256];

	if (!file)
		return;
	while (fgets(line, sizeof(line), file))
		take(host, line, &index);
	fclose(file);
}

void host_read_groups(struct host *host)
{
	host->groups.count = 0;
	ip_set_add(&host->groups, &ip_broadcast);
	/* The stack does no neighbour discovery on a TUN interface, and so leaves these out. */
	for (size_t i = 0; i < host->addresses.count; i++) {
		const struct ip_address group = ip_solicited_group(&host->addresses.each[i]);

		if (!ip_is_ipv4(&host->addresses.each[i]))
			ip_set_add(&host->groups, &group);
	}
	read_lines(host, host->igmp, take_igmp_line);
	read_lines(host, host->igmp6, take_igmp6_line);
}
