/*
 * IP over InfiniBand (RFC 4391 and RFC 4755) on a TUN interface, as `adverb ipoib` calls it.
 * Failures have a sentence in util/error.h.
 */
#pragma once

#include "ipoib/host/host.h"

struct ipoib_settings {
	const char *name, *netns;
	struct ip_prefix addresses[HOST_ADDRESSES_MAX];
	size_t address_count;
	bool is_connected;
	uint16_t pkey;
	uint8_t gid_index;

	/* The rest are set by ipoib_tune(). */
	uint64_t mtu;	     /* of connections */
	uint64_t neighbours; /* in the table */
	uint64_t slots;	     /* sends in flight on a connection */
	uint64_t receives;   /* in the SRQ, or on each connection */
	bool has_srq, moderates;
	int64_t idle;	    /* between sweeps for unused connections */
	int64_t revalidate; /* the age at which a neighbour in use is asked for again */
};

struct ipoib_settings ipoib_defaults(void);
/* Takes a list such as "neighbours=64,idle=30s", which it cuts up. */
int ipoib_tune(struct ipoib_settings *settings, char *list);

struct interface;

/* NULL on failure. */
struct interface *interface_open(const struct ipoib_settings *settings);
/* One line about the interface, valid until the next call. */
const char *interface_describe(const struct interface *interface);
/* Runs until the descriptor `stop` is readable. Fails if the device or the interface goes. */
int interface_run(struct interface *interface, int stop);
void interface_close(struct interface *interface);
