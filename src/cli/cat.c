/*
 * adverb cat: a pipe between two processes. Each read of the sender becomes one message. After
 * the last, the sender gives the total, and the receiver says goodbye once it has written that.
 */
#include "cli/command.h"
#include "cli/progress.h"
#include "cli/session.h"
#include "util/clock.h"
#include "util/number.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/time.h>
#include <unistd.h>

enum { CHUNK_SIZE = 256 * KIB, CHUNK_COUNT = 8, PIPE_SIZE = MIB, STUCK_WRITE_US = 200000 };

struct chunk {
	bool posted; /* the library has it */
	size_t length;
	uint8_t *bytes;
};

struct cat {
	struct session session;
	struct progress progress;
	struct chunk chunks[CHUNK_COUNT]; /* used in turn */
	uint8_t *memory;
};

static void cat_begin(struct cat *cat, const char *verb, int fd)
{
	cat->memory = aligned_alloc((size_t)getpagesize(), (size_t)CHUNK_COUNT * CHUNK_SIZE);
	if (!cat->memory)
		session_fail(&cat->session, "no memory for buffers");
	for (size_t i = 0; i < CHUNK_COUNT; i++)
		cat->chunks[i].bytes = cat->memory + i * CHUNK_SIZE;
	/* A pipe's default size would keep messages small. Other files refuse, which is fine. */
	if (fcntl(fd, F_GETPIPE_SZ) < PIPE_SIZE)
		fcntl(fd, F_SETPIPE_SZ, PIPE_SIZE);
	progress_start(&cat->progress, verb, fd);
}

static void cat_finish(struct cat *cat)
{
	progress_finish(&cat->progress);
	session_close(&cat->session);
	free(cat->memory);
}

/* Waits up to `timeout` for the first event, then takes all that there are. */
static void take_events(struct cat *cat, int64_t timeout)
{
	struct adv_event event;

	for (; session_poll(&cat->session, &event, timeout); timeout = 0) {
		if (is_success(&event)) {
			struct chunk *chunk = event.user;

			chunk->posted = false;
			chunk->length = event.len;
		}
	}
}

static void await_events(struct cat *cat)
{
	take_events(cat, progress_update(&cat->progress));
}

/* ---- The sender ---- */

/* Keeps the endpoint going meanwhile, so that sends finish and a dead peer is noticed. */
static void await_input(struct cat *cat)
{
	struct pollfd watched[] = { { .fd = STDIN_FILENO, .events = POLLIN },
				    { .fd = adv_fd(cat->session.ep), .events = POLLIN } };

	for (;;) {
		int64_t timeout = progress_update(&cat->progress);
		struct timespec span = clock_timespec(timeout);

		take_events(cat, 0);
		if (poll(watched, 1, 0) > 0)
			return;

		int armed = adv_arm(cat->session.ep);

		if (armed == -EAGAIN)
			continue;
		session_check(&cat->session, armed);
		if (ppoll(watched, ARRAY_SIZE(watched), timeout < 0 ? NULL : &span, NULL) < 0 &&
		    errno != EINTR)
			session_fail(&cat->session, "cannot wait for standard input: %m");
	}
}

/* Returns 0 at the end of the input. */
static size_t read_input(struct cat *cat, uint8_t *bytes)
{
	for (;;) {
		await_input(cat);

		ssize_t length = read(STDIN_FILENO, bytes, CHUNK_SIZE);

		if (length >= 0)
			return (size_t)length;
		if (errno != EINTR && errno != EAGAIN)
			session_fail(&cat->session, "cannot read standard input: %m");
	}
}

static void send_chunk(struct cat *cat, struct chunk *chunk, size_t length)
{
	struct session *session = &cat->session;
	adv_op op;

	while ((op = adv_send(session->ep, session->peer, TAG_DATA, chunk->bytes, length, chunk,
			      NULL)) == -EAGAIN)
		await_events(cat);
	session_check(session, op);
	chunk->posted = op > 0;
	cat->progress.bytes += length;
}

static void send_input(struct cat *cat)
{
	cat_begin(cat, "sent", STDIN_FILENO);
	for (size_t turn = 0;; turn++) {
		struct chunk *chunk = &cat->chunks[turn % CHUNK_COUNT];

		while (chunk->posted)
			await_events(cat);

		size_t length = read_input(cat, chunk->bytes);

		if (length == 0)
			break;
		send_chunk(cat, chunk, length);
	}
	session_tell_number(&cat->session, CONTROL_END, cat->progress.bytes);
	session_await(&cat->session, CONTROL_GOODBYE, NULL, 0);
	cat_finish(cat);
}

