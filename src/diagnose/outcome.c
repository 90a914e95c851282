#include "diagnose/outcome.h"

#include "diagnose/log.h"
#include "diagnose/terms.h"
#include "util/error.h"

#include <link.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { ARGUMENTS_MAX = 256 };

static int is_middleware(struct dl_phdr_info *library, size_t size, void *unused)
{
	(void)size, (void)unused;
	return strstr(library->dlpi_name, "/libfabric") || strstr(library->dlpi_name, "/libuct");
}

/* Some failures are plain answers. Others are how UCX and libfabric learn what a device has. */
static bool is_worth_a_line(int error, const char *cause)
{
	if (error == EAGAIN || error == EINTR || error == ENODATA)
		return false;
	return !((error == EOPNOTSUPP || strstr(cause, "max_inline_data") ||
		  error == EADDRNOTAVAIL) &&
		 dl_iterate_phdr(is_middleware, NULL));
}

static void explain(const char *name, const char *arguments, int error, const char *cause,
		    const void *topic)
{
	if (log_wants(LOG_LEVEL_TRACE) ||
	    (log_wants(LOG_LEVEL_ERROR) && is_worth_a_line(error, cause)))
		log_limited_by(topic, "%s(%s) failed with %s: %s", name, arguments,
			       errno_name(error), cause);
}

PRINTF_LIKE(4, 0)
COLD static void report(enum call call, int error, const void *object, const char *format,
			va_list values)
{
	char arguments[ARGUMENTS_MAX];
	const int saved = errno;

	vsnprintf(arguments, sizeof(arguments), format, values);
	if (error)
		explain(call_words[call], arguments, error, error_sentence(), error_topic());
	else if (object)
		log_line("%s(%s) = %p", call_words[call], arguments, object);
	else
		log_line("%s(%s) = 0", call_words[call], arguments);
	errno = saved;
}

int outcome_status(enum call call, int error, const char *arguments, ...)
{
	va_list values;

	if (log_wants(error ? LOG_LEVEL_ERROR : LOG_LEVEL_TRACE)) {
		va_start(values, arguments);
		report(call, error, NULL, arguments, values);
		va_end(values);
	}
	return error;
}

void *outcome_object(enum call call, void *object, const char *arguments, ...)
{
	va_list values;

	if (log_wants(object ? LOG_LEVEL_TRACE : LOG_LEVEL_ERROR)) {
		va_start(values, arguments);
		report(call, object ? 0 : -negative_errno(), object, arguments, values);
		va_end(values);
	}
	return object;
}

void outcome_refusal(const char *name, int error, const char *cause)
{
	const int saved = errno;

	explain(name, "", error, cause, name);
	errno = saved;
}
