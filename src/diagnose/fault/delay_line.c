#include "diagnose/fault/delay_line.h"

#include "util/clock.h"
#include "util/fd.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>
#include <sys/timerfd.h>

#define LAGGARD_PATIENCE (10 * MILLISECOND)

enum { HELD_MAX = 16384 };

struct held_packet {
	struct list_node node;
	int64_t due;
	alignas(max_align_t) uint8_t bytes[];
};

static _Atomic unsigned held_in_process;

bool delay_lines_hold_some(void)
{
	return held_in_process > 0;
}

static void insert(struct delay_line *line, struct held_packet *packet)
{
	struct list_node *before = line->held.last;

	while (before && container_of(before, struct held_packet, node)->due > packet->due)
		before = before->prev;
	list_insert_after(&line->held, before, &packet->node);
}

static void release(struct delay_line *line, int64_t until, bool deliver)
{
	list_for_each(struct held_packet, packet, &line->held, node) {
		if (packet->due > until) {
			const struct itimerspec when = { .it_value = clock_timespec(packet->due) };

			timerfd_settime(line->alarm.fd, TFD_TIMER_ABSTIME, &when, NULL);
			return;
		}
		list_remove(&line->held, &packet->node);
		if (line->laggard == packet)
			line->laggard = NULL;
		if (deliver)
			line->deliver(line, packet->bytes);
		free(packet);
		line->count--;
		held_in_process--;
	}
}

static void alarm_rang(struct watch *watch)
{
	eventfd_clear(watch->fd);
	release(container_of(watch, struct delay_line, alarm), clock_now(), true);
}

static bool open_alarm(struct delay_line *line)
{
	if (line->alarm.ready)
		return true;
	line->alarm.fd = timerfd_open();
	if (line->alarm.fd >= 0 && reactor_watch(line->reactor, &line->alarm, EPOLLIN, alarm_rang))
		fd_close(&line->alarm.fd);
	return line->alarm.ready != NULL;
}

static struct held_packet *hold(struct delay_line *line, const void *bytes, size_t size,
				int64_t due)
{
	struct held_packet *packet =
		line->count < HELD_MAX && open_alarm(line) ? malloc(sizeof(*packet) + size) : NULL;

	if (!packet)
		return NULL;
	packet->due = due;
	memcpy(packet->bytes, bytes, size);
	insert(line, packet);
	line->count++;
	held_in_process++;
	return packet;
}

void delay_line_pass(struct delay_line *line, const struct fate *fate, const void *packet,
		     size_t size)
{
	const int64_t now = clock_now(), due = now + fate->delay;
	struct held_packet *overtaken = line->laggard;

	line->laggard = NULL;
	if (fate->suffers[MISHAP_DUPLICATE])
		hold(line, packet, size, due);
	if (fate->suffers[MISHAP_REORDER] && !overtaken)
		line->laggard = hold(line, packet, size, due + LAGGARD_PATIENCE);
	else
		hold(line, packet, size, due);
	if (overtaken) {
		list_remove(&line->held, &overtaken->node);
		overtaken->due = due;
		insert(line, overtaken);
	}
	release(line, now, true);
}

void delay_line_close(struct delay_line *line, bool deliver)
{
	release(line, NEVER, deliver);
	if (line->alarm.ready)
		reactor_discard(line->reactor, &line->alarm);
}
