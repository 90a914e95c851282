/*
 * The manager is what the ids of one process share, and all of cm/ works on it. It exists while a
 * channel is open, and one lock guards all of it. Its thread starts with the first listen or
 * connect.
 */
#pragma once

#include "cm/core/exchange.h"
#include "cm/wire/wire.h"
#include "device/port/gids.h"
#include "link/common/settings.h"
#include "util/reactor.h"

#include <pthread.h>

struct manager {
	struct link_settings settings;
	struct gid_table gids;
	struct index channels, ids, groups;
	struct list every_id, local_conns, port_blocks;
	struct cm_exchange exchange;
	struct wire wire;

	struct reactor reactor;
	struct timers timers;
	struct watch alarm;
	int64_t alarm_time;
	pthread_t thread;
	bool running, stopping;
	struct manager *inherited; /* the next in a forked child's list of useless copies */
};

/* NULL while no channel is open. */
extern struct manager *manager;

/* Makes the manager if there is none. */
int manager_open(void);
int manager_start_thread(void);
/* Unlocks, and ends the manager if it has no channel left. */
void manager_unlock_and_tidy(void);
/* Whether the descriptor was a channel when this process was forked. */
bool manager_inherited_channel(int fd);
/* False in a child of vfork(), which must change nothing. Needs no lock. */
bool manager_is_ours(void);
