/* The command line of `adverb bench`. */
#pragma once

#include "cli/bench/plan.h"

enum { ANY_CPU = -1 };

struct bench_options {
	struct plan plan;
	bool is_alltoall;
	uint64_t iterations; /* 0: as many as fill `duration` */
	int64_t duration;
	int connecting_cpu, listening_cpu;
	bool json;
	const char *listen, *connect;
};

/* A wrong one exits. */
struct bench_options bench_options_read(int argc, char **argv);