/* ---- The receiver ---- */

static void on_alarm(int number)
{
	(void)number;
}

static void set_alarm_interval(suseconds_t microseconds)
{
	const struct timeval interval = { .tv_usec = microseconds };

	setitimer(ITIMER_REAL, &(struct itimerval){ interval, interval }, NULL);
}

/*
 * An alarm cuts a stuck write short, so that a dead sender is noticed. O_NONBLOCK would do that
 * too, but for every process that shares the descriptor.
 */
static void write_chunk(struct cat *cat, const struct chunk *chunk)
{
	set_alarm_interval(STUCK_WRITE_US);
	for (size_t done = 0; done < chunk->length;) {
		ssize_t written = write(STDOUT_FILENO, chunk->bytes + done, chunk->length - done);

		if (written >= 0) {
			done += (size_t)written;
			cat->progress.bytes += (size_t)written;
		} else if (errno == EAGAIN) {
			poll(&(struct pollfd){ .fd = STDOUT_FILENO, .events = POLLOUT }, 1, -1);
		} else if (errno != EINTR) {
			session_fail(&cat->session, "cannot write to standard output: %m");
		}
		progress_update(&cat->progress);
		take_events(cat, 0);
	}
	set_alarm_interval(0);
}

static void post_receive(struct cat *cat, struct chunk *chunk)
{
	struct session *session = &cat->session;

	session_check(session, adv_recv(session->ep, session->peer, TAG_DATA, chunk->bytes,
					CHUNK_SIZE, chunk, NULL));
	chunk->posted = true;
}

static void receive_output(struct cat *cat)
{
	struct session *session = &cat->session;
	uint64_t total = UINT64_MAX;

	cat_begin(cat, "received", STDOUT_FILENO);
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_alarm }, NULL);
	/* These would end us without a word to the sender. */
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	for (size_t i = 0; i < CHUNK_COUNT; i++)
		post_receive(cat, &cat->chunks[i]);

	/* Messages match in order but may complete out of it, so wait for each chunk in turn. */
	for (size_t turn = 0; cat->progress.bytes < total;) {
		struct chunk *chunk = &cat->chunks[turn % CHUNK_COUNT];

		if (!chunk->posted) {
			write_chunk(cat, chunk);
			post_receive(cat, chunk);
			turn++;
		} else if (session_has(session, CONTROL_END)) {
			total = session_await_number(session, CONTROL_END);
		} else {
			await_events(cat);
		}
	}
	if (cat->progress.bytes != total)
		session_fail(session, "%" PRIu64 " bytes came where %" PRIu64 " were sent",
			     cat->progress.bytes, total);
	/* Some file systems report a full disk only now. */
	if (close(STDOUT_FILENO) < 0)
		session_fail(session, "cannot write to standard output: %m");
	session_tell(session, CONTROL_GOODBYE, NULL, 0);
	cat_finish(cat);
}

static int cat_main(int argc, char **argv)
{
	static const struct option options[] = {
		{ "listen", required_argument, NULL, 'l' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	struct cat cat = { .session.purpose = "cat" };
	const char *listen = NULL;

	while (next_option(argc, argv, options, OPTIONS_AS_NETCAT) == 'l')
		listen = optarg;
	if (listen) {
		refuse_arguments_from(optind, argc, argv);
		cat.session.other = "the sender";
		session_serve(&cat.session, listen);
		receive_output(&cat);
	} else if (optind < argc) {
		refuse_arguments_from(optind + 1, argc, argv);
		cat.session.other = "the receiver";
		session_connect(&cat.session, argv[optind]);
		send_input(&cat);
	} else {
		die(EXIT_USAGE, "no HOST:PORT given; try 'adverb cat --help'");
	}
	return EXIT_SUCCESS;
}

const struct command cat_command = {
	.name = "cat",
	.summary = "carry standard input to another process's standard output",
	.help = "Usage: adverb cat -l|--listen HOST:PORT >OUTPUT\n"
		"       adverb cat HOST:PORT <INPUT\n"
		"The first form writes what the second reads. Port 0 picks a free port and prints "
		"it.\n"
		"Progress is shown on a terminal. Both exit 0 only if every byte was written.\n",
	.run = cat_main,
};
