/* Every rank of a job sends to every other. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct alltoall {
	uint64_t size, iterations;
	const char *listen; /* NULL for the usual address */
	bool json;
};

/* Rank 0 prints the result. A failure exits. */
void alltoall_run(const struct alltoall *plan);
