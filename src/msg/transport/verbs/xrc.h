/* A device's XRC domain and the SRQ in it. The rest is in nic.h. */
#pragma once

#include <infiniband/verbs.h>

struct nic;

struct nic_xrc {
	struct ibv_xrcd *domain;
	struct ibv_srq *srq; /* NULL without sharing */
	uint32_t srq_number;
	uint64_t identity; /* equal in those that have the same domain, and never 0 */
};

/* Opens the file of a domain, by the setting `domain`. Gives -1 for a private one. */
int xrc_open_file(const char *path, int *fd);
/* On failure, what it has made is left to xrc_close(). */
int xrc_open(struct nic *nic, int file, uint32_t receives);
void xrc_close(struct nic *nic);

/* These return NULL, with the failure described. New QPs are in INIT. */
struct ibv_qp *xrc_create_sender(struct nic *nic, uint32_t depth);
struct ibv_qp *xrc_create_target(struct nic *nic);
struct ibv_qp *xrc_open_target(struct nic *nic, uint32_t qpn);
