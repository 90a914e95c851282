/*
 * How `adverb status` and `adverb fault` reach a process, and how the layers above the device add
 * to its status. The device exports the two calls; they are no public interface.
 *
 * A process that uses the device listens on an abstract stream socket named CONTROL_PREFIX, its
 * pid, a hyphen and a random number. A caller sends a request, shuts its side, and reads to the
 * end:
 *
 *   status              one JSON object
 *   fault SEED SPECS    "ok", or why not; SEED is "-" to keep the process's
 *   qps DEVICE FABRIC   a struct adv_device_qp for each QP there
 *   counters            nothing, once it has added its own to the port's
 */
#pragma once

#include "util/json.h"
#include "util/list.h"

#define CONTROL_PREFIX "adverb/control/"

enum status_section { STATUS_ENDPOINTS, STATUS_INTERFACES, STATUS_SECTIONS };

struct status_source {
	enum status_section section;
	/* Writes the members of one object. It runs on the device's thread, at any moment. */
	void (*write)(struct status_source *source, struct json *json);
	struct list_mark listed;
};

/* Returns 0 or a negative errno. */
int adv_status_add(struct status_source *source);
/* Waits for a write in progress. Does nothing to a source that was not added. */
void adv_status_remove(struct status_source *source);
