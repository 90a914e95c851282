/*
 * The faults in force in this process. The device, the links and the connection manager ask here
 * whether a call, request or packet is to fail. A decision depends only on the seed, the fault's
 * place among the others and the count of its occasions, so a run can be replayed. Any thread may
 * call, under any lock.
 */
#pragma once

#include "diagnose/calls.h"
#include "diagnose/fault/spec.h"
#include "diagnose/instruments.h"

#include <infiniband/verbs.h>

/* Sets the seed of the faults that are added from now on. */
void rules_seed(uint64_t seed);
/* Adds any kind of fault but an event. Fails with ENOSPC, described. */
int rules_add(const struct fault *fault);
void rules_clear(void);

/* Whether this call is to fail; if so, errno is set and the failure described. */
bool rules_fail_call(enum call call, int device);
/* The status that the QP's next work request is to end with. */
enum ibv_wc_status rules_completion(enum fault_queue queue, int device, uint32_t qpn,
				    bool is_reliable);
bool rules_fail_cm(enum fault_cm outcome);

void port_set_down(int device, bool down);
bool port_is_down(int device);

/* What becomes of one packet. */
struct fate {
	bool suffers[MISHAPS];
	int64_t delay;
	uint64_t noise; /* says which bit is damaged */
};

/* Packets that are counted together. */
struct packet_stream {
	int device;
	uint32_t number;
	uint64_t count;
};

/* Whether a fault may strike any packet of the device. */
bool rules_touch_packets(int device);
struct fate rules_fate(struct packet_stream *stream);
int64_t rules_delay(int device);

static inline bool fate_is_fatal(const struct fate *fate)
{
	return fate->suffers[MISHAP_LOSS] || fate->suffers[MISHAP_CORRUPT];
}
