#include "cm/manager.h"

#include "cm/cm.h"
#include "cm/connect.h"
#include "cm/faults.h"
#include "cm/host/local_conn.h"
#include "diagnose/capture_file.h"
#include "diagnose/instruments.h"
#include "util/error.h"
#include "util/fd.h"
#include "util/number.h"
#include "util/random.h"
#include "util/thread.h"
#include "util/words.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/timerfd.h>
#include <unistd.h>

struct manager *manager;

static pthread_once_t first_use = PTHREAD_ONCE_INIT;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static int holders_cancel_state;
static pid_t process;
static struct manager *inherited;

static void send_to_peer(struct cm_peer *peer, const uint8_t mad[CM_MAD_SIZE])
{
	if (faults_cut_off())
		return;
	if (peer->distant)
		wire_send(peer, mad);
	else
		local_conn_send(peer, mad);
}

static void peer_idle(struct cm_peer *peer)
{
	if (peer->distant)
		host_idle(peer);
	else
		local_conn_idle(peer);
}

static const struct cm_hooks hooks = {
	.send = send_to_peer,
	.idle = peer_idle,
	.admit = connect_admit,
	.report = connect_report,
	.entering = wire_register,
};

static void before_fork(void)
{
	pthread_mutex_lock(&mutex);
}

static void in_parent(void)
{
	pthread_mutex_unlock(&mutex);
}

/* The child starts afresh. Its copy stays listed, to tell which channels are the parent's. */
static void in_child(void)
{
	if (manager) {
		manager->inherited = inherited;
		inherited = manager;
	}
	manager = NULL;
	process = getpid();
	pthread_mutex_unlock(&mutex);
}

static void install_fork_handlers(void)
{
	process = getpid();
	fd_prepare_for_fork(); /* theirs is the inner lock, so its handler must prepare last */
	pthread_atfork(before_fork, in_parent, in_child);
}

bool manager_inherited_channel(int fd)
{
	for (const struct manager *each = inherited; each; each = each->inherited)
		if (index_owner(&each->channels, (uint32_t)fd, 0))
			return true;
	return false;
}

bool manager_is_ours(void)
{
	return process == getpid();
}

EXPORT void adv_cm_lock(void)
{
	int cancel_state;

	pthread_once(&first_use, install_fork_handlers);
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	pthread_mutex_lock(&mutex);
	holders_cancel_state = cancel_state;
}

static void set_alarm(struct manager *self, int64_t time)
{
	const struct itimerspec setting = { .it_value = clock_timespec(time) };

	self->alarm_time = time;
	timerfd_settime(self->alarm.fd, TFD_TIMER_ABSTIME, &setting, NULL);
}

static int64_t next_timer(void)
{
	return min_i64(timers_next(&manager->timers), timers_next(&manager->exchange.timers));
}

EXPORT void adv_cm_unlock(void)
{
	int cancel_state = holders_cancel_state;

	if (manager && manager->running && next_timer() < manager->alarm_time)
		set_alarm(manager, next_timer());
	pthread_mutex_unlock(&mutex);
	pthread_setcancelstate(cancel_state, &cancel_state);
}

static void alarm_rang(struct watch *watch)
{
	eventfd_clear(watch->fd);
	manager->alarm_time = NEVER;
}

static void take_turn(void)
{
	reactor_dispatch(&manager->reactor);
	cm_advance(&manager->exchange, clock_now());
	timers_run(&manager->timers, clock_now());
}

static void *serve(void *argument)
{
	struct manager *self = argument;
	struct pollfd work = { .fd = self->reactor.fd, .events = POLLIN };

	for (bool stopping = false; !stopping;) {
		poll(&work, 1, -1);
		adv_cm_lock();
		stopping = self->stopping;
		if (!stopping)
			take_turn();
		adv_cm_unlock();
	}
	return NULL;
}

