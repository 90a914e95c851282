/*
 * The control thread is the process's one thread that belongs to no context. It answers `adverb
 * status` and `adverb fault`, makes injected events happen on time, and otherwise sleeps. It runs
 * while anything holds it.
 */
#pragma once

int control_thread_hold(void);
/* Keeps errno. The last one waits for the thread, so no lock may be held. */
void control_thread_release(void);
/* A hold for good, taken once however often this is called. */
int control_thread_pin(void);
/* An event may be due sooner. */
void control_thread_wake(void);
