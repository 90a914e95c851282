/*
 * Keeps a libibverbs that is newer than this library from crashing in a function that we do not
 * define. forwarded.c installs this in each context.
 */
#pragma once

struct ibv_context;

void trap_unknown_verbs(struct ibv_context *context);
