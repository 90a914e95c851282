#include "roce/rig/network.h"

#include <netinet/ip.h>
#include <stdlib.h>

#define SYSTEM_CALL (2 * MICROSECOND)
#define IDLE_POLLS MICROSECOND

/* What a socket's buffer is charged for each datagram, beside its bytes. */
enum { DATAGRAM_OVERHEAD = 768 };
/* A full send buffer drops what comes next. */
enum { SEND_BUFFER = 2 * MIB };

static struct station {
	struct shard host;
	struct timer timer, idle;
	int64_t sending_until, taking_until;
	uint32_t queued;
} stations[HOSTS_MAX];

struct datagram {
	struct timer timer;
	struct list_node node;
	struct station *to;
	struct ip_info ip;
	uint32_t size, packet_size;
	uint8_t bytes[];
};

struct network network;
static uint32_t station_count;
static struct list datagrams;

static bool chance(unsigned thousandths)
{
	return thousandths > 0 && prng_below(&network.prng, 1000) < thousandths;
}

static int64_t up_to(int64_t span)
{
	return (int64_t)prng_between(&network.prng, 0, (uint64_t)span);
}

/* Adds a job after those that end at *until, and returns its end. Jitter prevents lockstep. */
static int64_t occupy(int64_t *until, int64_t fixed, uint32_t size)
{
	const int64_t span = fixed + size * MICROSECOND / network.weather.bytes_per_microsecond;

	*until = (*until > network.now ? *until : network.now) + span + up_to(span / 8) + 1;
	return *until;
}

static void discard(struct datagram *datagram)
{
	list_remove(&datagrams, &datagram->node);
	free(datagram);
}

static void take(struct timer *timer)
{
	struct datagram *datagram = container_of(timer, struct datagram, timer);
	struct shard *host = &datagram->to->host;

	datagram->to->queued -= datagram->size + DATAGRAM_OVERHEAD;
	network_enter(host);
	for (uint32_t at = 0; at < datagram->size; at += datagram->packet_size) {
		core_receive(&host->core, &datagram->ip, datagram->bytes + at,
			     min_u32(datagram->packet_size, datagram->size - at));
		datagram->ip.ipv4_id++;
	}
	discard(datagram);
	network_leave(host);
}

static void arrive(struct timer *timer)
{
	struct datagram *datagram = container_of(timer, struct datagram, timer);
	const struct weather *weather = &network.weather;
	struct station *to = datagram->to;
	int64_t fixed = weather->cuts_bursts ? 0 : SYSTEM_CALL;

	if (to->queued + datagram->size > weather->queue_size) {
		discard(datagram);
		return;
	}
	if (to->taking_until < network.now + weather->longest_stall && chance(weather->stalls))
		fixed += up_to(weather->longest_stall);
	if (weather->marking_queue && to->queued > weather->marking_queue)
		datagram->ip.traffic_class |= IPTOS_ECN_CE;
	to->queued += datagram->size + DATAGRAM_OVERHEAD;
	timer_start(&network.timers, timer, occupy(&to->taking_until, fixed, datagram->size), take);
}

static void launch(const struct burst *burst, const uint8_t *bytes, uint32_t size, int64_t when)
{
	const struct weather *weather = &network.weather;
	struct datagram *datagram = malloc(sizeof(*datagram) + size);

	require(datagram, "no memory");
	*datagram = (struct datagram){ .to = &stations[burst->ip.destination.raw[15] - 1],
				       .ip = burst->ip,
				       .size = size,
				       .packet_size = burst->packet_size };
	memcpy(datagram->bytes, bytes, size);
	if (chance(weather->damage))
		datagram->bytes[prng_below(&network.prng, size)] ^= (uint8_t)(1 << up_to(7));
	if (chance(weather->detours))
		when += up_to(weather->longest_detour);
	list_append(&datagrams, &datagram->node);
	timer_start(&network.timers, &datagram->timer, when + weather->latency, arrive);
}

