#include "diagnose/finding.h"

#include "diagnose/log.h"
#include "diagnose/witness.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

/* Process ids, so that a forked child starts with no findings. */
static _Atomic pid_t found_in, reported_for;
static uint64_t suppressed;

static bool report(void)
{
	uint64_t witness;

	if (reported_for != getpid() && witness_read(&witness) == 0 &&
	    witness_tell(witness, SAW_FINDING))
		reported_for = getpid();
	return reported_for == getpid();
}

void findings_suppress(uint64_t kinds)
{
	suppressed = kinds;
}

bool finding(enum finding_kind kind, const char *format, ...)
{
	const int saved = errno;
	char text[512];
	va_list args;

	if (suppressed >> kind & 1)
		return false;
	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	log_limited_by(format, "check: %s [%s]", text, finding_kind_word(kind));
	found_in = getpid();
	report();
	errno = saved;
	return true;
}

void findings_conclude(void)
{
	if (found_in != getpid() || report())
		return;
	fflush(NULL);
	_exit(EXIT_FINDINGS);
}
