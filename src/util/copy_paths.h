/* Reads ADVERB_COPY, for the software device, the shm transport and `adverb doctor`. */
#pragma once

#include <stdbool.h>

/* The ways of moving bytes on one host that are allowed. The ring always is. */
struct copy_paths {
	bool mapped, process_vm;
};

int copy_paths_read(struct copy_paths *allowed);
