/*
 * The names of the links' abstract Unix sockets, each under its fabric's name. A shard owns a block
 * of QP numbers by binding the block's name. So a QPN leads to its owner, the kernel arbitrates,
 * and a dead owner leaves nothing behind.
 */
#pragma once

#include "link/interface/rights.h"
#include "util/local.h"

/* `subject` is 16 bytes that say which thing of this kind, or NULL. */
struct name names_for(const char *fabric, const char *kind, const void *subject, uint32_t number);

/* The one name that all fabrics share: whoever has it has this UDP port. */
struct name names_for_udp_port(uint16_t port);

/* See diagnose/status.h. */
struct name names_for_control(pid_t pid, uint32_t random);

/* BLOCK_SMALL is the first of its slot, so that no two such owners share a UDP socket. */
enum block_size { BLOCK_ANY, BLOCK_SMALL };

/* These return a non-blocking socket, or a negative errno. */
/* Binds the name of a free block, without listening. */
int names_claim(const char *fabric, enum block_size size, struct qpn_block *block);
int names_dial(const char *fabric, struct qpn_block block);
/* Whether the block has an owner, listening or not. */
bool names_is_claimed(const char *fabric, struct qpn_block block);

struct qpn_block names_block_of(uint32_t qpn);
/* Steps through every block that can have an owner, from a zeroed one. False after the last. */
bool names_next_block(struct qpn_block *block);
/* A digest that is equal for all processes that see the same names. */
uint64_t names_domain(const char *fabric);
