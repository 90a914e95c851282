/* adv_counter(): the endpoint's own counts, then those of its devices. */
#include "msg/endpoint.h"

/* Sums the software devices'. */
static int device_counter(const struct adv_ep *ep, unsigned i, const char **name, uint64_t *value)
{
	bool found = false;

	*value = 0;
	for (uint32_t n = 0; n < ep->nics.count; n++) {
		uint64_t part;

		if (adv_device_counter(ep->nics.nics[n].context, i, name, &part) == 0) {
			*value += part;
			found = true;
		}
	}
	return found ? 0 : fail(ENOENT, "there are no more counters");
}

static int counter(const struct adv_ep *ep, unsigned i, const char **name, uint64_t *value)
{
	const struct counters *counters = &ep->counters;
	struct cache caches = { 0 };

	for (uint32_t n = 0; n < ep->nics.count; n++) {
		caches.hits += ep->nics.nics[n].cache.hits;
		caches.misses += ep->nics.nics[n].cache.misses;
		caches.bytes += ep->nics.nics[n].cache.bytes;
	}

	const struct {
		const char *name;
		uint64_t value;
	} all[] = {
		{ "messages_sent", counters->messages_sent },
		{ "messages_received", counters->messages_received },
		{ "rendezvous_sent", counters->rendezvous_sent },
		{ "bundles_sent", counters->bundles_sent },
		{ "held_bytes", ep->held.held + ep->held.withheld_bytes },
		{ "peers", counters->peers },
		{ "queue_pairs", counters->queue_pairs },
		{ "redials", counters->redials },
		{ "links_replaced", counters->links_replaced },
		{ "packets_replayed", counters->packets_replayed },
		{ "acks_sent", counters->acks_sent },
		{ "cache_hits", caches.hits },
		{ "cache_misses", caches.misses },
		{ "cached_bytes", caches.bytes },
		{ "transfers_bounced", counters->bounced },
	};

	if (!name || !value)
		return fail(EINVAL, "reading a counter needs places for its name and value");
	if (i >= ARRAY_SIZE(all))
		return device_counter(ep, i - (unsigned)ARRAY_SIZE(all), name, value);
	*name = all[i].name;
	*value = all[i].value;
	return 0;
}

EXPORT int adv_counter(struct adv_ep *ep, unsigned i, const char **name, uint64_t *value)
{
	endpoint_enter(ep);
	bundles_close_all(&ep->bundler);
	return (int)endpoint_leave(ep, counter(ep, i, name, value));
}
