/*
 * The attributes and counters of the device and its port, for the query verbs and `adverb status`.
 */
#pragma once

#include "device/context/context.h"

int query_device(struct ibv_context *context, struct ibv_device_attr *attr);
int query_device_sized(struct ibv_context *context, const struct ibv_query_device_ex_input *input,
		       struct ibv_device_attr_ex *attr, size_t size);
int query_clock(struct ibv_context *context, struct ibv_values_ex *values);
int query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr);
int query_port_sized(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr,
		     size_t size);
int query_gid(struct ibv_context *context, uint32_t port, uint32_t index,
	      struct ibv_gid_entry *entry, uint32_t flags);
int query_pkey(struct ibv_context *context, uint8_t port, int index, __be16 *pkey);

enum { COUNTERS_MAX = LINK_COUNTERS_MAX + 2 + DROPS };

const char *drop_counter_name(enum drop drop);
/* Call under the lock. Returns how many counters there are. */
size_t query_counters(const struct context *context, struct counter counters[COUNTERS_MAX]);
