/*
 * What the preload and the launcher ask of the device behind the program's back: nothing here is
 * traced, or counted by a fault. It is exported for them, and is no public interface.
 */
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>

struct adv_device_facts {
	struct ibv_device_attr device;
	struct ibv_port_attr port;
	struct ibv_gid_entry gid;
};

bool adv_device_is_plugged(int index);
/* Opens the device for a moment. Returns 0 or an errno, with adv_device_last_error(). */
int adv_device_inspect(int index, uint32_t gid_index, struct adv_device_facts *facts);

/* What `rdma res show qp` tells of a QP. */
struct adv_device_qp {
	uint32_t pid, pd, number, peer_number, rq_psn, sq_psn;
	uint16_t type, state; /* of enum ibv_qp_type and enum ibv_qp_state */
};

/* The files of sysfs. The last four are hw_counters, with the names that mlx5 gives them. */
enum port_counter {
	PORT_XMIT_DATA, /* this and the next count words of four bytes */
	PORT_RCV_DATA,
	PORT_XMIT_PACKETS,
	PORT_RCV_PACKETS,
	PORT_XMIT_DISCARDS,
	PORT_RCV_ERRORS,
	PORT_DUPLICATE_REQUEST,
	PORT_OUT_OF_SEQUENCE,
	PORT_OUT_OF_BUFFER,
	PORT_LOCAL_ACK_TIMEOUT_ERR,
	PORT_COUNTERS
};

/* These two cover this user's processes in this fabric, and return 0 or an errno. */
/* The caller frees the list. */
int adv_device_inspect_qps(int index, struct adv_device_qp **qps, size_t *count);
int adv_device_inspect_counter(int index, enum port_counter counter, uint64_t *value);

/* Explains, if the log asks for that, why the function `name` fails. Sets errno to `error`. */
void adv_device_refuse(const char *name, int error, const char *cause);
