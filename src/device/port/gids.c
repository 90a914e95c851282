#include "device/port/gids.h"

#include "device/context/caps.h"
#include "device/port/host_addresses.h"
#include "diagnose/log.h"
#include "util/error.h"
#include "util/fd.h"
#include "util/thread.h"

#include <net/if.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/stat.h>

enum { RETRY_MS = 100 };

/* The thread that hears of address changes while no caller asks. */
struct monitor {
	struct shared_gids *shared;
	int netlink, stop;
	pthread_t thread;
};

struct shared_gids {
	struct list_node node;
	ino_t namespace;
	unsigned forks; /* if the process has had more, this is its parent's and never changes */
	unsigned users;
	struct list followers;
	struct monitor *monitor;
	bool stale, overflowed;
	uint32_t end;
	struct ibv_gid_entry entries[GID_TABLE_SIZE]; /* a free one has no port */
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct list tables;
static unsigned forks;
static int holders_cancel_state, holders_errno;

static void lock(void)
{
	int cancel_state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	pthread_mutex_lock(&mutex);
	holders_cancel_state = cancel_state;
	holders_errno = errno;
}

static void unlock(void)
{
	int cancel_state = holders_cancel_state;

	errno = holders_errno;
	pthread_mutex_unlock(&mutex);
	pthread_setcancelstate(cancel_state, &cancel_state);
}

static void in_child(void)
{
	mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	forks++;
}

static void prepare_for_fork(void)
{
	pthread_atfork(NULL, NULL, in_child);
}

static ino_t current_namespace(void)
{
	struct stat status;

	return stat("/proc/thread-self/ns/net", &status) ? 0 : status.st_ino;
}

static bool is_current(const struct shared_gids *shared)
{
	const ino_t namespace = current_namespace(); /* 0 without /proc */

	return shared->forks == forks &&
	       (shared->namespace == namespace || !namespace || !shared->namespace);
}

static int index_of(const struct shared_gids *shared, const union ibv_gid *gid,
		    const uint32_t *interface)
{
	for (uint32_t i = 0; i < shared->end; i++)
		if (shared->entries[i].port_num && gid_equals(&shared->entries[i].gid, gid) &&
		    (!interface || shared->entries[i].ndev_ifindex == *interface))
			return (int)i;
	return -1;
}

static void add(struct shared_gids *shared, const struct host_address *address)
{
	uint32_t index = 0;

	while (shared->entries[index].port_num)
		index++;
	shared->entries[index] = (struct ibv_gid_entry){ .gid = address->gid,
							 .gid_index = index,
							 .port_num = PORT_NUMBER,
							 .gid_type = IBV_GID_TYPE_ROCE_V2,
							 .ndev_ifindex = address->interface };
	if (index >= shared->end)
		shared->end = index + 1;
}

/* Returns how many entries are left, and sets *changed if any has gone. */
static uint32_t remove_departed(struct shared_gids *shared, const struct host_address *addresses,
				size_t count, bool *changed)
{
	bool stays[GID_TABLE_SIZE] = { false };
	uint32_t left = 0;

	for (size_t i = 0; i < count; i++) {
		const int index = index_of(shared, &addresses[i].gid, &addresses[i].interface);

		if (index >= 0)
			stays[index] = true;
	}
	for (uint32_t i = 0; i < shared->end; i++) {
		left += stays[i];
		if (!stays[i] && shared->entries[i].port_num) {
			shared->entries[i] = (struct ibv_gid_entry){ 0 };
			*changed = true;
		}
	}
	return left;
}

static bool is_new(const struct shared_gids *shared, const struct host_address *address)
{
	return index_of(shared, &address->gid, &address->interface) < 0;
}

/* Where room is short, addresses with a subnet get it first. */
static void merge(struct shared_gids *shared, const struct host_address *addresses, size_t count)
{
	bool changed = false;
	uint32_t room = GID_TABLE_SIZE - remove_departed(shared, addresses, count, &changed);
	uint32_t reserved = 0;

	for (size_t i = 0; i < count; i++)
		reserved += addresses[i].has_subnet && is_new(shared, &addresses[i]);
	for (const struct host_address *each = addresses; each < addresses + count; each++) {
		if (!is_new(shared, each))
			continue;
		if (room > (each->has_subnet ? 0 : reserved)) {
			add(shared, each);
			room--;
			reserved -= each->has_subnet;
			changed = true;
		} else if (!shared->overflowed) {
			shared->overflowed = true;
			log_error("this host has %zu addresses and a port has %d GIDs: %s is the "
				  "first that gets none",
				  count, GID_TABLE_SIZE, gid_text(&each->gid).text);
		}
	}
	if (changed)
		list_for_each(struct gid_table, table, &shared->followers, in_followers)
			table->changed(table);
}

/* Returns whether `wanted`, which may be NULL, is among the addresses. */
static bool refresh(struct shared_gids *shared, const union ibv_gid *wanted)
{
	struct host_address *addresses = NULL;
	const ssize_t count = is_current(shared) ? host_addresses_read(&addresses) : -1;
	bool found = false;

	shared->stale = count < 0;
	if (count > 0) {
		merge(shared, addresses, (size_t)count);
	} else if (count == 0 || shared->end == 0) { /* shared memory needs no interface */
		const struct host_address loopback = { gid_from_ipv4((struct in_addr){
							       htonl(INADDR_LOOPBACK) }),
						       if_nametoindex("lo"), true };

		merge(shared, &loopback, 1);
	}
	for (ssize_t i = 0; i < count && wanted; i++)
		found |= gid_equals(&addresses[i].gid, wanted);
	free(addresses);
	return found;
}

/* Callers read the news themselves: an address that has just been added must be in the table. */
static void take_news(struct shared_gids *shared)
{
	struct pollfd news = { shared->monitor ? shared->monitor->netlink : -1, POLLIN, 0 };

	if (shared->forks == forks && poll(&news, 1, 0) > 0 && is_current(shared) &&
	    host_addresses_changed(news.fd))
		refresh(shared, NULL);
}

static void *run_monitor(void *argument)
{
	const struct monitor *monitor = argument;
	struct pollfd fds[] = { { monitor->stop, POLLIN, 0 }, { monitor->netlink, POLLIN, 0 } };

	for (bool stale = true; !fds[0].revents;
	     poll(fds, ARRAY_SIZE(fds), stale ? RETRY_MS : -1)) {
		lock();
		if (host_addresses_changed(monitor->netlink) || monitor->shared->stale)
			refresh(monitor->shared, NULL);
		stale = monitor->shared->stale;
		unlock();
	}
	return NULL;
}

static void free_monitor(struct monitor *monitor)
{
	fd_close(&monitor->netlink);
	fd_close(&monitor->stop);
	free(monitor);
}

static struct monitor *start_monitor(struct shared_gids *shared)
{
	struct monitor *monitor = malloc(sizeof(*monitor));

