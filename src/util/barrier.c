#include "util/barrier.h"

#include "util/clock.h"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool membarrier(int command)
{
	return syscall(SYS_membarrier, command, 0, 0) == 0;
}

bool heavy_barrier_enable(void)
{
	return membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) &&
	       membarrier(MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED);
}

static void heavy_barrier(int command)
{
	if (membarrier(command))
		return;
	/*
	 * A seccomp filter has forbidden membarrier since. No store stays in a CPU's buffer this
	 * long.
	 */
	full_barrier();
	for (int64_t until = clock_now() + MILLISECOND; clock_now() < until;)
		continue;
}

void heavy_barrier_process(void)
{
	heavy_barrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED);
}

void heavy_barrier_host(void)
{
	heavy_barrier(MEMBARRIER_CMD_GLOBAL_EXPEDITED);
}
