/* A net under the functions of a libibverbs that is newer than this library. */
#pragma once

struct ibv_context;

void trap_unknown_verbs(struct ibv_context *context);
