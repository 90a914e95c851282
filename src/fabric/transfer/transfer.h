/* The tables of calls that move data, for an endpoint to offer. */
#pragma once

#include "fabric/provider.h"

#include <rdma/fi_atomic.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

extern struct fi_ops_msg message_ops;
extern struct fi_ops_tagged tagged_ops;
extern struct fi_ops_rma rma_ops;
extern struct fi_ops_atomic atomic_ops;

int atomic_query(struct fid_domain *domain, enum fi_datatype type, enum fi_op op,
		 struct fi_atomic_attr *attr, uint64_t flags);
