#include "diagnose/outcome.h"

#include "diagnose/log.h"
#include "diagnose/middleware.h"
#include "diagnose/terms.h"
#include "util/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { ARGUMENTS_MAX = 256 };

static bool is_worth_a_line(const char *name, int error, const char *cause)
{
	if (error == EAGAIN || error == EINTR || error == ENODATA) /* plain answers */
		return false;
	/* libfabric and UCX learn what a device has by trying calls that fail like this. */
	if (error == EOPNOTSUPP || error == EADDRNOTAVAIL || strstr(cause, "max_inline_data"))
		return !middleware_excuses(MIDDLEWARE_LIBFABRIC | MIDDLEWARE_UCX);
	/* ofi_rxm offers buffers until one is refused, and rejects requests that were withdrawn. */
	if (strstr(cause, "receive queue is full") ||
	    (error == EINVAL && strcmp(name, "rdma_reject") == 0))
		return !middleware_excuses(MIDDLEWARE_LIBFABRIC);
	return true;
}

static void explain(const char *name, const char *arguments, int error, const char *cause,
		    const void *topic)
{
	if (log_wants(LOG_LEVEL_TRACE) ||
	    (log_wants(LOG_LEVEL_ERROR) && is_worth_a_line(name, error, cause)))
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
