/*
 * The software RDMA device, for programs that link it (-ladverb-device).
 *
 * Its objects are those of <infiniband/verbs.h>. That header's inline calls jump through the
 * context (ibv_post_send, ibv_poll_cq, ibv_create_cq_ex, ibv_alloc_mw and so on) and work on them
 * as they are; a few refer to libibverbs for a fallback, and need it linked. Where ibv_create_qp_ex
 * and ibv_create_srq_ex ask for nothing extended they take that fallback: use the table. The calls
 * that libibverbs exports as functions are in the table below, so that linking the device changes
 * nothing about a program's own verbs. Under `adverb run` both reach one device.
 */
#ifndef ADVERB_DEVICE_H
#define ADVERB_DEVICE_H

#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Each member behaves as the ibv_ function of its name. The table grows at the end. */
struct adv_verbs {
	struct ibv_device **(*get_device_list)(int *count);
	void (*free_device_list)(struct ibv_device **list);
	__be64 (*get_device_guid)(struct ibv_device *device);
	struct ibv_context *(*open_device)(struct ibv_device *device);
	int (*close_device)(struct ibv_context *context);

	int (*query_device)(struct ibv_context *context, struct ibv_device_attr *attr);
	int (*query_port)(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr);
	int (*query_gid_ex)(struct ibv_context *context, uint32_t port, uint32_t index,
			    struct ibv_gid_entry *entry, uint32_t flags);
	int (*query_pkey)(struct ibv_context *context, uint8_t port, int index, __be16 *pkey);
	int (*get_async_event)(struct ibv_context *context, struct ibv_async_event *event);
	void (*ack_async_event)(struct ibv_async_event *event);

	struct ibv_pd *(*alloc_pd)(struct ibv_context *context);
	int (*dealloc_pd)(struct ibv_pd *pd);
	struct ibv_mr *(*reg_mr_iova2)(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
				       unsigned access);
	int (*dereg_mr)(struct ibv_mr *mr);

	struct ibv_comp_channel *(*create_comp_channel)(struct ibv_context *context);
	int (*destroy_comp_channel)(struct ibv_comp_channel *channel);
	struct ibv_cq *(*create_cq)(struct ibv_context *context, int cqe, void *cq_context,
				    struct ibv_comp_channel *channel, int vector);
	int (*resize_cq)(struct ibv_cq *cq, int cqe);
	int (*destroy_cq)(struct ibv_cq *cq);
	int (*get_cq_event)(struct ibv_comp_channel *channel, struct ibv_cq **cq,
			    void **cq_context);
	void (*ack_cq_events)(struct ibv_cq *cq, unsigned count);

	struct ibv_srq *(*create_srq)(struct ibv_pd *pd, struct ibv_srq_init_attr *attr);
	int (*modify_srq)(struct ibv_srq *srq, struct ibv_srq_attr *attr, int mask);
	int (*query_srq)(struct ibv_srq *srq, struct ibv_srq_attr *attr);
	int (*destroy_srq)(struct ibv_srq *srq);

	struct ibv_qp *(*create_qp)(struct ibv_pd *pd, struct ibv_qp_init_attr *attr);
	int (*modify_qp)(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask);
	int (*query_qp)(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask,
			struct ibv_qp_init_attr *init_attr);
	int (*destroy_qp)(struct ibv_qp *qp);

	struct ibv_ah *(*create_ah)(struct ibv_pd *pd, struct ibv_ah_attr *attr);
	int (*destroy_ah)(struct ibv_ah *ah);
	int (*init_ah_from_wc)(struct ibv_context *context, uint8_t port, struct ibv_wc *wc,
			       struct ibv_grh *grh, struct ibv_ah_attr *attr);
	int (*attach_mcast)(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid);
	int (*detach_mcast)(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid);
	int (*rereg_mr)(struct ibv_mr *mr, int flags, struct ibv_pd *pd, void *addr, size_t length,
			int access);
	struct ibv_qp_ex *(*qp_to_qp_ex)(struct ibv_qp *qp);
	int (*query_qp_data_in_order)(struct ibv_qp *qp, enum ibv_wr_opcode op, uint32_t flags);
};