	if (!monitor)
		return NULL;
	*monitor = (struct monitor){ shared, host_addresses_watch(), .stop = -1 };
	if (monitor->netlink >= 0)
		monitor->stop = eventfd_open();
	if (monitor->stop >= 0 &&
	    (errno = thread_start(&monitor->thread, "adverb-gids", run_monitor, monitor)) == 0)
		return monitor;
	free_monitor(monitor);
	return NULL;
}

static struct shared_gids *get_shared(void)
{
	list_for_each(struct shared_gids, shared, &tables, node)
		if (is_current(shared))
			return shared;

	struct shared_gids *shared = calloc(1, sizeof(*shared));

	if (shared) {
		shared->namespace = current_namespace();
		shared->forks = forks;
		list_append(&tables, &shared->node);
	}
	return shared;
}

int gids_open(struct gid_table *table)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, prepare_for_fork);
	lock();
	*table = (struct gid_table){ .shared = get_shared() };
	if (table->shared) {
		table->shared->users++;
		refresh(table->shared, NULL);
	}
	unlock();
	return table->shared ? 0 : fail(ENOMEM, "no memory for the GID table");
}

void gids_follow(struct gid_table *table, void (*changed)(struct gid_table *table))
{
	struct shared_gids *shared = table->shared;

	lock();
	if (!shared->monitor) {
		shared->monitor = start_monitor(shared);
		if (!shared->monitor)
			log_error("changes to this host's addresses will raise no event: %m");
		refresh(shared, NULL); /* for one that came before the socket */
	}
	table->changed = changed;
	list_append(&shared->followers, &table->in_followers);
	unlock();
}

static void stop_following(struct gid_table *table)
{
	struct shared_gids *shared = table->shared;
	struct monitor *ended = NULL;
	int cancel_state;

	lock();
	list_remove(&shared->followers, &table->in_followers);
	if (list_empty(&shared->followers)) {
		ended = shared->monitor;
		shared->monitor = NULL;
	}
	unlock();
	if (!ended)
		return;
	eventfd_signal(ended->stop);
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	pthread_join(ended->thread, NULL);
	free_monitor(ended);
	pthread_setcancelstate(cancel_state, &cancel_state);
}

void gids_close(struct gid_table *table)
{
	struct shared_gids *shared = table->shared;

	if (!shared || shared->forks != forks)
		return;
	if (table->changed)
		stop_following(table);
	lock();
	if (--shared->users == 0) {
		list_remove(&tables, &shared->node);
		free(shared);
	}
	unlock();
}

uint32_t gids_end(const struct gid_table *table)
{
	lock();
	refresh(table->shared, NULL);

	const uint32_t end = table->shared->end;

	unlock();
	return end;
}

bool gids_get(const struct gid_table *table, uint32_t index, struct ibv_gid_entry *entry)
{
	lock();
	take_news(table->shared);
	*entry = index < GID_TABLE_SIZE ? table->shared->entries[index]
					: (struct ibv_gid_entry){ 0 };
	unlock();
	return entry->port_num != 0;
}

int gids_find(const struct gid_table *table, const union ibv_gid *gid)
{
	lock();

	int index = index_of(table->shared, gid, NULL);

	if (index < 0 && refresh(table->shared, gid))
		index = index_of(table->shared, gid, NULL);
	unlock();
	return index;
}

bool gid_is_local(const struct gid_table *table, const union ibv_gid *gid)
{
	lock();

	const bool is_local = gid_is_loopback(gid) || index_of(table->shared, gid, NULL) >= 0 ||
			      refresh(table->shared, gid);

	unlock();
	return is_local;
}
