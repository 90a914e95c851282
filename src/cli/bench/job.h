/* This process's place in a job that mpirun or srun has started. A failure exits. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct job {
	uint32_t rank, size;
	bool is_on_one_host;
};

struct job job_join(void);
/* Returns once every rank has called it. */
void job_publish(const void *bytes, size_t length);
/* What that rank has published; it stays valid. */
const void *job_fetch(uint32_t rank, size_t *length);
void job_leave(void);
