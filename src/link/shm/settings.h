/* The environment variables that the shm link obeys. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { FABRIC_NAME_MAX = 64 };

struct shm_settings {
	char fabric[FABRIC_NAME_MAX + 1];
	bool use_mapped, use_process_vm;
	bool allow_ptrace;
	uint64_t witness; /* names the socket of `adverb run --require-traffic`, or is 0 */
};

int shm_settings_read(struct shm_settings *settings);
