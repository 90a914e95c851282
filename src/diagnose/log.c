#include "diagnose/log.h"

#include "diagnose/instruments.h"
#include "util/clock.h"
#include "util/error.h"
#include "util/words.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

const char *const log_level_words[] = { "off", "error", "trace", NULL };

enum { LINE_MAX_BYTES = ERROR_TEXT_MAX + 512, TOPIC_COUNT = 512, BURST_LINES = 5 };
#define LINE_INTERVAL SECOND

/* There is no lock, so that a fork or a cancelled thread cannot leave one held. */
struct allowance {
	_Atomic(const void *) topic;
	_Atomic int64_t paid_until; /* each line moves it on by one interval */
	_Atomic uint64_t withheld;
};

_Atomic enum log_level log_current_level;
static struct allowance allowances[TOPIC_COUNT];

_Atomic unsigned instruments;

/* A wrong value is reported when the device is first used. */
__attribute__((constructor)) static void read_level(void)
{
	const char *value = variable_value("ADVERB_LOG");
	const int saved = errno, level = value ? word_choose(value, log_level_words) : -1;

	log_current_level = level < 0 ? LOG_LEVEL_OFF : (enum log_level)level;
	if (level == LOG_LEVEL_TRACE)
		instrument_turn_on(INSTRUMENT_TRACE);
	errno = saved;
}

/* Topics beyond the table's size share its last probed place. */
static struct allowance *allowance_of(const void *topic)
{
	size_t first = (uintptr_t)topic % TOPIC_COUNT;
	struct allowance *allowance = NULL;

	for (size_t i = 0; i < TOPIC_COUNT; i++) {
		const void *holder = NULL;

		allowance = &allowances[(first + i) % TOPIC_COUNT];
		if (atomic_compare_exchange_strong(&allowance->topic, &holder, topic) ||
		    holder == topic)
			break;
	}
	return allowance;
}

static bool spend(struct allowance *allowance)
{
	int64_t now = clock_coarse(), paid = allowance->paid_until;

	do {
		if (paid - now > (BURST_LINES - 1) * LINE_INTERVAL)
			return false;
	} while (!atomic_compare_exchange_weak(&allowance->paid_until, &paid,
					       (paid > now ? paid : now) + LINE_INTERVAL));
	return true;
}

PRINTF_LIKE(2, 0) static void write_line(uint64_t withheld, const char *format, va_list args)
{
	char text[LINE_MAX_BYTES], note[48] = "", line[sizeof(text) + sizeof(note) + 32];
	int saved = errno;

	vsnprintf(text, sizeof(text), format, args);
	/* The text may quote a peer, so control characters are replaced. */
	for (char *c = text; *c; c++) {
		if (iscntrl((unsigned char)*c))
			*c = '?';
	}
	if (withheld)
		snprintf(note, sizeof(note), " (and %" PRIu64 " more like it)", withheld);

	int length = snprintf(line, sizeof(line), "adverb[%d]: %s%s\n", getpid(), text, note);

	/* One write, so that processes do not mix their lines, and no cancellation point. */
	syscall(SYS_write, STDERR_FILENO, line, (size_t)length);
	errno = saved;
}

PRINTF_LIKE(2, 0) static void write_limited(const void *topic, const char *format, va_list args)
{
	struct allowance *allowance = allowance_of(topic);

	if (log_wants(LOG_LEVEL_TRACE) || spend(allowance))
		write_line(atomic_exchange(&allowance->withheld, 0), format, args);
	else
		allowance->withheld++;
}

void log_line(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	write_line(0, format, args);
	va_end(args);
}

void log_limited(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	write_limited(format, format, args);
	va_end(args);
}

void log_limited_by(const void *topic, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	write_limited(topic, format, args);
	va_end(args);
}
