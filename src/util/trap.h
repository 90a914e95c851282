/*
 * Touching memory that may have been unmapped, write-protected or cut off the end of its file.
 * SIGSEGV or SIGBUS inside these calls makes them return false. Any other such signal goes on to
 * the handler that the program has, or to the default action.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Puts the trap's handler in front of the program's. Call it again now and then, since the program
 * may install another at any time. It takes two system calls. */
void trap_install(void);

/* `touch` must take no lock and allocate nothing, since it may be left halfway. */
bool trap_call(void (*touch)(void *argument), void *argument);
bool trap_copy(void *to, const void *from, size_t length);
/* The last byte is stored last: programs watch it to learn that an RDMA write has landed. */
bool trap_copy_in_order(void *to, const void *from, size_t length);
