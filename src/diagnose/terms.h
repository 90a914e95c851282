/* The names of verbs constants as programs write them, for the log, the status and fault specs. */
#pragma once

#include <infiniband/verbs.h>

/* By enum ibv_wc_status, without IBV_WC_; it ends with NULL. */
extern const char *const status_words[];

/* These take any value. */
const char *status_name(unsigned status);
const char *qp_state_name(unsigned state);
const char *qp_type_name(unsigned type);
const char *errno_name(int code);
/* The name of the lowest right in `access`. */
const char *access_name(unsigned access);
/* In plain words: "RDMA write". */
const char *opcode_phrase(unsigned opcode);
