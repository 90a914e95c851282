/*
 * The store of an XRC domain: its own block of QP numbers, and the target QPs that have them. All
 * processes that open the domain share the store, which lasts as long as any of them. The device
 * calls this, and link/shm/xrc.c implements it.
 */
#pragma once

#include "link/interface/host.h"

enum xrc_event { XRC_ESTABLISHED, XRC_REQUEST_ERROR, XRC_ACCESS_ERROR, XRC_EVENTS };

/* Any process with the domain open may write this, so check what is read. */
struct xrc_target {
	_Atomic uint32_t state; /* enum ibv_qp_state */
	_Atomic uint32_t epoch; /* changes with each reset */
	_Atomic uint32_t expected_psn;
	_Atomic uint32_t established;
	_Atomic uint32_t raised[XRC_EVENTS]; /* how often; a reset keeps them */
	struct ibv_qp_attr attr;
	struct remote_target remote;
};

struct link;
struct xrc_store;

/*
 * Opens the domain of the file `fd`, or a private one for -1. `flags` may have O_CREAT and O_EXCL.
 * Call it without the lock, since it waits for another process's engine. Then call
 * xrc_store_share() with the lock.
 */
int xrc_store_open(struct link *link, int fd, int flags, struct xrc_store **out);
int xrc_store_share(struct xrc_store *store);
void xrc_store_close(struct xrc_store *store);
/* Has the engine of every opener call responder_xrc_news(). */
void xrc_store_ring(const struct xrc_store *store);

/* NULL if the number is not in the domain's block. */
struct xrc_target *xrc_target_at(const struct xrc_store *store, uint32_t qpn);

/* A target lives while some store holds it; a dead process holds nothing. These take a hold. */
int xrc_target_create(struct xrc_store *store, uint32_t *qpn);
int xrc_target_hold(struct xrc_store *store, uint32_t qpn);
/* Returns whether that was the last hold. */
bool xrc_target_let_go(struct xrc_store *store, uint32_t qpn);
