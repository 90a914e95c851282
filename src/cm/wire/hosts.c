#include "cm/wire/hosts.h"

#include "cm/manager.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

static int compare(const void *first, const void *second)
{
	return memcmp(first, second, sizeof(struct host_addresses));
}

static void discard(struct host *host)
{
	struct hosts *hosts = &manager->wire.hosts;

	timer_stop(&manager->timers, &host->expiry);
	tdelete(&host->addresses, &hosts->tree, compare);
	list_remove(&hosts->all, &host->in_hosts);
	free(host);
}

static void discard_if_idle(struct timer *timer)
{
	struct host *host = container_of(timer, struct host, expiry);

	if (list_empty(&host->peer.connections))
		discard(host);
}

void host_idle(struct cm_peer *peer)
{
	timer_start(&manager->timers, &host_of(peer)->expiry, clock_now(), discard_if_idle);
}

struct host *host_get(const struct host_addresses *addresses)
{
	struct hosts *hosts = &manager->wire.hosts;
	struct host_addresses *const *found = tfind(addresses, &hosts->tree, compare);

	if (found)
		return container_of(*found, struct host, addresses);

	struct host *host = malloc(sizeof(*host));

	if (!host)
		return NULL;
	*host = (struct host){ .peer.distant = true, .addresses = *addresses };
	if (!tsearch(&host->addresses, &hosts->tree, compare)) {
		free(host);
		return NULL;
	}
	list_append(&hosts->all, &host->in_hosts);
	host_idle(&host->peer); /* in case no connection follows */
	return host;
}

void hosts_clear(void)
{
	list_for_each(struct host, host, &manager->wire.hosts.all, in_hosts)
		discard(host);
}
