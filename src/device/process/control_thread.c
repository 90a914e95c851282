#include "device/process/control_thread.h"

#include "device/process/events.h"
#include "device/process/port_counters.h"
#include "device/process/process.h"
#include "device/process/qp_list.h"
#include "device/process/status.h"
#include "diagnose/instruments.h"
#include "diagnose/status.h"
#include "link/common/names.h"
#include "util/clock.h"
#include "util/error.h"
#include "util/fd.h"
#include "util/fd_passing.h"
#include "util/random.h"
#include "util/thread.h"
#include "util/words.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { REQUEST_MAX = FAULT_TEXT_MAX + 64, BACKLOG = 16 };

struct control_thread {
	int listener, wake;
	pthread_t thread;
	_Atomic bool stopping;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct control_thread *control_thread;
static unsigned holds;
static bool pinned;

static void take_faults(char *rest, FILE *answer)
{
	const char *seed_text = strsep(&rest, " ");
	uint64_t seed;
	const bool has_seed = word_number(seed_text, 0, UINT64_MAX, &seed) == 0;

	fputs(process_add_faults(rest ? rest : "", has_seed ? &seed : NULL) ? error_sentence()
									    : "ok",
	      answer);
}

/* A caller that has given up on a stopped process does not want its fault any more. */
static bool has_hung_up(int socket)
{
	struct pollfd caller = { .fd = socket };

	return poll(&caller, 1, 0) != 0;
}

static void answer_request(int socket, char *request)
{
	const char *verb = strsep(&request, " ");
	char *text = NULL;
	size_t length = 0;
	FILE *answer = has_hung_up(socket) ? NULL : open_memstream(&text, &length);

	if (!answer)
		return;
	if (strcmp(verb, "status") == 0)
		status_write(&(struct json){ .file = answer });
	else if (strcmp(verb, "fault") == 0 && request)
		take_faults(request, answer);
	else if (strcmp(verb, "qps") == 0 && request)
		qp_list_answer(request, answer);
	else if (strcmp(verb, "counters") == 0)
		port_counters_add_open();
	else
		fputs("the process has an older adverb, which does not know that request", answer);
	if (fclose(answer) == 0)
		send(socket, text, length, MSG_NOSIGNAL);
	free(text);
}

static void serve(int listener)
{
	const struct timeval patience = { .tv_sec = 1 };
	const struct timespec nap = clock_timespec(10 * MILLISECOND);
	int socket = fd_own(accept4(listener, NULL, NULL, SOCK_CLOEXEC));
	char request[REQUEST_MAX];
	pid_t pid;

	if (socket < 0 && errno != EAGAIN) /* out of descriptors */
		nanosleep(&nap, NULL);
	if (socket >= 0 && local_check_user(socket, &pid) == 0 &&
	    setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)) == 0 &&
	    setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)) == 0) {
		const ssize_t length = recv(socket, request, sizeof(request) - 1, MSG_WAITALL);

		request[length > 0 ? length : 0] = '\0';
		answer_request(socket, request);
	}
	fd_close(&socket);
}

static void *run(void *argument)
{
	struct control_thread *self = argument;
	struct pollfd fds[] = { { .fd = self->wake, .events = POLLIN },
				{ .fd = self->listener, .events = POLLIN } };

	for (;;) {
		const int64_t due = instrument_is_on(INSTRUMENT_FAULTS) ? events_run() : NEVER;
		const struct timespec timeout = clock_timespec(due - clock_now());

		ppoll(fds, ARRAY_SIZE(fds), due == NEVER ? NULL : &timeout, NULL);
		eventfd_clear(self->wake);
		if (self->stopping)
			return NULL;
		if (fds[1].revents)
			serve(self->listener);
	}
}

static void free_control_thread(struct control_thread *ended)
{
	fd_close(&ended->listener);
	fd_close(&ended->wake);
	free(ended);
}

static int start(void)
{
	const struct name name = names_for_control(getpid(), (uint32_t)random_u64());
	struct control_thread *made = malloc(sizeof(*made));

	if (!made)
		return fail(ENOMEM, "no memory for the device's control thread");
	*made = (struct control_thread){ .listener = local_bind(&name, SOCK_STREAM), .wake = -1 };
	if (made->listener >= 0 && listen(made->listener, BACKLOG) == 0)
		made->wake = eventfd_open();

	int error = made->wake < 0 ? -negative_errno()
				   : thread_start(&made->thread, "adverb-control", run, made);

	if (error == 0) {
		control_thread = made;
		return 0;
	}
	free_control_thread(made);
	return fail(error == EAGAIN ? ENOMEM : error,
		    "cannot start the device's control thread: %s", strerror(error));
}

/* The thread and its descriptors have stayed with the parent. */
static void forget_in_child(void)
{
	mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	free(control_thread);
	control_thread = NULL;
	holds = 0;
	pinned = false;
}

static void prepare_for_fork(void)
{
	pthread_atfork(NULL, NULL, forget_in_child);
}

static int hold(bool for_good)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, prepare_for_fork);
	pthread_mutex_lock(&mutex);

	const int ret = control_thread ? 0 : start();

	if (ret == 0 && for_good)
		pinned = true;
	else if (ret == 0)
		holds++;
	pthread_mutex_unlock(&mutex);
	return ret;
}

int control_thread_hold(void)
{
	return hold(false);
}

int control_thread_pin(void)
{
	return hold(true);
}

void control_thread_release(void)
{
	struct control_thread *ended = NULL;
	const int saved = errno;
	int cancel_state;

	pthread_mutex_lock(&mutex);
	if (--holds == 0 && !pinned) {
		ended = control_thread;
		control_thread = NULL;
	}
	pthread_mutex_unlock(&mutex);
	if (!ended)
		return;
	ended->stopping = true;
	eventfd_signal(ended->wake);
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	pthread_join(ended->thread, NULL);
	pthread_setcancelstate(cancel_state, &cancel_state);
	free_control_thread(ended);
	errno = saved;
}

void control_thread_wake(void)
{
	pthread_mutex_lock(&mutex);
	if (control_thread)
		eventfd_signal(control_thread->wake);
	pthread_mutex_unlock(&mutex);
}
