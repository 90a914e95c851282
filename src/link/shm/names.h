/*
 * A context owns a block of QP numbers by listening on an abstract Unix socket named after it.
 * So a QPN leads to its owner, the kernel arbitrates, and a dead owner leaves nothing behind.
 */
#pragma once

#include "link/rights.h"

/* These return a non-blocking socket, or a negative errno. */
int names_claim(const char *fabric, struct qpn_block *block);
/* -ECONNREFUSED, with no sentence, if the block has no owner. */
int names_dial(const char *fabric, struct qpn_block block);

struct qpn_block names_block_of(uint32_t qpn);
/* Equal for processes that see the same names. */
uint64_t names_domain(const char *fabric);
