/* Which host this is, as far as shared memory and loopback addresses are concerned. */
#pragma once

#include <stdint.h>

/* Equal in threads that share a kernel's boot and a network namespace. */
uint64_t host_identity(void);
