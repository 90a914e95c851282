#include "link/shm/groups.h"

#include "link/common/names.h"
#include "util/error.h"
#include "util/fd.h"

#include <pthread.h>
#include <stdlib.h>

enum { SENDING_GROUPS_MAX = 64 }; /* each takes a descriptor; the least used makes way */

static const char member_kind[] = "in", sender_kind[] = "to";

struct group {
	struct list_node node;
	union ibv_gid gid;
	int socket;
	/* Used only by a sender to the group. */
	bool stale;
	uint32_t member_count;
	uint32_t *members; /* the first QPN of each block, in order */
};

static struct group *find(struct list *groups, const union ibv_gid *gid)
{
	list_for_each(struct group, group, groups, node)
		if (memcmp(&group->gid, gid, sizeof(*gid)) == 0)
			return group;
	return NULL;
}

static struct group *add(struct shm_link *link, struct list *groups, const char *kind,
			 const union ibv_gid *gid)
{
	const struct name name = names_for(link->settings->fabric, kind, gid, link->block.first);
	struct group *group = malloc(sizeof(*group));

	if (!group)
		return fail_null(ENOMEM, "no memory for a multicast group");
	*group = (struct group){ .gid = *gid,
				 .socket = local_bind(&name, SOCK_DGRAM),
				 .stale = true };
	if (group->socket < 0) {
		free(group);
		return fail_null(errno, "cannot bind a multicast group's name: %m");
	}
	list_append(groups, &group->node);
	return group;
}

static void drop(struct list *groups, struct group *group)
{
	list_remove(groups, &group->node);
	fd_close(&group->socket);
	free(group->members);
	free(group);
}

int shm_link_join(struct shm_link *link, const union ibv_gid *gid)
{
	struct group *group = add(link, &link->joined_groups, member_kind, gid);

	if (!group)
		return negative_errno();
	for (struct qpn_block block = { 0 }; names_next_block(&block);) {
		const struct name name =
			names_for(link->settings->fabric, sender_kind, gid, block.first);

		/* If a sender's queue is full, another new member has told it already. */
		sendto(group->socket, "", 1, 0, &name.any, name.length);
	}
	return 0;
}

/* Senders go on sending to this shard, which drops what it has no QP for. */
void shm_link_leave(struct shm_link *link, const union ibv_gid *gid)
{
	drop(&link->joined_groups, find(&link->joined_groups, gid));
}

static bool add_member(struct group *group, uint32_t block)
{
	uint32_t *grown = reallocarray(group->members, group->member_count + 1, sizeof(*grown));

	if (grown) {
		group->members = grown;
		group->members[group->member_count++] = block;
	}
	return grown != NULL;
}

static void find_members(struct shm_link *link, struct group *group)
{
	int probe = local_open(SOCK_DGRAM);

	if (probe < 0)
		return;
	group->member_count = 0;
	group->stale = false;
	for (struct qpn_block block = { 0 }; names_next_block(&block);) {
		const struct name name =
			names_for(link->settings->fabric, member_kind, &group->gid, block.first);

		if (connect(probe, &name.any, name.length) == 0 && !add_member(group, block.first))
			group->stale = true;
	}
	fd_close(&probe);
}

static struct group *sending_group(struct shm_link *link, const union ibv_gid *gid)
{
	struct list *groups = &link->sending_groups;
	struct group *group = find(groups, gid);

	if (group) {
		list_remove(groups, &group->node);
		list_append(groups, &group->node);
		return group;
	}
	if (link->sending_group_count == SENDING_GROUPS_MAX) {
		drop(groups, list_first(groups, struct group, node));
		link->sending_group_count--;
	}
	group = add(link, groups, sender_kind, gid);
	link->sending_group_count += group != NULL;
	return group;
}

COLD bool groups_next_member(struct shm_link *link, const union ibv_gid *gid, uint32_t after,
			     struct qpn_block *member)
{
	int cancel_state;
	char knock;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);

	struct group *group = sending_group(link, gid);

	while (group && after == 0 && recv(group->socket, &knock, 1, 0) >= 0)
		group->stale = true;
	if (group && group->stale)
		find_members(link, group);
	pthread_setcancelstate(cancel_state, &cancel_state);
	for (uint32_t i = 0; group && i < group->member_count; i++) {
		if (group->members[i] > after) {
			*member = names_block_of(group->members[i]);
			return true;
		}
	}
	return false;
}

void groups_free(struct shm_link *link)
{
	list_for_each(struct group, group, &link->sending_groups, node)
		drop(&link->sending_groups, group);
}
