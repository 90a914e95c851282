#include "device/memory/pages.h"

#include "util/error.h"
#include "util/number.h"
#include "util/trap.h"
#include "util/valgrind.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* Touching this few bytes is quicker than asking /proc, and makes little memory resident. */
enum { TOUCHED_BYTES_MAX = 64 * KIB };

struct visit {
	uintptr_t start, end;
	bool to_write;
};

/* Adding 0 needs the right to write and disturbs no other writer, so this is no data race. */
__attribute__((no_sanitize("thread", "address"))) static void touch_each_page(void *argument)
{
	const struct visit *visit = argument;
	const uintptr_t in_page = (uintptr_t)getpagesize() - 1;

	for (uintptr_t at = visit->start; at < visit->end; at = (at | in_page) + 1) {
		volatile uint8_t *byte = pointer_from(at);

		if (visit->to_write)
			__atomic_fetch_add(byte, 0, __ATOMIC_RELAXED);
		else
			(void)*byte;
	}
}

bool pages_fault_in(void *address, size_t length, bool to_write)
{
	struct visit visit = { (uintptr_t)address, (uintptr_t)address + length, to_write };

	trap_install();
	return WITHOUT_VALGRIND_REPORTS(trap_call(touch_each_page, &visit));
}

/* True if /proc cannot be read: a later access then fails instead. */
static bool mappings_allow(uintptr_t start, uintptr_t end, bool to_write)
{
	FILE *maps = fopen("/proc/self/maps", "rce");
	char *line = NULL, *rest;
	size_t size = 0;
	bool allowed = true;

	for (uintptr_t last = 0;
	     maps && allowed && last < end && getline(&line, &size, maps) > 0;) {
		const uintptr_t first = strtoull(line, &rest, 16);

		last = strtoull(rest + 1, &rest, 16); /* " rw-p" follows */
		allowed = last <= start || first >= end ||
			  (to_write ? rest[2] == 'w' : rest[1] == 'r');
	}
	free(line);
	if (maps)
		fclose(maps);
	return allowed;
}

static bool pages_allow(uint8_t *address, size_t length, bool to_write)
{
	if (length <= TOUCHED_BYTES_MAX)
		return pages_fault_in(address, length, to_write);
	/* The last byte shows a mapping that is longer than its file. */
	return mappings_allow((uintptr_t)address, (uintptr_t)address + length, to_write) &&
	       pages_fault_in(address + length - 1, 1, false);
}

int pages_check(void *address, size_t length, bool to_write)
{
	const size_t lead = (uintptr_t)address % (size_t)getpagesize();

	/* With MS_ASYNC this does nothing but fail at a hole. */
	if (WITHOUT_VALGRIND_REPORTS(msync((char *)address - lead, length + lead, MS_ASYNC)) &&
	    errno == ENOMEM)
		return fail(EFAULT, "not all of the %zu bytes at %p are mapped", length, address);
	if (pages_allow(address, length, to_write))
		return 0;
	return fail(EFAULT, "not all of the %zu bytes at %p can be %s", length, address,
		    to_write ? "written, and the access flags allow writing" : "read");
}
