/* The transports of one endpoint, in its order of preference. */
#pragma once

#include "msg/transport/transport.h"

enum transports_origin {
	TRANSPORTS_DEFAULT,  /* shm, adapters, tcp */
	TRANSPORTS_GIVEN,    /* by the option `device`, or ADVERB_DEVICE */
	TRANSPORTS_SOFTWARE, /* a setting or a tool needs the software device */
};

struct transports {
	struct transport *shm; /* or NULL */
	/* The others that need turns. Theirs make system calls. */
	uint32_t busy_count;
	struct transport *busy[REACHES_MAX];

	struct transport *all[REACHES_MAX];
	uint32_t count;
	/* The software device, if it was opened only for a peer that has nothing else. */
	struct transport *last_resort;
	enum transports_origin origin;
	struct loop *loop;
	uint64_t incarnation;
	uint32_t max_peers;
};

/* Set the last three members first. `names` may be NULL. Close them even after a failure. */
int transports_open(struct transports *transports, const char *names);
/* Adds the software device to a default list. False if it is there already, or will not open. */
bool transports_add_last_resort(struct transports *transports);
/* A pipe has been made or has closed. */
void transports_note_use(struct transports *transports);
void transports_close(struct transports *transports);