int manager_start_thread(void)
{
	if (manager->running)
		return 0;

	int ret = reactor_open(&manager->reactor);

	if (ret == 0) {
		manager->alarm.fd = timerfd_open();
		ret = manager->alarm.fd < 0 ? negative_errno() : 0;
	}
	if (ret == 0)
		ret = reactor_watch(&manager->reactor, &manager->alarm, EPOLLIN, alarm_rang);
	if (ret == 0)
		ret = -thread_start(&manager->thread, "adverb-cm", serve, manager);
	manager->running = ret == 0;
	if (manager->running)
		return 0;
	reactor_discard(&manager->reactor, &manager->alarm);
	reactor_close(&manager->reactor);
	return fail(-ret, "cannot start the connection manager's thread: %m");
}

/* Returns the exponent of the shortest CM time that is no less than the setting. */
static int read_timeout(void)
{
	const int64_t most = cm_duration(CM_TIMEOUT_MAX) / MILLISECOND;
	uint64_t milliseconds = (uint64_t)(cm_duration(CM_TIMEOUT_DEFAULT) / MILLISECOND);
	uint8_t exponent = 0;

	if (variable_number("ADVERB_CM_TIMEOUT_MS", 1, (uint64_t)most, &milliseconds))
		return -EINVAL;
	while (cm_duration(exponent) < (int64_t)milliseconds * MILLISECOND)
		exponent++;
	return exponent;
}

int manager_open(void)
{
	if (manager)
		return 0;

	struct link_settings settings;
	int ret = link_settings_read(&settings);
	int timeout = ret ? ret : read_timeout();

	if (timeout < 0)
		return timeout;

	manager = malloc(sizeof(*manager));
	if (!manager)
		return fail(ENOMEM, "no memory for the connection manager");
	*manager = (struct manager){ .settings = settings, .alarm.fd = -1, .alarm_time = NEVER };
	ret = gids_open(&manager->gids);
	if (ret) {
		free(manager);
		manager = NULL;
		return ret;
	}
	faults_watch_devices();
	if (instrument_is_on(INSTRUMENT_CAPTURE)) /* for the other ends of our local connections */
		capture_file_claim((uint64_t)getpid());
	cm_exchange_init(&manager->exchange, &hooks, be64toh(device_at(0)->guid), (uint8_t)timeout,
			 (uint32_t)random_u64());
	return 0;
}

/* Nobody will repeat our DREQs once we are gone, so they get a moment to be answered. */
static void linger(void)
{
	const int64_t end = clock_after(cm_duration(manager->exchange.timeout) / 8);
	struct pollfd work = { .fd = manager->reactor.fd, .events = POLLIN };

	while (wire_is_disconnecting() && clock_now() < end) {
		const struct timespec wait =
			clock_timespec(min_i64(next_timer(), end) - clock_now());

		ppoll(&work, 1, &wait, NULL);
		take_turn();
	}
}

/* This host's processes see our sockets close. Other hosts have to be told. */
__attribute__((destructor)) static void take_leave(void)
{
	/* exit() may come from a signal handler, inside one of our calls. */
	const struct timespec limit = clock_timespec(clock_read(CLOCK_REALTIME) + SECOND);

	if (!manager_is_ours() || pthread_mutex_timedlock(&mutex, &limit))
		return;
	if (manager && manager->wire.management) {
		list_for_each(struct cm_connection, connection, &manager->exchange.connections,
			      in_exchange)
			if (connection->owner && connection->peer && connection->peer->distant)
				connect_disown(connection);
		linger();
	}
	pthread_mutex_unlock(&mutex);
}

void manager_unlock_and_tidy(void)
{
	struct manager *ended = manager;
	int cancel_state;

	if (!ended || ended->channels.root) {
		adv_cm_unlock();
		return;
	}
	linger();
	local_conns_close_all();
	cm_exchange_clear(&ended->exchange);
	wire_close();
	ended->stopping = true;
	if (ended->running)
		set_alarm(ended, clock_now());
	manager = NULL;
	adv_cm_unlock();

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	if (ended->running) {
		pthread_join(ended->thread, NULL);
		fd_close(&ended->alarm.fd);
		reactor_close(&ended->reactor);
	}
	gids_close(&ended->gids);
	free(ended);
	pthread_setcancelstate(cancel_state, &cancel_state);
}
