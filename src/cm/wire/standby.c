#include "cm/wire/standby.h"

#include "cm/wire/reaper.h"
#include "util/fd.h"
#include "util/number.h"
#include "util/thread.h"

#include <poll.h>
#include <stdlib.h>

struct adv_cm_standby {
	struct link_settings settings;
	struct reactor reactor;
	struct timers timers;
	struct reaper reaper;
	int stop;
	pthread_t thread;
};

static void *run(void *argument)
{
	struct adv_cm_standby *standby = argument;
	struct pollfd fds[] = { { standby->stop, POLLIN, 0 }, { standby->reactor.fd, POLLIN, 0 } };

	while (!fds[0].revents) {
		const int64_t due = timers_next(&standby->timers);
		const struct timespec wait = clock_timespec(max_i64(due - clock_now(), 0));

		ppoll(fds, ARRAY_SIZE(fds), due == NEVER ? NULL : &wait, NULL);
		reactor_dispatch(&standby->reactor);
		timers_run(&standby->timers, clock_now());
	}
	reaper_sweep_now(&standby->reaper);
	return NULL;
}

static void free_standby(struct adv_cm_standby *standby)
{
	reaper_close(&standby->reaper);
	reactor_close(&standby->reactor);
	fd_close(&standby->stop);
	free(standby);
}

EXPORT struct adv_cm_standby *adv_cm_standby_start(void)
{
	struct adv_cm_standby *standby = malloc(sizeof(*standby));

	if (!standby)
		return NULL;
	*standby = (struct adv_cm_standby){
		.reactor.fd = -1,
		.reaper = { &standby->settings, &standby->reactor, &standby->timers,
			    .moved = NULL },
		.stop = eventfd_open(),
	};
	if (standby->stop >= 0 && link_settings_read(&standby->settings) == 0 &&
	    standby->settings.choice != LINK_SHM && reactor_open(&standby->reactor) == 0)
		reaper_open(&standby->reaper);
	if (standby->reaper.token && thread_start(&standby->thread, "adverb-cm", run, standby) == 0)
		return standby;
	free_standby(standby);
	return NULL;
}

EXPORT void adv_cm_standby_stop(struct adv_cm_standby *standby)
{
	if (!standby)
		return;
	eventfd_signal(standby->stop);
	pthread_join(standby->thread, NULL);
	free_standby(standby);
}
