/* Asynchronous events, as the program takes and acknowledges them. */
#pragma once

#include <infiniband/verbs.h>

int async_get(struct ibv_context *ibv_context, struct ibv_async_event *event);
void async_acknowledge(struct ibv_async_event *event);
