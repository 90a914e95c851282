/* Hosts and networks for the tests of this folder, which must run under isolated.sh. */
#pragma once

#include "rig/rig.h"

/* As tests/hosts/common.sh numbers them. */
#define HOST1 "198.51.100.1"
#define HOST2 "198.51.100.2"
#define PORT ":7471"

/* Runs a bash command, with the functions of tests/hosts/common.sh. Returns its success. */
PRINTF_LIKE(1, 2) bool shell_try(const char *format, ...);
#define shell(...) require(shell_try(__VA_ARGS__), "a command has failed")

/* Replaces all hosts with host 1 and host 2, joined by a wire. No setting of adverb's is left. */
void hosts_make(void);
/* The same, with no host at all. */
void hosts_clear(void);
/* Moves this thread, and the threads that it starts, to a host. */
void host_enter(int host);

/* Replaces the host's nftables rules. */
void host_set_rules(int host, const char *rules);
/* Drops every packet between hosts 1 and 2, with no error to either; and ends that. */
void hosts_cut(void);
void hosts_heal(void);

/* Skips the test unless this process can become other users. */
void need_other_users(void);
/* Skips the test unless the kernel has IPv6. */
void need_ipv6(void);
/* Skips the test unless the kernel tracks connections and translates addresses. */
void need_nat(void);
