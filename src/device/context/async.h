/*
 * Asynchronous events: the verbs that take and acknowledge them, and the port's events, which
 * hot-plug and the GID table raise.
 */
#pragma once

#include "device/context/context.h"

int async_get(struct ibv_context *ibv_context, struct ibv_async_event *event);
void async_acknowledge(struct ibv_async_event *event);

/* Call under the lock. Raising a port change does nothing if the context knows of it already. */
void async_raise_port_change(struct context *context);
void async_raise_death(struct context *context);
/* Needs no lock. */
void async_raise_gid_change(struct gid_table *gids);
