#include "ipoib/interface.h"

#include "util/error.h"

#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

enum { TURNS_PER_CHECK = 16 };

/* Once the CQ is armed, a packet takes two wake-ups: the device's thread, and then this one. */
#define SPIN (50 * MICROSECOND)

static void write_status(struct status_source *source, struct json *json)
{
	const struct interface *interface = container_of(source, struct interface, status);
	char address[3 * LINK_ADDRESS_SIZE + 1];
	uint8_t bytes[LINK_ADDRESS_SIZE];

	link_address_encode(bytes, &interface->address);
	for (size_t i = 0; i < sizeof(bytes); i++)
		snprintf(address + 3 * i, 4, i + 1 < sizeof(bytes) ? "%02x:" : "%02x", bytes[i]);
	json_text(json, "name", interface->host.name);
	json_text(json, "mode", interface->settings.is_connected ? "connected" : "datagram");
	json_text(json, "link_address", address);
	json_count(json, "mtu", interface->mtu);
	json_count(json, "datagram_mtu", interface->datagram_mtu);
	json_count(json, "neighbours", interface->neighbours.count);
	json_open(json, "counters", '{');
#define WRITE_COUNTER(name) json_count(json, #name, interface->counters.name);
	EVERY_COUNTER(WRITE_COUNTER)
	json_close(json, '}');
}

void interface_fail(struct interface *interface, int error, const char *cause)
{
	interface->is_stopping = true;
	if (!interface->failure) {
		interface->failure = error;
		interface->cause = cause;
	}
}

static void take_news(struct watch *watch)
{
	struct interface *interface = container_of(watch, struct interface, news);

	host_take_news(&interface->host);
	datagram_follow_host(interface);
	neighbours_announce(interface);
}

static void take_wake_up(struct watch *watch)
{
	struct interface *interface = container_of(watch, struct interface, completions);
	struct ibv_cq *cq;
	void *unused;

	if (interface->verbs->get_cq_event(interface->cq_events, &cq, &unused) == 0)
		interface->verbs->ack_cq_events(cq, 1);
	interface->is_armed = false;
}

static void take_stop(struct watch *watch)
{
	container_of(watch, struct interface, stop)->is_stopping = true;
}

static int watch(struct interface *interface, struct watch *watch, int fd,
		 void (*ready)(struct watch *watch))
{
	watch->fd = fd;
	return reactor_watch(&interface->reactor, watch, EPOLLIN, ready)
		       ? fail(errno, "cannot watch a descriptor: %m")
		       : 0;
}

static int configure_host(struct interface *interface)
{
	const struct ipoib_settings *settings = &interface->settings;
	int ret = host_raise(&interface->host, interface->mtu);

	for (size_t i = 0; ret == 0 && i < settings->address_count; i++) {
		if (interface->mtu < IPV6_LEAST_MTU && !ip_is_ipv4(&settings->addresses[i].address))
			return fail(EMSGSIZE,
				    "IPv6 needs an MTU of %d, and datagrams here carry %u: use "
				    "--mode connected",
				    IPV6_LEAST_MTU, interface->mtu);
		ret = host_add_address(&interface->host, &settings->addresses[i]);
	}
	if (ret)
		return ret;
	host_take_news(&interface->host);
	ret = datagram_follow_host(interface);
	if (ret == 0)
		neighbours_announce(interface);
	return ret;
}

static int start(struct interface *interface)
{
	if (reactor_open(&interface->reactor))
		return fail(errno, "cannot make an epoll set: %m");
	if (port_open(interface) || neighbours_open(interface) || channels_listen(interface) ||
	    watch(interface, &interface->news, host_news_fd(&interface->host), take_news) ||
	    watch(interface, &interface->completions, interface->cq_events->fd, take_wake_up) ||
	    watch(interface, &interface->device_events, interface->context->async_fd,
		  port_take_event) ||
	    configure_host(interface))
		return negative_errno();
	interface->status = (struct status_source){ STATUS_INTERFACES, .write = write_status };
	return adv_status_add(&interface->status) ? port_fail("offer its status") : 0;
}

struct interface *interface_open(const struct ipoib_settings *settings)
{
	struct interface *interface = calloc(1, sizeof(*interface));

	if (!interface)
		return fail_null(ENOMEM, "no memory for an interface");
	interface->settings = *settings;
	interface->reactor.fd = interface->manager.fd = -1;
	if (host_open(&interface->host, settings->name, settings->netns) == 0 &&
	    start(interface) == 0)
		return interface;
	interface_close(interface);
	return NULL;
}

const char *interface_describe(const struct interface *interface)
{
	static char text[256];
	const bool is_narrow = interface->datagram_mtu + FRAME_HEADER < 2048;

	snprintf(text, sizeof(text), "%s is up in %s mode, with MTU %u; datagrams carry %u bytes%s",
		 interface->host.name, interface->settings.is_connected ? "connected" : "datagram",
		 interface->mtu, interface->datagram_mtu,
		 is_narrow ? ", since the path has no room for 2044" : "");
	return text;
}

static bool take_completions(struct interface *interface)
{
	const int count = input_poll(interface);

	if (count < INPUT_BATCH)
		channels_reap(interface);
	return count > 0 || !list_empty(&interface->draining);
}

static void rest(struct interface *interface)
{
	const int64_t due = timers_next(&interface->timers);
	const struct timespec timeout = clock_timespec(due - clock_now());
	const bool reads = !interface->is_paused && !interface->is_stopping;
	struct pollfd fds[] = { { interface->reactor.fd, POLLIN, 0 },
				{ reads ? interface->host.tun : -1, POLLIN, 0 } };

	ppoll(fds, ARRAY_SIZE(fds), due == NEVER ? NULL : &timeout, NULL);
}

static bool has_ended(const struct interface *interface)
{
	return interface->failure || (interface->is_stopping && list_empty(&interface->channels) &&
				      list_empty(&interface->draining));
}

/* While packets flow it only polls. It sleeps after a quiet turn that began with the CQ armed. */
static void take_turn(struct interface *interface, unsigned turn)
{
	bool moved = take_completions(interface);

	if (!interface->is_stopping)
		moved |= output_read_host(interface);
	if (!moved || turn % TURNS_PER_CHECK == 0) {
		moved |= reactor_dispatch(&interface->reactor) > 0;
		moved |= timers_run(&interface->timers, clock_now());
	}
	output_flush(interface);
	if (moved || has_ended(interface))
		interface->spin_until = clock_after(SPIN);
	else if (clock_now() < interface->spin_until)
		sched_yield();
	else if (interface->is_armed)
		rest(interface);
	else
		interface->is_armed = ibv_req_notify_cq(interface->cq, 0) == 0;
}

int interface_run(struct interface *interface, int stop)
{
	unsigned turn = 0;

	if (watch(interface, &interface->stop, stop, take_stop))
		return negative_errno();
	while (!interface->is_stopping)
		take_turn(interface, turn++);
	reactor_forget(&interface->reactor, &interface->stop);
	channels_stop(interface);
	while (!has_ended(interface))
		take_turn(interface, turn++);
	return interface->failure ? fail(interface->failure, "%s", interface->cause) : 0;
}

void interface_close(struct interface *interface)
{
	adv_status_remove(&interface->status);
	channels_free(interface);
	neighbours_close(interface);
	port_close(interface);
	reactor_close(&interface->reactor);
	host_close(&interface->host);
	free(interface);
}
