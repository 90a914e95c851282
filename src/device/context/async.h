/* Asynchronous events, as the program takes and acknowledges them. */
#pragma once

#include "device/context/context.h"

int async_get(struct ibv_context *ibv_context, struct ibv_async_event *event);
void async_acknowledge(struct ibv_async_event *event);

/* Under the lock. The first does nothing if the context knows the port's state already. */
void async_raise_port_change(struct context *context);
void async_raise_death(struct context *context);
/* This one needs no lock. */
void async_raise_gid_change(struct gid_table *gids);
