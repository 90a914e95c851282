/*
 * A channel's descriptor is a datagram socket connected to itself, with one byte in it while
 * events wait. Peeking at that byte gives the kernel's own handling of O_NONBLOCK, signals and
 * cancellation. It belongs to the program, so a forked child keeps it.
 */
#include "cm/channel.h"

#include "cm/id.h"
#include "cm/manager.h"
#include "diagnose/log.h"
#include "util/error.h"

#include <fcntl.h>
#include <semaphore.h>
#include <stdlib.h>
#include <unistd.h>

static int open_descriptor(int flags)
{
	struct name name = { .local.sun_family = AF_UNIX, .length = sizeof(name.local) };
	int fd = socket(AF_UNIX,
			SOCK_DGRAM | (flags & O_CLOEXEC ? SOCK_CLOEXEC : 0) |
				(flags & O_NONBLOCK ? SOCK_NONBLOCK : 0),
			0);

	/* Binding to a bare family has the kernel pick an abstract name. */
	if (fd >= 0 && bind(fd, &name.any, sizeof(sa_family_t)) == 0 &&
	    getsockname(fd, &name.any, &name.length) == 0 &&
	    connect(fd, &name.any, name.length) == 0)
		return fd;

	int ret = fail(errno, "cannot make an event channel's descriptor: %m");

	if (fd >= 0)
		close(fd);
	return ret;
}

static int open_channel(int flags)
{
	int fd = open_descriptor(flags);

	if (fd < 0)
		return fd;

	struct adv_cm_channel *channel = malloc(sizeof(*channel));

	if (channel) {
		*channel = (struct adv_cm_channel){ .fd = (uint32_t)fd };
		if (index_add(&manager->channels, &channel->fd))
			return fd;
	}
	free(channel);
	close(fd);
	return fail(ENOMEM, "no memory for an event channel");
}

EXPORT int adv_cm_open(int flags)
{
	int ret = adv_cm_admit(CALL_rdma_create_event_channel);

	adv_cm_lock();
	if (ret == 0)
		ret = manager_open();
	if (ret == 0)
		ret = open_channel(flags);
	manager_unlock_and_tidy();
	return adv_cm_outcome(CALL_rdma_create_event_channel, 0, ret);
}

static struct adv_cm_channel *channel_of(int fd)
{
	return manager ? index_find(&manager->channels, (uint32_t)fd, struct adv_cm_channel, fd)
		       : NULL;
}

EXPORT int adv_cm_find_channel(int fd, struct adv_cm_channel **channel)
{
	*channel = channel_of(fd);
	if (*channel)
		return 0;
	if (manager_inherited_channel(fd))
		return fail(EACCES, "channel %d belongs to the parent process", fd);
	return fail(EBADF, "descriptor %d is no open channel", fd);
}

EXPORT bool adv_cm_close(int fd)
{
	if (!manager_is_ours())
		return false;
	adv_cm_lock();

	struct adv_cm_channel *channel = channel_of(fd);

	if (channel) {
		/* Events first, or destroying a listener would free other ids of the list. */
		list_for_each(struct event, event, &channel->events, in_channel)
			event_discard(event);
		list_for_each(struct adv_cm_id, id, &channel->ids, in_channel)
			adv_cm_destroy(id);
		index_remove(&manager->channels, &channel->fd);
		free(channel);
	}
	manager_unlock_and_tidy();
	return true;
}

static void take_byte(const struct adv_cm_channel *channel)
{
	char byte;

	recv((int)channel->fd, &byte, 1, MSG_DONTWAIT);
}

/* Every event sends a byte, for programs that watch for edges. */
static void enqueue(struct adv_cm_channel *channel, struct event *event)
{
	send((int)channel->fd, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
	if (!list_empty(&channel->events))
		take_byte(channel);
	list_append(&channel->events, &event->in_channel);
}

static void dequeue(struct event *event)
{
	struct adv_cm_channel *channel = event->id->channel;

	list_remove(&channel->events, &event->in_channel);
	if (list_empty(&channel->events))
		take_byte(channel);
}

struct event *event_add(struct adv_cm_id *id, enum adv_cm_event_type type, int status)
{
	struct event *event = malloc(sizeof(*event));

	if (!event)
		return fail_null(ENOMEM, "no memory for an event");
	*event = (struct event){ .id = id,
				 .content = { .type = type,
					      .status = status,
					      .cookie = id->cookie,
					      .handle = id->handle,
					      .datagram = id_is_datagram(id) } };
	list_append(&id->events, &event->in_id);
	enqueue(id->channel, event);
	return event;
}

void event_discard(struct event *event)
{
	dequeue(event);
	list_remove(&event->id->events, &event->in_id);
	free(event);
}

void event_move(struct event *event, struct adv_cm_channel *channel)
{
	dequeue(event);
	enqueue(channel, event);
}

int channel_take_event(int fd, struct adv_cm_event *content)
{
	struct adv_cm_channel *channel;
	int ret = adv_cm_find_channel(fd, &channel);

	if (!channel)
		return ret;

	struct event *event = list_first(&channel->events, struct event, in_channel);

	if (!event) {
		take_byte(channel); /* if something else has written one */
		return -EAGAIN;
	}
	*content = event->content;
	event->id->events_taken++;
	if (event->group_tally)
		++*event->group_tally;
	if (event->request) {
		event->request->unreported = false;
		event->id->backlog_left++;
	}
	event_discard(event);
	return 0;
}

/*
 * The kernel leaves a thread asleep on a channel that another closes. rping's event thread counts
 * on that: it ends the process if its wait fails.
 */
static int sleep_on_closed_channel(void)
{
	sem_t never;

	sem_init(&never, 0, 0);
	sem_wait(&never);
	return negative_errno();
}

EXPORT int adv_cm_next_event(int fd, struct adv_cm_event *event)
{
	int flags = fcntl(fd, F_GETFL), ret = flags < 0 ? negative_errno() : 0;

	while (ret == 0) {
		char byte;

		adv_cm_lock();
		ret = channel_take_event(fd, event);
		adv_cm_unlock();
		if (ret != -EAGAIN)
			break;
		ret = recv(fd, &byte, 1, MSG_PEEK) < 0 ? negative_errno() : 0;
	}
	if (ret == -EBADF && flags >= 0 && !(flags & O_NONBLOCK))
		return sleep_on_closed_channel();
	if (ret == 0)
		log_trace("id %u has an event of type %d, with status %d", event->handle,
			  event->type, event->status);
	return ret;
}
