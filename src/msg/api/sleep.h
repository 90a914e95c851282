/* Going to sleep with no lost wake-up: in a blocking call, or on the program's own event loop. */
#pragma once

#include "util/list.h"
#include "util/reactor.h"

#include <stdatomic.h>

struct adv_ep;
struct call;

/* A thread asleep on the reactor. Another thread may leave it work, or take its event. */
struct sleeper {
	struct list_mark listed; /* until it has been told */
	int bell;		 /* an eventfd, or -1 if nobody can leave it work */
	int64_t until;
	bool wants_events;
};

struct sleep {
	bool is_armed;	 /* the program may be asleep on adv_fd() */
	uint32_t dozers; /* calls that are asleep */
	struct list sleepers;
	uint32_t raised_when_told;
	_Atomic uint32_t wakes; /* calls of adv_wake() that have ended no sleep yet */
	/* Of sched_yield(): the last one let another thread run; none pays before then. */
	bool is_crowded;
	int64_t yield_from;
	int64_t yield_ban; /* how long the latest pause in yielding was */

	int fd;	  /* adv_fd(): an epoll set of the bell and, once it has been armed, the reactor */
	int bell; /* only adv_arm() clears it, so no other thread can take that wake-up */
	bool bell_has_rung, fd_has_reactor;
	struct watch wake, alarm;
	int64_t alarm_due;
	struct list spare_sleepers; /* of a locked endpoint, each with its bell */
};

/* What a blocking call waits for. */
struct wait {
	bool (*is_over)(struct adv_ep *ep, struct wait *wait);
	void (*abandon)(struct adv_ep *ep,
			struct wait *wait); /* optional: its thread is cancelled */
	int64_t timeout;		    /* negative for none */
};

/* Close it even after a failure. */
int sleep_open(struct adv_ep *ep);
void sleep_close(struct adv_ep *ep);

/* Takes turns, then sleeps. Returns 0 once the wait is over, -ETIMEDOUT or -EINTR. */
int sleep_until_over(struct call *call, struct wait *wait);
/* Takes one call of adv_wake(), or on an unlocked endpoint all of them. */
bool sleep_take_wake(struct adv_ep *ep);
/* The program polls, so it is not asleep on adv_fd(). */
void sleep_disarm(struct adv_ep *ep);

/* The endpoint has been armed, and the caller is about to let go of the lock. */
void sleep_add(struct adv_ep *ep, struct sleeper *sleeper);
void sleep_remove(struct adv_ep *ep, struct sleeper *sleeper);
/* Without the lock: waits for its bell, its time or, if that is not -1, `fd`. */
int sleeper_block(const struct sleeper *sleeper, int fd);
/* Wakes whoever sleeps on the endpoint, if this call has given them something to do. */
void sleep_tell_sleepers(struct adv_ep *ep);
