#include "cm/wire/reaper.h"

#include "util/fd.h"
#include "util/fd_passing.h"
#include "util/random.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define REJOIN_PAUSE (10 * MILLISECOND)
#define BURST_GAP MILLISECOND
#define LAST_PASS_GAP (256 * MILLISECOND)

/* Nobody waits for the DREPs, so every DREQ goes once in each of several passes. */
enum { PASSES = 4, BURST = 64, LEADER_PATIENCE_MS = 200 };

struct follower {
	struct list_node node;
	struct reaper *reaper;
	struct watch local_conn;
};

static struct name name_of_presence(const struct reaper *reaper, uint64_t token)
{
	return local_name("adverb/%s/cm/alive/%" PRIx64, reaper->settings->fabric, token);
}

static bool has_died(const struct reaper *reaper, uint64_t owner)
{
	const struct name name = name_of_presence(reaper, owner);

	return owner != reaper->token && connect(reaper->presence, &name.any, name.length) &&
	       errno == ECONNREFUSED;
}

static void disconnect(struct reaper *reaper, const struct registration *entry)
{
	const struct host_addresses *addresses = &entry->addresses;
	uint8_t mad[CM_MAD_SIZE];

	if (!reaper->sender &&
	    management_open_sender(reaper->settings, reaper->reactor, &reaper->sender))
		return;
	cm_encode(&(struct cm_message){ .type = CM_DREQ,
					.transaction = entry->transaction,
					.sender_id = entry->local_id,
					.receiver_id = entry->remote_id,
					.terms.qpn = entry->remote_qpn },
		  mad);
	management_send(reaper->sender, mad, &addresses->local, &addresses->remote,
			(uint32_t)addresses->interface);
}

static void close_sender(struct reaper *reaper)
{
	if (reaper->sender)
		management_close(reaper->sender);
	reaper->sender = NULL;
}

/* Sends one burst of DREQs. Returns how long until the next, or NEVER after the last pass. */
static int64_t sweep_on(struct reaper *reaper)
{
	struct registry *registry = &reaper->registry;
	uint64_t living = 0;

	for (uint32_t sent = 0; reaper->next_slot <= registry_last_slot(registry);) {
		const uint32_t slot = reaper->next_slot++;
		const uint64_t owner = registry_owner(registry, slot);
		struct registration entry;

		if (owner == 0 || owner == living)
			continue;
		if (!has_died(reaper, owner)) {
			living = owner;
			continue;
		}

		const uint32_t reads = registry_read(registry, slot, owner, &entry);

		if (reads > 0)
			disconnect(reaper, &entry);
		if (reads >= PASSES ||
		    reaper->passes_left == 1) /* each death starts the passes over */
			registry_remove(registry, slot, owner);
		if (++sent == BURST)
			return BURST_GAP;
	}
	reaper->next_slot = 1;
	if (--reaper->passes_left > 0)
		return LAST_PASS_GAP >> 3 * (reaper->passes_left - 1);
	close_sender(reaper);
	return NEVER;
}

static void sweep_due(struct timer *timer)
{
	struct reaper *reaper = container_of(timer, struct reaper, sweep);
	const int64_t gap = sweep_on(reaper);

	if (gap != NEVER)
		timer_start(reaper->timers, timer, clock_after(gap), sweep_due);
}

static void start_sweep(struct reaper *reaper)
{
	reaper->passes_left = PASSES;
	timer_start(reaper->timers, &reaper->sweep, clock_now(), sweep_due);
}

void reaper_sweep_now(struct reaper *reaper)
{
	const struct timespec nap = clock_timespec(BURST_GAP);

	timer_stop(reaper->timers, &reaper->sweep);
	reaper->passes_left = PASSES;
	reaper->next_slot = 1;
	while (sweep_on(reaper) != NEVER)
		if (reaper->sender)
			nanosleep(&nap, NULL);
}

static void drop_follower(struct follower *follower)
{
	reactor_discard(follower->reaper->reactor, &follower->local_conn);
	list_remove(&follower->reaper->followers, &follower->node);
	free(follower);
}

static void follower_ended(struct watch *local_conn)
{
	struct follower *follower = container_of(local_conn, struct follower, local_conn);

	start_sweep(follower->reaper);
	drop_follower(follower);
}

static void add_follower(struct reaper *reaper, int local_conn)
{
	struct follower *follower = malloc(sizeof(*follower));
	pid_t pid;

	if (!follower) {
		fd_close(&local_conn);
		return;
	}
	*follower = (struct follower){ .reaper = reaper, .local_conn.fd = local_conn };
	list_append(&reaper->followers, &follower->node);
	if (local_check_user(local_conn, &pid) ||
	    reactor_watch(reaper->reactor, &follower->local_conn, EPOLLIN, follower_ended))
		drop_follower(follower);
	else if (reaper->registry.memory)
		fds_send(local_conn, "", 1, &reaper->registry.fd, 1);
}

