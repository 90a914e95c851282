/*
 * Decides who reads the socket. While packets flow, the program's polls read it and the engine does
 * not: waking the engine for each packet would cost more than the packet. A quiet socket is left to
 * the engine, so that polls for shared memory make no system call.
 *
 * A remote peer cannot wake the engine when a program stops polling, say to spin on memory that the
 * peer will write. Once packets have been left waiting like that, the engine watches the socket
 * too, for a while.
 */
#include "diagnose/witness.h"
#include "link/roce/state.h"
#include "util/fd.h"

#define SHORTEST_WATCH (2 * MILLISECOND)
#define LONGEST_WATCH (256 * MILLISECOND)
#define RELAPSE (10 * MILLISECOND)

enum { IDLE_POLLS_TO_SEND_ALL = 3, IDLE_POLLS_TO_QUIET = 4096, READS_PER_EXPIRY = 2 };

/* The kernel charges a socket's buffer at least this for each delivery, beside its bytes. */
enum { DELIVERY_OVERHEAD = 256 };

static bool engine_watches(const struct roce_link *link)
{
	return link->poll_state == POLL_STATE_ASLEEP || link->is_watching || !link->summary->busy;
}

static void read_in_engine(struct watch *watch)
{
	struct roce_link *link = container_of(watch, struct roce_link, port.packets);

	roce_sweep(link);
}

static void hand_over(struct roce_link *link)
{
	struct watch *watch = &link->port.packets;

	if (!engine_watches(link))
		reactor_forget(link->host.reactor, watch);
	else if (!watch->ready && reactor_watch(link->host.reactor, watch, EPOLLIN, read_in_engine))
		link->summary->busy = true; /* polls, at least, go on looking */
}

/* Returns how many deliveries it took. */
static uint32_t receive(struct roce_link *link)
{
	const uint32_t count =
		udp_rx_read(&link->udp_rx, link->port.packets.fd, link->settings->udp_port);

	if (count == 0) {
		link->backlog = 0;
		return 0;
	}
	for (uint32_t i = 0; i < count; i++)
		link->backlog -=
			min_u32(link->backlog, link->udp_rx.deliveries[i].size + DELIVERY_OVERHEAD);
	roce_begin(link);
	roce_take(link, count, true);
	return count;
}

/*
 * An answer may be waiting in the socket, so timeouts wait until all that it holds has been read.
 * That takes as many calls as it needs: under a flood, one long call would hold the lock against
 * the program, which alone can post the receives that end the flood.
 */
static void expire(struct timer *timer)
{
	struct roce_link *link = container_of(timer, struct roce_link, timer);

	if (!link->timers_wait)
		link->backlog = link->port.buffer;
	for (int i = 0; i < READS_PER_EXPIRY && link->backlog > 0; i++)
		receive(link);
	link->timers_wait = link->backlog > 0;
	roce_begin(link);
	if (!link->timers_wait)
		timers_run(&link->core.timers, link->core.now);
	roce_end(link, false);
}

void roce_begin(struct roce_link *link)
{
	link->core.now = clock_now();
	link->idle_polls = 0;
	link->summary->busy = true;
	if (link->is_watching && link->core.now > link->watch_ends)
		link->is_watching = false;
}

void roce_end(struct roce_link *link, bool send_all)
{
	struct roce_core *core = &link->core;

	if (send_all)
		core_send_all(core);
	else
		core_send_urgent(core);
	store_relaxed(&link->summary->keeps_some, core_keeps_some(core));

	/* Never in the past, or the timers_run() that has called expire() would call it again. */
	const int64_t due = max_i64(timers_next(&core->timers), core->now + 1);

	if (due < (link->timer.running ? link->timer.due : NEVER)) {
		timer_start(link->host.timers, &link->timer, due, expire);
		if (link->poll_state == POLL_STATE_ASLEEP)
			eventfd_signal(link->host.wake_fd);
	}
	if (unlikely(!link->witnessed) && core->carried) {
		link->witnessed = true;
		witness_tell(link->settings->witness, SAW_TRAFFIC);
	}
	hand_over(link);
}

static void start_watching(struct roce_link *link)
{
	const int64_t now = link->core.now;

	if (link->is_watching)
		return;
	link->watch_span = link->watch_span && now < link->watch_ends + RELAPSE
				   ? min_i64(4 * link->watch_span, LONGEST_WATCH)
				   : SHORTEST_WATCH;
	link->watch_ends = now + link->watch_span;
	link->is_watching = true;
}

static bool look(struct roce_link *link, bool send_all)
{
	const bool moved = receive(link) > 0;

	if (moved && link->lapsed)
		start_watching(link);
	link->lapsed = false;
	if (moved) {
		roce_end(link, send_all || engine_watches(link));
	} else if ((send_all || ++link->idle_polls >= IDLE_POLLS_TO_SEND_ALL) &&
		   core_keeps_some(&link->core)) {
		roce_begin(link);
		roce_end(link, true);
	} else if (link->idle_polls >= IDLE_POLLS_TO_QUIET) {
		link->summary->busy = false;
		hand_over(link);
	}
	return moved;
}

NOINLINE bool roce_progress(struct roce_link *link)
{
	return look(link, false);
}

NOINLINE bool roce_sweep(struct roce_link *link)
{
	return look(link, true);
}

NOINLINE void roce_collect(struct roce_link *link)
{
	for (link->backlog = link->port.buffer; link->backlog > 0;)
		receive(link);
	roce_begin(link);
	roce_end(link, true);
}

NOINLINE void roce_set_poll_state(struct roce_link *link, enum poll_state poll_state)
{
	link->lapsed = poll_state == POLL_STATE_ASLEEP && !engine_watches(link);
	link->poll_state = poll_state;
	hand_over(link);
}
