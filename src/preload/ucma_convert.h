/*
 * Converts between the connection manager's structures and those of the kernel's ABI, for ucma.c.
 */
#pragma once

#include "cm/cm.h"

#include <rdma/rdma_user_cm.h>

union adv_cm_address ucma_address(const struct sockaddr_in6 *address);
struct adv_cm_params ucma_params(const struct rdma_ucm_conn_param *params);

struct rdma_ucm_event_resp ucma_event(const struct adv_cm_event *event);
struct rdma_ucm_query_route_resp ucma_route(const struct adv_cm_route *route);
struct ib_uverbs_qp_attr ucma_qp_attributes(const struct ibv_qp_attr *attr, int mask);
