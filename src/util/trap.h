/*
 * Lets the device touch registered memory that may have been unmapped, write-protected or cut off
 * the end of its file. SIGSEGV or SIGBUS inside these calls makes them return false. Any other such
 * signal goes on to the program's handler, or to the default action.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Puts the trap's handler in front of the program's. Call it again now and then, since the program
 * may install another at any time. It takes two system calls. */
void trap_install(void);

/* `touch` may be left wherever it touches such memory, and so must hold nothing there. Calls nest.
 */
bool trap_call(void (*touch)(void *argument), void *argument);
bool trap_copy(void *to, const void *from, size_t length);
/* See copy_in_order(). */
bool trap_copy_in_order(void *to, const void *from, size_t length);
