/* The shm link's private state. layout.h has what is shared. */
#pragma once

#include "link/link.h"
#include "link/shm/layout.h"
#include "link/shm/settings.h"

#include <sys/types.h>

enum { DOORBELL_BITS = 64 };

struct link {
	struct list polled; /* receivers that every poll looks at */
	struct list busy;   /* senders with something in flight or waiting */
	struct shm_doorbell *doorbell;
	uint32_t polls_to_housekeeping;
	uint32_t burst;		  /* tiny sends since the last poll */
	struct shm_sender *asker; /* has sent a tiny message since the last one came in */
	struct link_host host;
	struct shm_board *board;
	struct link_counters counters;

	struct list senders, receivers;
	struct list parked[DOORBELL_BITS];
	uint32_t polled_count, next_bell, swept_bell;
	uint32_t sleeps;
	struct list segments;
	struct list joined_groups, sending_groups;
	uint32_t sending_group_count;

	struct shm_settings settings;
	struct qpn_block block;
	struct watch listener;
	struct timer listener_pause;
	int board_fd, doorbell_fd;
	void *guard_page;
	uint64_t domain;
	pid_t pid;
	bool heavy_barriers;
};
