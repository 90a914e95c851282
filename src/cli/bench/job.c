/* PMIx is loaded only now: it brings a dozen libraries that no other subcommand should need. */
#include "cli/bench/job.h"

#include "cli/command.h"

#include <dlfcn.h>
#include <stdlib.h>

#ifdef HAVE_PMIX
#include <pmix.h>

#define KEY "adverb.address"
#define PMIX(function) ((__typeof__(&(function)))find(#function))

static pmix_proc_t self;

static void *find(const char *name)
{
	static void *library;

	if (!library)
		library = dlopen("libpmix.so.2", RTLD_NOW | RTLD_GLOBAL);

	void *function = library ? dlsym(library, name) : NULL;

	if (!function)
		die(EXIT_FAILURE, "alltoall needs PMIx: %s", dlerror());
	return function;
}

static void check(pmix_status_t status, const char *step)
{
	if (status != PMIX_SUCCESS)
		die(EXIT_FAILURE, "PMIx cannot %s: %s", step, PMIX(PMIx_Error_string)(status));
}

static const pmix_value_t *get(pmix_rank_t rank, const char *key, pmix_data_type_t type)
{
	pmix_proc_t owner = self;
	pmix_value_t *value = NULL;

	owner.rank = rank;
	check(PMIX(PMIx_Get)(&owner, key, NULL, 0, &value), "find a value of the job");
	if (value->type != type)
		die(EXIT_FAILURE, "PMIx has a value of another type for %s", key);
	return value;
}

struct job job_join(void)
{
	if (!getenv("PMIX_NAMESPACE"))
		die(EXIT_FAILURE, "alltoall needs a launcher with PMIx, as in: mpirun -n 4 adverb "
				  "bench alltoall");
	check(PMIX(PMIx_Init)(&self, NULL, 0), "reach the launcher");

	const uint32_t size = get(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE, PMIX_UINT32)->data.uint32;
	const uint32_t here = get(PMIX_RANK_WILDCARD, PMIX_LOCAL_SIZE, PMIX_UINT32)->data.uint32;

	return (struct job){ self.rank, size, here == size };
}

void job_publish(const void *bytes, size_t length)
{
	pmix_value_t value = { PMIX_BYTE_OBJECT, .data.bo = { (char *)bytes, length } };
	const pmix_info_t collect = { PMIX_COLLECT_DATA,
				      .value = { PMIX_BOOL, .data.flag = true } };

	check(PMIX(PMIx_Put)(PMIX_GLOBAL, KEY, &value), "take the address");
	check(PMIX(PMIx_Commit)(), "publish the address");
	check(PMIX(PMIx_Fence)(NULL, 0, &collect, 1), "wait for the other ranks");
}

const void *job_fetch(uint32_t rank, size_t *length)
{
	const pmix_value_t *value = get(rank, KEY, PMIX_BYTE_OBJECT);

	*length = value->data.bo.size;
	return value->data.bo.bytes;
}

void job_leave(void)
{
	check(PMIX(PMIx_Finalize)(NULL, 0), "leave the job");
}

#else

static noreturn void refuse(void)
{
	die(EXIT_FAILURE, "alltoall needs PMIx, and this adverb was built without libpmix-dev");
}

struct job job_join(void)
{
	refuse();
}

void job_publish(const void *bytes, size_t length)
{
	(void)bytes, (void)length;
	refuse();
}

const void *job_fetch(uint32_t rank, size_t *length)
{
	(void)rank, (void)length;
	refuse();
}

void job_leave(void)
{
	refuse();
}

#endif