static void welcome(struct watch *listener)
{
	int local_conn;

	while ((local_conn = fd_own(
			accept4(listener->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK))) >= 0)
		add_follower(container_of(listener, struct reaper, socket), local_conn);
}

static bool is_same_file(int first, int second)
{
	struct stat a, b;

	return fstat(first, &a) == 0 && fstat(second, &b) == 0 && a.st_ino == b.st_ino;
}

/* A newcomer that has taken a dead leader's place knows nothing of the earlier registry. */
static void take_registry(struct reaper *reaper, int fd)
{
	if (reaper->registry.memory && is_same_file(fd, reaper->registry.fd)) {
		fd_close(&fd);
		return;
	}
	reaper_sweep_now(reaper);
	registry_close(&reaper->registry);
	registry_map(&reaper->registry, fd);
	if (reaper->moved)
		reaper->moved();
}

static void join(struct timer *timer);

static void hear_leader(struct watch *local_conn)
{
	struct reaper *reaper = container_of(local_conn, struct reaper, socket);
	char byte;
	int fd;
	const int ret = fds_receive(local_conn->fd, &byte, 1, &fd, 1, 0);

	if (ret >= 0 && fd >= 0) {
		take_registry(reaper, fd);
	} else if (ret < 0 && ret != -EAGAIN) {
		reactor_discard(reaper->reactor, local_conn);
		timer_start(reaper->timers, &reaper->rejoin,
			    clock_after(reaper->registry.memory ? MILLISECOND : REJOIN_PAUSE),
			    join);
	}
}

static bool lead(struct reaper *reaper)
{
	/* Edge-triggered, or a leader that is out of descriptors would spin. */
	if (listen(reaper->socket.fd, SOMAXCONN) ||
	    reactor_watch(reaper->reactor, &reaper->socket, EPOLLIN | EPOLLET, welcome))
		return false;
	if (reaper->registry.memory) {
		start_sweep(reaper);
		return true;
	}
	registry_create(&reaper->registry);
	if (reaper->moved)
		reaper->moved();
	return true;
}

static bool follow(struct reaper *reaper)
{
	pid_t pid;

	return reaper->socket.fd >= 0 && local_check_user(reaper->socket.fd, &pid) == 0 &&
	       reactor_watch(reaper->reactor, &reaper->socket, EPOLLIN, hear_leader) == 0;
}

static void join(struct timer *timer)
{
	struct reaper *reaper = container_of(timer, struct reaper, rejoin);
	const struct name name = local_name("adverb/%s/cm/reaper/%x/%x", reaper->settings->fabric,
					    geteuid(), reaper->settings->udp_port);

	timer_stop(reaper->timers, timer);
	reaper->socket.fd = local_bind(&name, SOCK_SEQPACKET);
	reaper->leads = reaper->socket.fd >= 0;
	if (!reaper->leads)
		reaper->socket.fd = local_connect(&name);

	const bool was_refused = reaper->socket.fd == -ECONNREFUSED; /* the leader is changing */

	if (reaper->leads ? lead(reaper) : follow(reaper))
		return;
	reactor_discard(reaper->reactor, &reaper->socket);
	reaper->leads = false;
	timer_start(reaper->timers, timer, clock_after(was_refused ? REJOIN_PAUSE : SECOND), join);
}

void reaper_open(struct reaper *reaper)
{
	const uint64_t token = (random_u64() | 1) << 1;
	const struct name name = name_of_presence(reaper, token);

	reaper->presence = local_bind(&name, SOCK_DGRAM);
	if (reaper->presence < 0)
		return;
	reaper->token = token;
	reaper->next_slot = 1;
	join(&reaper->rejoin);

	/* The first connection may be moments away. */
	struct pollfd answer = { reaper->socket.fd, POLLIN, 0 };

	if (!reaper->leads && answer.fd >= 0 && poll(&answer, 1, LEADER_PATIENCE_MS) > 0)
		hear_leader(&reaper->socket);
}

void reaper_close(struct reaper *reaper)
{
	if (!reaper->token)
		return;
	reaper->token = 0;
	timer_stop(reaper->timers, &reaper->rejoin);
	timer_stop(reaper->timers, &reaper->sweep);
	close_sender(reaper);
	fd_close(&reaper->presence);
	reactor_discard(reaper->reactor, &reaper->socket);
	list_for_each(struct follower, follower, &reaper->followers, node)
		drop_follower(follower);
	registry_close(&reaper->registry);
}
