/* The trials that `adverb doctor` runs. Each gives a finding and, if it is bad, a cure. */
#pragma once

#include "util/compiler.h"

enum grade { GRADE_OK, GRADE_WARNING, GRADE_ERROR };

struct diagnosis {
	enum grade grade;
	char finding[2048];
	const char *cure; /* for every grade but the first */
};

/* In `format`, %m stands for the text of errno. */
PRINTF_LIKE(3, 4)
void conclude(struct diagnosis *diagnosis, enum grade grade, const char *format, ...);

/* host.c */
void try_device(struct diagnosis *diagnosis);
void try_mapped(struct diagnosis *diagnosis);
void try_process_vm(struct diagnosis *diagnosis);
void try_barriers(struct diagnosis *diagnosis);
void try_descriptors(struct diagnosis *diagnosis);
void try_adapters(struct diagnosis *diagnosis);

/* messaging.c */
void try_messaging(struct diagnosis *diagnosis);

/* network.c */
void try_udp_port(struct diagnosis *diagnosis);
void try_socket_buffers(struct diagnosis *diagnosis);
void try_mtu(struct diagnosis *diagnosis);
void try_gso(struct diagnosis *diagnosis);