static void send_burst(struct station *from, const struct burst *burst, const uint8_t *bytes)
{
	const struct weather *weather = &network.weather;
	const uint32_t unit = weather->cuts_bursts ? burst->packet_size : burst->size;

	require(burst->packets == (burst->size - 1) / burst->packet_size + 1,
		"the kernel would cut a burst up wrongly");
	if ((from->sending_until - network.now) * weather->bytes_per_microsecond / MICROSECOND >
	    SEND_BUFFER)
		return;
	for (uint32_t at = 0; at < burst->size; at += unit) {
		const uint32_t size = min_u32(unit, burst->size - at);
		const int64_t when = occupy(&from->sending_until, at ? 0 : SYSTEM_CALL, size);

		if (when < network.dark_until || chance(weather->loss))
			continue;
		launch(burst, bytes + at, size, when);
		if (chance(weather->repeats))
			launch(burst, bytes + at, size, when);
	}
}

static void send_batch(struct batch *batch)
{
	for (uint32_t i = 0; i < batch->count; i++)
		send_burst(container_of(batch, struct station, host.core.batch), &batch->bursts[i],
			   batch->bytes + batch->bursts[i].start);
}

static void expire(struct timer *timer)
{
	struct shard *host = &container_of(timer, struct station, timer)->host;

	network_enter(host);
	timers_run(&host->core.timers, network.now);
	network_leave(host);
}

static void send_kept(struct timer *timer)
{
	struct shard *host = &container_of(timer, struct station, idle)->host;

	network_enter(host);
	core_send_all(&host->core);
	require(!core_keeps_some(&host->core), "the core keeps something back");
	network_leave(host);
}

void network_enter(struct shard *host)
{
	host->core.now = network.now;
}

void network_leave(struct shard *host)
{
	struct station *station = container_of(host, struct station, host);

	core_send_urgent(&host->core);
	host_audit(host);
	timer_start(&network.timers, &station->timer, timers_next(&host->core.timers), expire);
	if (core_keeps_some(&host->core) && !station->idle.running)
		timer_start(&network.timers, &station->idle, network.now + IDLE_POLLS, send_kept);
}

bool network_step(void)
{
	struct timer *timer = network.timers.earliest;

	if (!timer)
		return false;
	if (timer->due > network.now)
		network.now = timer->due;
	timer_stop(&network.timers, timer);
	timer->fire(timer);
	return true;
}

void network_open(struct network_options options)
{
	static uint8_t memory[HOSTS_MAX][HOST_MEMORY];

	network =
		(struct network){ .prng = network.prng, .weather = options.weather, .now = SECOND };
	station_count = options.hosts;
	for (uint32_t i = 0; i < station_count; i++) {
		struct station *station = &stations[i];

		memset(&station->timer, 0, sizeof(*station) - offsetof(struct station, timer));
		host_open(&station->host,
			  (struct host_options){ .number = i,
						 .ipv6 = options.ipv6,
						 .segments = options.segments,
						 .window_limit = options.window_limit,
						 .memory = memory[i],
						 .memory_size = HOST_MEMORY,
						 .send = send_batch });
	}
}

void network_close(void)
{
	for (uint32_t i = 0; i < station_count; i++)
		host_close(&stations[i].host);
	list_for_each(struct datagram, datagram, &datagrams, node)
		discard(datagram);
}

struct shard *network_host(uint32_t number)
{
	return &stations[number].host;
}

void network_connect(uint32_t first, uint32_t second, struct qp_options options, struct qp *qps[2])
{
	struct shard *hosts[2] = { network_host(first), network_host(second) };
	struct qp_options back = options;

	options.peer = hosts[1]->address;
	options.peer_qpn = host_qpn(second, hosts[1]->qp_count);
	back.peer = hosts[0]->address;
	back.peer_qpn = host_qpn(first, hosts[0]->qp_count);
	back.psn = options.expected_psn;
	back.expected_psn = options.psn;
	qps[0] = host_connect(hosts[0], options);
	qps[1] = host_connect(hosts[1], back);
}
