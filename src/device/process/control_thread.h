/*
 * The control thread answers `adverb status` and `adverb fault`, makes injected events happen on
 * time, and otherwise sleeps. It runs while any context, client or status source holds it.
 */
#pragma once

int control_thread_hold(void);
/* Keeps errno. The last release waits for the thread to end, so hold no lock. */
void control_thread_release(void);
/* Holds the thread for the rest of the process's life. Further calls add nothing. */
int control_thread_pin(void);
/* Call when an injected event may have become due sooner. */
void control_thread_wake(void);
