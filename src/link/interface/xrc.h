/*
 * The state of an XRC domain, which its openers share: a block of QP numbers of its own and the
 * target QPs that have them. It lasts as long as any opener does.
 */
#pragma once

#include "link/interface/host.h"

enum xrc_event { XRC_ESTABLISHED, XRC_REQUEST_ERROR, XRC_ACCESS_ERROR, XRC_EVENTS };

/* Any opener may write it, so it is input. */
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
 * The domain of the file `fd`, or a private one for -1; `flags` may have O_CREAT and O_EXCL.
 * It waits for another opener's engine, so call it without the lock, and then share it with it.
 */
int xrc_store_open(struct link *link, int fd, int flags, struct xrc_store **out);
int xrc_store_share(struct xrc_store *store);
void xrc_store_close(struct xrc_store *store);
/* Has the engine of every opener call responder_xrc_news(). */
void xrc_store_ring(const struct xrc_store *store);

/* NULL if the number is not in the domain's block. */
struct xrc_target *xrc_target_at(const struct xrc_store *store, uint32_t qpn);

/* A target lives while some store holds it, and death lets go. These hold it. */
int xrc_target_create(struct xrc_store *store, uint32_t *qpn);
int xrc_target_hold(struct xrc_store *store, uint32_t qpn);
/* Returns whether that was the last hold. */
bool xrc_target_let_go(struct xrc_store *store, uint32_t qpn);
