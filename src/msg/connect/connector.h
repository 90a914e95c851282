/* All connections of one endpoint: what the API calls to start, drive and stop them. */
#pragma once

#include "msg/connect/conn.h"

struct connector_options {
	const char *listen; /* NULL to dial only */
	const char *devices;
	bool shares_port;
};

/* `connector` is zeroed. Call connector_free() even after a failure. */
int connector_init(struct connector *connector, struct core *core,
		   const struct connector_options *options);
/* Every connection has ended. The transports stay, since the core's regions still need them. */
void connector_free(struct connector *connector);

/* Deals with core->changed. No transport is in the middle of a call. */
void connector_service(struct connector *connector);
void connector_disconnect_all(struct connector *connector, int64_t linger);
/* The same, and takes no new callers. */
void connector_close(struct connector *connector, int64_t linger);
/* Fails if a completed send may have been lost on a connection whose DOWN is still queued. */
int connector_report_losses(const struct connector *connector);
/* The settings have changed. */
void connector_retune(struct connector *connector);
