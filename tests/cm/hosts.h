/* Two hosts: network namespaces on a veth pair of MTU 1500. */
#pragma once

#include "cm/rig.h"
#include "support/peer.h"

#define NEAR "192.0.2.1"
#define NEAR_ALIAS "192.0.2.11"
#define FAR "192.0.2.2"
#define NEAR6 "2001:db8::1"
#define FAR6 "2001:db8::2"
#define FAR_LINK_LOCAL "fe80::2"
#define FAR_NARROW "192.0.2.3"	 /* its route back has an MTU of 700 */
#define NOBODY_THERE "192.0.2.9" /* ARP fails, in some milliseconds */
#define BLACK_HOLE "192.0.2.10"	 /* packets leave, and nothing comes back */
#define NO_ROUTE "198.51.100.1"
#define NEAR_INTERFACE "near"

/* Makes them, and moves this process to the near one. False if namespaces are refused. */
bool hosts_make(void);

struct scenario {
	CMUnitTestFunction near;
	const char *timeout_ms;
};

/* Plays a scenario in a new process, on the near host, with the rig open. */
void hosts_play(void **scenario);

// clang-format off
#define ON_HOSTS(name, ...) \
	{ #name, hosts_play, NULL, NULL, &(struct scenario){ .near = (name), __VA_ARGS__ } }
// clang-format on

/* A process with the rig open. Start it before this one uses the device. */
struct peer start_near(void (*body)(struct peer *parent));
struct peer start_far(void (*body)(struct peer *parent));

/* Keeps what is written to standard error from now on, until it is checked. */
void log_capture(void);
unsigned log_count(const char *words);
