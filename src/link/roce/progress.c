/*
 * Who looks at the socket. While packets flow, the program's polls do, and the engine does not:
 * waking it for each packet would cost more than the packet. A quiet socket is left to the engine,
 * so that polls for shared memory make no system call.
 *
 * A remote peer cannot wake the engine when a program stops polling, say to spin on memory that the
 * peer will write. Once packets have been left waiting like that, the engine keeps a vigil: for a
 * while it watches the socket too.
 */
#include "diagnose/witness.h"
#include "link/roce/state.h"
#include "util/fd.h"

#define SHORTEST_VIGIL (2 * MILLISECOND)
#define LONGEST_VIGIL (256 * MILLISECOND)
#define RELAPSE (10 * MILLISECOND)

enum { IDLE_POLLS_TO_SEND_ALL = 3, IDLE_POLLS_TO_QUIET = 4096 };

/* The kernel charges a socket's buffer at least this for each delivery, beside its bytes. */
enum { DELIVERY_OVERHEAD = 256 };

static bool engine_watches(const struct roce_link *link)
{
	return link->attention == ATTENTION_ASLEEP || link->vigilant || !link->summary->busy;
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
		intake_read(&link->intake, link->port.packets.fd, link->settings->udp_port);

	if (count == 0)
		return 0;
	roce_begin(link);
	roce_take(link, count, true);
	return count;
}

/* Takes all that the socket holds now. A flood cannot keep it going beyond one bufferful. */
static void catch_up(struct roce_link *link)
{
	for (uint32_t taken = 0, count; taken < link->port.buffer && (count = receive(link)) > 0;)
		for (uint32_t i = 0; i < count; i++)
			taken += link->intake.deliveries[i].size + DELIVERY_OVERHEAD;
}

static void expire(struct timer *timer)
{
	struct roce_link *link = container_of(timer, struct roce_link, timer);

	catch_up(link); /* it may be this process that was silent */
	roce_begin(link);
	timers_run(&link->core.timers, link->core.now);
	roce_end(link, false);
}

void roce_begin(struct roce_link *link)
{
	link->core.now = clock_now();
	link->idle_polls = 0;
	link->summary->busy = true;
	if (link->vigilant && link->core.now > link->vigil_ends)
		link->vigilant = false;
}

void roce_end(struct roce_link *link, bool send_all)
{
	struct roce_core *core = &link->core;

	if (send_all)
		core_send_all(core);
	else
		core_send_urgent(core);
	store_relaxed(&link->summary->keeps_some, core_keeps_some(core));
	if (timers_next(&core->timers) < (link->timer.running ? link->timer.due : NEVER)) {
		timer_start(link->host.timers, &link->timer, timers_next(&core->timers), expire);
		if (link->attention == ATTENTION_ASLEEP)
			eventfd_signal(link->host.wake_fd);
	}
	if (unlikely(!link->witnessed) && core->carried) {
		link->witnessed = true;
		witness_tell(link->settings->witness, SAW_TRAFFIC);
	}
	hand_over(link);
}

static void keep_vigil(struct roce_link *link)
{
	const int64_t now = link->core.now;

	if (link->vigilant)
		return;
	link->vigil_span = link->vigil_span && now < link->vigil_ends + RELAPSE
				   ? min_i64(4 * link->vigil_span, LONGEST_VIGIL)
				   : SHORTEST_VIGIL;
	link->vigil_ends = now + link->vigil_span;
	link->vigilant = true;
}

static bool look(struct roce_link *link, bool send_all)
{
	const bool moved = receive(link) > 0;

	if (moved && link->lapsed)
		keep_vigil(link);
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
	catch_up(link);
	roce_begin(link);
	roce_end(link, true);
}

NOINLINE void roce_set_attention(struct roce_link *link, enum attention attention)
{
	link->lapsed = attention == ATTENTION_ASLEEP && !engine_watches(link);
	link->attention = attention;
	hand_over(link);
}
