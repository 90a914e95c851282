/* The RoCEv2 core under a stand-in for the device, which holds the core to link/upcalls.h. */
#pragma once

#include "link/interface/upcalls.h"
#include "link/roce/core/connection.h"
#include "support/harness.h"

enum {
	HOSTS_MAX = 9,
	HOST_QPS = 8,
	QUEUE_DEPTH = 64,
	WQE_SGES = 2,
	WQE_STRIDE = sizeof(struct wqe) + WQE_SGES * sizeof(struct ibv_sge),
	RNR_TIMER_CODE = 12,
	RETRY_COUNT = 7,
};

#define RNR_DELAY (640 * MICROSECOND)

struct qp_hooks {
	void (*completed)(struct qp *qp, const struct wqe *wqe);
	/* A fragment of the peer's request has been carried out. It may be NULL. */
	void (*committed)(struct qp *qp, const struct request *request);
};

/* On XRC, it is both a requester and a target. */
struct qp {
	struct send_queue sq;
	struct shard *host;
	const struct qp_hooks *hooks; /* or NULL */
	void *owner;
	struct remote_target target;

	uint32_t posted, timeouts, refusals;
	int64_t timeout;
	struct timer retry;
	bool failed;
	enum ibv_wc_status status; /* of the work that failed it */

	uint32_t receives; /* each is the buffer below */
	uint8_t *receive;
	uint32_t receive_size;
	uint32_t arrived; /* bytes of an unfinished message */

	_Alignas(struct wqe) uint8_t wqes[QUEUE_DEPTH * WQE_STRIDE];
};

/* One process, with an address of its own and one region of memory. */
struct shard {
	union ibv_gid address;
	uint32_t number, key;
	uint8_t *memory;
	uint32_t qp_count;
	struct qp qps[HOST_QPS];
	struct roce_core core;
};

struct host_options {
	uint32_t number; /* below HOSTS_MAX */
	bool ipv6, segments;
	uint32_t window_limit;
	uint8_t *memory;
	size_t memory_size;
	void (*send)(struct batch *batch);
};

struct qp_options {
	enum ibv_qp_type transport;
	union ibv_gid peer;
	uint32_t peer_qpn, mtu;
	uint32_t psn, expected_psn;
	uint8_t read_depth;
};

/* The region's remote addresses start here, wherever the memory is. */
#define HOST_IOVA UINT64_C(0x10000)

union ibv_gid host_address(uint32_t number, bool ipv6);
uint32_t host_qpn(uint32_t number, uint32_t index);
void host_open(struct shard *host, struct host_options options);
/* Also checks that the core is left with nothing. */
void host_close(struct shard *host);
struct qp *host_connect(struct shard *host, struct qp_options options);
/* Checks the core's books. */
void host_audit(const struct shard *host);

static inline uint8_t *host_bytes(const struct shard *host, uint64_t iova)
{
	return host->memory + (iova - HOST_IOVA);
}

/* Posts work whose local bytes are at `iova`, in two entries that part at `split`. */
void qp_post(struct qp *qp, const struct wqe *wqe, uint64_t iova, uint32_t split);
