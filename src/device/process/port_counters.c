#include "device/process/port_counters.h"

#include "device/context/query.h"
#include "device/inspect.h"
#include "device/process/contexts.h"
#include "diagnose/control.h"
#include "link/common/names.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

struct totals {
	_Atomic uint64_t of[DEVICES_MAX][PORT_COUNTERS];
};

/* Shared memory is the port's loopback: what it sends it also receives. */
#define SHM_BYTES "bytes_mapped", "bytes_process_vm", "bytes_ring"

/* Each port counter is the sum of these counters of a context. */
static const char *const sources[PORT_COUNTERS][5] = {
	[PORT_XMIT_DATA] = { "bytes_sent", SHM_BYTES },
	[PORT_RCV_DATA] = { "bytes_received", SHM_BYTES },
	[PORT_XMIT_PACKETS] = { "packets_sent" },
	[PORT_RCV_PACKETS] = { "packets_received" },
	[PORT_XMIT_DISCARDS] = { "dropped_no_process", "dropped_no_room", "dropped_by_fault" },
	[PORT_RCV_ERRORS] = { "dropped_malformed", "dropped_bad_icrc" },
	[PORT_DUPLICATE_REQUEST] = { "duplicates" },
	[PORT_OUT_OF_SEQUENCE] = { "dropped_out_of_sequence" },
	[PORT_OUT_OF_BUFFER] = { "dropped_no_receive" },
	[PORT_LOCAL_ACK_TIMEOUT_ERR] = { "timeouts" },
};

/* Checks the file first: anybody can make one of that name. */
static bool prepare(int fd)
{
	struct stat status;

	if (fstat(fd, &status) < 0)
		return false;
	if (status.st_uid != geteuid())
		errno = EACCES;
	else
		errno = posix_fallocate(fd, 0, sizeof(struct totals));
	return errno == 0;
}

/* NULL with errno set. */
static struct totals *map_totals(const char *fabric, int flags)
{
	void *totals = MAP_FAILED;
	char name[64];

	snprintf(name, sizeof(name), "/adverb-counters-%u-%016" PRIx64, geteuid(),
		 names_domain(fabric));

	const int fd = shm_open(name, O_RDWR | flags, 0600);

	if (fd < 0)
		return NULL;
	if (prepare(fd))
		totals = mmap(NULL, sizeof(struct totals), PROT_READ | PROT_WRITE, MAP_SHARED, fd,
			      0);
	close(fd);
	return totals == MAP_FAILED ? NULL : totals;
}

static struct totals *map_own_totals(int flags)
{
	struct link_settings settings;

	return link_settings_read(&settings) ? NULL : map_totals(settings.fabric, flags);
}

static uint64_t sum_of(const char *const *names, const struct counter *counters, size_t count)
{
	uint64_t sum = 0;

	for (; *names; names++)
		for (size_t i = 0; i < count; i++)
			if (strcmp(counters[i].name, *names) == 0)
				sum += counters[i].value;
	return sum;
}

static bool add(struct context *context, void *unused)
{
	struct totals *totals = map_totals(link_fabric(context_link(context)), 0);
	struct counter counters[COUNTERS_MAX];

	(void)unused;
	if (!totals)
		return false;

	const size_t count = query_counters(context, counters);
	const uint64_t shm_bytes =
		sum_of((const char *const[]){ SHM_BYTES, NULL }, counters, count);

	for (enum port_counter counter = 0; counter < PORT_COUNTERS; counter++) {
		uint64_t value = sum_of(sources[counter], counters, count);

		/* Shared memory has no packets, so these are the fewest that would hold its bytes.
		 */
		if (counter == PORT_XMIT_PACKETS || counter == PORT_RCV_PACKETS)
			value += (shm_bytes + PORT_MTU - 1) / PORT_MTU;
		totals->of[context->device->index][counter] +=
			value - context->added_to_port[counter];
		context->added_to_port[counter] = value;
	}
	munmap(totals, sizeof(*totals));
	return true;
}

void port_counters_add_closing(struct context *context)
{
	const int saved = errno;

	if (context_enter(context)) {
		add(context, NULL);
		context_leave(context);
	}
	errno = saved;
}

void port_counters_add_open(void)
{
	contexts_visit(add, NULL);
}

/* The control thread takes the locks for us, and the wait for it is bounded. */
void port_counters_add_at_exit(void)
{
	struct totals *totals = map_own_totals(0);
	struct processes asked;

	if (!totals)
		return;
	munmap(totals, sizeof(*totals));
	if (control_ask("counters", getpid(), &asked) == 0)
		processes_free(&asked);
}

EXPORT int adv_device_inspect_counter(int index, enum port_counter counter, uint64_t *value)
{
	struct totals *totals = map_own_totals(O_CREAT);
	struct processes asked;

	if (!totals)
		return errno;

	const int ret = control_ask("counters", 0, &asked);

	if (ret == 0)
		processes_free(&asked);
	*value = totals->of[index][counter] / (counter <= PORT_RCV_DATA ? sizeof(uint32_t) : 1);
	munmap(totals, sizeof(*totals));
	return verbs_status(ret);
}
