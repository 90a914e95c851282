/* An event queue. The provider's control calls are synchronous, so only programs write to it. */
#pragma once

#include "fabric/fabric.h"

#include <rdma/fi_eq.h>

int eq_open(struct fid_fabric *fabric, struct fi_eq_attr *attr, struct fid_eq **out, void *context);
int eq_try_wait(struct fid *fid);
