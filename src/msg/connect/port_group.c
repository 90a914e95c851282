#include "msg/connect/port_group.h"

#include "util/fd.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>

struct handover {
	struct list_node node;
	int socket;
	struct hello hello;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct list members;
static uint64_t turns;

static void forget_all_in_child(void)
{
	pthread_mutex_init(&mutex, NULL);
	members = (struct list){ 0 };
}

static void prepare_for_fork(void)
{
	pthread_atfork(NULL, NULL, forget_all_in_child);
}

/* A wildcard listener is also found by the address that it advertises. */
static struct port_member *find_listening_at(const struct addrinfo *addresses)
{
	for (const struct addrinfo *each = addresses; each; each = each->ai_next) {
		const struct socket_address wanted = address_copy(each->ai_addr);

		list_for_each(struct port_member, member, &members, listed.node)
			if (socket_address_port(&member->bound) == socket_address_port(&wanted) &&
			    (address_is_wildcard(&member->bound) ||
			     address_has_same_host(&member->bound, &wanted)))
				return member;
	}
	return NULL;
}

int port_group_join(struct port_member *member, const struct addrinfo *addresses,
		    int (*open_socket)(const struct addrinfo *addresses))
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, prepare_for_fork);
	pthread_mutex_lock(&mutex);

	const struct port_member *other = find_listening_at(addresses);
	const int fd = other ? fd_own(fcntl(other->listening, F_DUPFD_CLOEXEC, 0))
			     : open_socket(addresses);

	if (fd >= 0) {
		member->listening = fd;
		member->bound = address_of_our_end(fd);
		member->group = other ? other->group : member->incarnation;
		list_mark(&members, &member->listed);
	}
	pthread_mutex_unlock(&mutex);
	return fd;
}

void port_group_retire(struct port_member *member)
{
	pthread_mutex_lock(&mutex);
	member->latest_turn = UINT64_MAX;
	pthread_mutex_unlock(&mutex);
}

void port_group_leave(struct port_member *member)
{
	pthread_mutex_lock(&mutex);
	list_unmark(&members, &member->listed);
	pthread_mutex_unlock(&mutex);
	list_for_each(struct handover, handover, &member->handovers, node) {
		fd_close(&handover->socket);
		free(handover);
	}
	member->handovers = (struct list){ 0 };
}

static struct port_member *choose(struct port_member *ours, uint64_t named)
{
	struct port_member *chosen = ours;

	list_for_each(struct port_member, member, &members, listed.node)
		if (member->group == ours->group &&
		    (named ? member->incarnation == named
			   : member->latest_turn < chosen->latest_turn))
			chosen = member;
	if (!named && chosen->latest_turn != UINT64_MAX)
		chosen->latest_turn = ++turns;
	return chosen;
}

bool port_group_hand_over(struct port_member *member, int socket, const struct hello *hello)
{
	pthread_mutex_lock(&mutex);

	struct port_member *chosen = choose(member, hello->peer_incarnation);
	struct handover *handover = chosen != member ? malloc(sizeof(*handover)) : NULL;

	if (handover) {
		*handover = (struct handover){ .socket = socket, .hello = *hello };
		list_append(&chosen->handovers, &handover->node);
		eventfd_signal(chosen->bell);
	}
	pthread_mutex_unlock(&mutex);
	return handover != NULL;
}

int port_group_take(struct port_member *member, struct hello *hello)
{
	int socket = -1;

	pthread_mutex_lock(&mutex);

	struct handover *handover = list_first(&member->handovers, struct handover, node);

	if (handover) {
		list_remove(&member->handovers, &handover->node);
		socket = handover->socket;
		*hello = handover->hello;
	}
	pthread_mutex_unlock(&mutex);
	free(handover);
	return socket;
}
