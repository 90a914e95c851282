/*
 * Checks what the process's pages allow, for registration and ibv_advise_mr(). An adapter finds
 * that out by pinning them.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Returns 0 if all the bytes can be read, or written too; else -EFAULT, with a sentence. */
int pages_check(void *address, size_t length, bool to_write);
/* Makes the pages resident. False if one does not allow that access. */
bool pages_fault_in(void *address, size_t length, bool to_write);