/* An access flag, in the range that a device may ignore: the caller vouches that the memory is
 * mapped, and registering it makes no system call. */
#define ADV_ACCESS_UNCHECKED (1U << 29)

const struct adv_verbs *adv_device_verbs(void);

/* Why this thread's last failed call on the device failed; valid until its next failure. */
const char *adv_device_last_error(void);

/* The likely reason that the QP has gone to ERR or SQE, or NULL if the device knows of none. It is
 * valid until the QP is reset, destroyed or moved from SQE to RTS. */
const char *adv_device_qp_failure(struct ibv_qp *qp);

/* Whether `context` is this device's, however it was opened. */
bool adv_device_owns(const struct ibv_context *context);

/* Two contexts of this device reach each other through shared memory if these are equal:
 * a digest of the host's boot, the network namespace and the fabric. */
uint64_t adv_device_domain(struct ibv_context *context);

/*
 * Allocate zeroed memory, at mr->addr, and register it. Peers on this host map it and reach it
 * with plain loads and stores. Deregistering frees it. Returns NULL and sets errno on failure.
 */
struct ibv_mr *adv_device_alloc_mr(struct ibv_pd *pd, size_t length, unsigned access);
/*
 * The same for memory that stays yours: `addr` is a shared mapping of a memfd from its start, and
 * `fd` has the seal F_SEAL_SHRINK. Deregistering does not stop a copy that a peer has begun.
 */
struct ibv_mr *adv_device_reg_memfd(struct ibv_pd *pd, void *addr, size_t length, int fd,
				    unsigned access);

/* From now on the SRQ uses the receive posted last first, whose buffer is still in the cache. */
int adv_device_reuse_receives(struct ibv_srq *srq);

/* Counter number `i` of a context and its static name; ENOENT past the last. Names are stable,
 * numbers are not. */
int adv_device_counter(struct ibv_context *context, unsigned i, const char **name, uint64_t *value);

/*
 * Injects faults into this process, as `adverb run --fault` does; semicolons part several, and
 * "clear" ends all. An event with no `after` has happened when this returns. Returns 0 or an errno.
 */
int adv_device_fault(const char *spec);
/* Seeds the random faults that are injected from now on. */
void adv_device_seed(uint64_t seed);

/*
 * A client is told of each device as it comes and goes, and gets a context on it. Callbacks run one
 * at a time, on the thread that registers, unregisters or injects the event, or on the device's
 * own. They may call verbs and the two data functions; the other client functions, and injecting
 * an event, give EDEADLK there. A child of fork() starts with no clients.
 */
#define ADV_DEVICE_CLIENT_NAME_MAX 63

struct adv_device_client {
	const char *name;
	/* Returns 0, or an errno to refuse the device. */
	int (*add)(const struct adv_device_client *client, struct ibv_context *context);
	/* Destroys what the client has made on the context, which is closed afterwards. */
	void (*remove)(const struct adv_device_client *client, struct ibv_context *context);
	void *user;
};

/*
 * Calls `add` for each device there is, even if that is none. If one fails, those added are removed
 * and its errno is returned. EPERM if the name is registered already. `client` is not copied.
 */
int adv_device_register_client(const struct adv_device_client *client);
/* Calls `remove` for each device. ENOENT if it is not registered. */
int adv_device_unregister_client(const struct adv_device_client *client);
/* One pointer for each client and device. It is still there when an unplugged device returns. */
int adv_device_set_client_data(const struct adv_device_client *client,
			       const struct ibv_device *device, void *data);
/* NULL for an unknown client or device. */
void *adv_device_client_data(const struct adv_device_client *client,
			     const struct ibv_device *device);

#ifdef __cplusplus
}
#endif
#endif /* ADVERB_DEVICE_H */
