#include "diagnose/middleware.h"

#include "diagnose/log.h"

#include <link.h>
#include <string.h>

static int is_one_of(struct dl_phdr_info *library, size_t size, void *argument)
{
	const unsigned which = *(const unsigned *)argument;

	(void)size;
	return (which & MIDDLEWARE_LIBFABRIC && strstr(library->dlpi_name, "/libfabric")) ||
	       (which & MIDDLEWARE_UCX && strstr(library->dlpi_name, "/libuct"));
}

bool middleware_excuses(unsigned which)
{
	return !log_wants(LOG_LEVEL_TRACE) && dl_iterate_phdr(is_one_of, &which);
}
