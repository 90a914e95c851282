/* For calls into libraries that need more stack than a coroutine has: the resolver, libibverbs. */
#pragma once

/*
 * Runs it on a thread of its own, and waits. It returns 0, or a negative errno with the failure
 * described; both come back to the caller. No cancellation point.
 */
int full_stack_call(int (*function)(void *argument), void *argument);
