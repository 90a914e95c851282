/*
 * Parses faults as people write them, such as `loss=2%` or `call=ibv_reg_mr,nth=3`. The command
 * calls this to refuse a wrong spec early, and the device to obey it.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum fault_kind { FAULT_PACKETS, FAULT_CALL, FAULT_COMPLETION, FAULT_CM, FAULT_EVENT, FAULT_CLEAR };
enum mishap { MISHAP_LOSS, MISHAP_DUPLICATE, MISHAP_REORDER, MISHAP_CORRUPT, MISHAPS };
enum fault_queue { FAULT_SEND_QUEUE, FAULT_RECEIVE_QUEUE };
enum fault_cm { FAULT_ADDR_ERROR, FAULT_ROUTE_ERROR, FAULT_UNREACHABLE, FAULT_REJECTED };
enum fault_event {
	FAULT_PORT_DOWN,
	FAULT_PORT_UP,
	FAULT_QP_FATAL,
	FAULT_CQ_ERROR,
	FAULT_DEVICE_FATAL,
	FAULT_UNPLUG,
	FAULT_REPLUG,
};

enum { FAULTS_MAX = 64, FAULT_TEXT_MAX = 4096, ANY_DEVICE = -1 };

#define FAULT_DELAY_MAX (60 * INT64_C(1000000000))

struct fault {
	enum fault_kind kind;
	int what; /* an enum call, ibv_wc_status, fault_cm or fault_event */
	int error;
	enum fault_queue queue;
	double shares[MISHAPS];
	int64_t delay;
	/* Which occasions: from the nth on, each with this chance, until `count` have been struck.
	 */
	uint64_t nth, count;
	double rate;
	int64_t after, span, period; /* the last two are 0 if not given */
	int device;
	uint32_t qpn; /* 0 for any */
};

struct fault_list {
	unsigned count;
	struct fault faults[FAULTS_MAX];
};

/* Semicolons separate the specs. Fails with EINVAL, described. */
int fault_list_parse(const char *text, unsigned devices, struct fault_list *list);
/* Whether the seed matters to any of the faults. */
bool fault_list_is_random(const struct fault_list *list);
