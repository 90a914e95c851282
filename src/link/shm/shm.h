/* The shm link, as link.c uses it. layout.h has what is shared with peers. */
#pragma once

#include "diagnose/fault/delay_line.h"
#include "link/common/names.h"
#include "link/common/settings.h"
#include "link/interface/host.h"
#include "link/shm/layout.h"
#include "util/acceptor.h"

#include <sys/types.h>

enum { DOORBELL_BITS = 64 };

struct xrc_store;

struct shm_counters {
	uint64_t bytes_mapped, bytes_process_vm, bytes_ring;
	uint64_t dropped_no_process, dropped_no_room, dropped_by_fault;
};

struct shm_link {
	struct list polled; /* receivers that every poll looks at */
	struct list busy;   /* senders with something in flight or waiting */
	struct shm_doorbell *doorbell;
	uint32_t polls_to_housekeeping;
	uint32_t burst;		  /* tiny sends since the last poll */
	struct shm_sender *asker; /* has sent a tiny message since the last one came in */
	struct link_host host;
	struct shm_board *board;
	struct shm_counters counters;

	struct list senders, receivers;
	struct list parked[DOORBELL_BITS];
	uint32_t polled_count, next_bell, swept_bell;
	uint32_t sleeps;
	struct list joined_groups, sending_groups;
	uint32_t sending_group_count;
	struct delay_line late_mail;

	const struct link_settings *settings;
	struct qpn_block block;
	struct acceptor acceptor;
	int board_fd, doorbell_fd;
	void *guard_page;

	pid_t pid;
	bool heavy_barriers;
};

/* Each does for this link what its namesake in link.h says. */
int shm_link_open(const struct link_host *host, const struct link_settings *settings,
		  enum block_size size, struct shm_link *link);
void shm_link_close(struct shm_link *link);

int shm_link_connect(struct send_queue *sq);
bool shm_link_expects_answer(const struct send_queue *sq);
void shm_link_halt(struct send_queue *sq);
void shm_link_disconnect(struct send_queue *sq);
bool shm_link_transmit(struct send_queue *sq);
bool shm_link_send_at_once(struct send_queue *sq, const void *bytes, uint32_t length,
			   uint8_t flags);
void shm_link_collect(struct send_queue *sq);
bool shm_link_is_dialling(struct shm_link *link);
void shm_link_await(struct send_queue *sq);

void shm_link_view(const struct send_queue *sq, struct link_view *view);
bool shm_link_explain_silence(const struct send_queue *sq, char *text, size_t size);
bool shm_link_progress(struct shm_link *link);
bool shm_link_sweep(struct shm_link *link);
void shm_link_set_poll_state(struct shm_link *link, enum poll_state poll_state);

void shm_link_fence_key(struct shm_link *link, uint32_t key);
void shm_link_fence_qp(struct shm_link *link, uint32_t qpn);
void shm_link_fence_all(struct shm_link *link);
int shm_link_join(struct shm_link *link, const union ibv_gid *gid);
void shm_link_leave(struct shm_link *link, const union ibv_gid *gid);
void shm_link_retire_segment(struct shm_link *link, uint32_t key);
int shm_link_open_store(struct shm_link *link, int fd, int flags, struct xrc_store **out);
