#include "msg/api/counters.h"

#include "msg/api/endpoint.h"

struct counter {
	const char *name;
	uint64_t value;
	bool adds_devices; /* the software devices count it too */
};

static bool own_counter(const struct adv_ep *ep, unsigned i, struct counter *counter)
{
	const struct link_counters *links = &ep->loop.counters;
	const struct connector *connector = &ep->connector;
	const struct core *core = &ep->core;
	const struct counter all[] = {
		{ "bundles_sent", links->bundles_sent, false },
		{ "held_bytes", core->held.bytes + core->held.withheld_bytes, false },
		{ "peers", connector->open_count, false },
		{ "queue_pairs", links->queue_pairs, false },
		{ "redials", connector->redials, false },
		{ "fallbacks", connector->fallbacks, false },
		{ "links_replaced", links->links_replaced, false },
		{ "packets_replayed", links->packets_replayed, false },
		{ "frames_truncated", links->frames_truncated, false },
		{ "acks_sent", links->acks_sent, false },
		{ "cache_hits", links->cache_hits, false },
		{ "cache_misses", links->cache_misses, false },
		{ "cached_bytes", links->cached_bytes, false },
		{ "transfers_bounced", core->transfers_bounced, false },
		{ "bytes_mapped", core->bytes_mapped, true },
		{ "bytes_ring", links->bytes_ring, true },
		{ "bytes_process_vm", 0, true },
		{ "rnr_retries", 0, true },
		{ "timeouts", 0, true },
	};

	if (i < REFUSAL_CAUSES)
		*counter = (struct counter){ refusal_counter_names[i],
					     connector->listener.refusals.counts[i], false };
	else if (i - REFUSAL_CAUSES < ARRAY_SIZE(all))
		*counter = all[i - REFUSAL_CAUSES];
	return i < REFUSAL_CAUSES + ARRAY_SIZE(all);
}

static bool is_own_name(const struct adv_ep *ep, const char *name)
{
	struct counter own;

	for (unsigned i = 0; i < PEER_COUNTERS; i++)
		if (strcmp(peer_counter_names[i], name) == 0)
			return true;
	for (unsigned i = 0; own_counter(ep, i, &own); i++)
		if (strcmp(own.name, name) == 0)
			return true;
	return false;
}

static bool device_counter(struct transport *transport, unsigned i, struct counter *counter)
{
	return transport->ops->counter &&
	       transport->ops->counter(transport, i, &counter->name, &counter->value);
}

static uint64_t sum_over_devices(const struct transports *transports, const char *name)
{
	struct counter each;
	uint64_t sum = 0;

	for (uint32_t t = 0; t < transports->count; t++)
		for (unsigned i = 0; device_counter(transports->all[t], i, &each); i++)
			sum += strcmp(each.name, name) == 0 ? each.value : 0;
	return sum;
}

/* Number `wanted` among the names that only the software devices have. */
static const char *other_name(const struct adv_ep *ep, unsigned wanted)
{
	const struct transports *transports = &ep->connector.transports;
	struct counter each;
	unsigned i = 0;

	for (uint32_t t = 0; t < transports->count && i == 0; t++)
		for (; device_counter(transports->all[t], i, &each); i++)
			if (!is_own_name(ep, each.name) && wanted-- == 0)
				return each.name;
	return NULL;
}

bool counters_read(const struct adv_ep *ep, unsigned i, const char **name, uint64_t *value)
{
	struct counter counter = { 0 };
	unsigned own_count = 0;

	if (i < PEER_COUNTERS) {
		counter = (struct counter){ peer_counter_names[i], core_counter(&ep->core, i),
					    false };
	} else if (!own_counter(ep, i - PEER_COUNTERS, &counter)) {
		while (own_counter(ep, own_count, &counter))
			own_count++;
		counter =
			(struct counter){ other_name(ep, i - PEER_COUNTERS - own_count), 0, true };
	}
	if (!counter.name)
		return false;
	*name = counter.name;
	*value = counter.value +
		 (counter.adds_devices ? sum_over_devices(&ep->connector.transports, *name) : 0);
	return true;
}

static int check_places(const char *const *name, const uint64_t *value)
{
	return name && value
		       ? 0
		       : fail(EINVAL, "reading a counter needs places for its name and value");
}

static int report_end(void)
{
	return fail(ENOENT, "there are no more counters");
}

EXPORT int adv_counter(struct adv_ep *ep, unsigned i, const char **name, uint64_t *value)
{
	if (check_places(name, value))
		return -EINVAL;

	const struct call call = call_begin(ep);

	return (int)call_end(&call, counters_read(ep, i, name, value) ? 0 : report_end());
}

EXPORT int adv_peer_counter(struct adv_ep *ep, adv_peer peer, unsigned i, const char **name,
			    uint64_t *value)
{
	if (check_places(name, value))
		return -EINVAL;

	const struct call call = call_begin_quick(ep);
	const struct peer *found = peer_find(&ep->core.peers, peer);

	if (!found || i >= PEER_COUNTERS)
		return (int)call_end(&call, found ? report_end() : negative_errno());
	*name = peer_counter_names[i];
	*value = peer_counter(found, i);
	return (int)call_end(&call, 0);
}
