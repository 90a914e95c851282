/*
 * Finds real adapters that have RoCE on, for `adverb doctor` and for errors about a silent peer.
 * Such an adapter takes every packet for UDP port 4791 at its addresses in hardware, so a socket
 * there binds without complaint and hears nothing.
 */
#pragma once

#include "util/gid.h"

/*
 * Returns false, and writes nothing, unless one takes that port at this host's address `gid`. NULL
 * stands for any address but a link-local one. Keeps errno.
 */
bool roce_adapter_explain(const union ibv_gid *gid, uint16_t port, char *text, size_t size);
