#include "fabric/completion/eq.h"

#include "util/clock.h"
#include "util/list.h"

#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

struct eq {
	struct fid_eq fid;
	struct fabric *fabric;
	pthread_mutex_t mutex;
	struct list events;
	int event_fd; /* readable while there are events */
};

struct event {
	struct list_node node;
	uint32_t type;
	size_t length;
	char bytes[];
};

static ssize_t eq_write(struct fid_eq *fid, uint32_t type, const void *bytes, size_t length,
			UNUSED uint64_t flags)
{
	struct eq *eq = container_of(fid, struct eq, fid);
	struct event *event = malloc(sizeof(*event) + length);

	if (!event)
		return -FI_ENOMEM;
	*event = (struct event){ .type = type, .length = length };
	memcpy(event->bytes, bytes, length);
	pthread_mutex_lock(&eq->mutex);
	list_append(&eq->events, &event->node);
	eventfd_write(eq->event_fd, 1);
	pthread_mutex_unlock(&eq->mutex);
	return (ssize_t)length;
}

static ssize_t take(struct eq *eq, uint32_t *type, void *bytes, size_t room, uint64_t flags)
{
	struct event *event = list_first(&eq->events, struct event, node);
	eventfd_t ignored;

	if (!event)
		return -FI_EAGAIN;

	const size_t length = event->length;

	if (room < length)
		return -FI_ETOOSMALL;
	*type = event->type;
	memcpy(bytes, event->bytes, length);
	if (!(flags & FI_PEEK)) {
		list_remove(&eq->events, &event->node);
		free(event);
	}
	if (list_empty(&eq->events))
		eventfd_read(eq->event_fd, &ignored);
	return (ssize_t)length;
}

static ssize_t eq_read(struct fid_eq *fid, uint32_t *type, void *bytes, size_t room, uint64_t flags)
{
	struct eq *eq = container_of(fid, struct eq, fid);

	pthread_mutex_lock(&eq->mutex);

	const ssize_t result = take(eq, type, bytes, room, flags);

	pthread_mutex_unlock(&eq->mutex);
	return result;
}

static ssize_t eq_read_error(UNUSED struct fid_eq *fid, UNUSED struct fi_eq_err_entry *entry,
			     UNUSED uint64_t flags)
{
	return -FI_EAGAIN;
}

static bool await_event(struct fid *fid, int64_t deadline)
{
	const struct eq *eq = container_of(fid, struct eq, fid.fid);
	const struct timespec span = clock_timespec(deadline - clock_now());

	return ppoll(&(struct pollfd){ .fd = eq->event_fd, .events = POLLIN }, 1,
		     deadline == NEVER ? NULL : &span, NULL) > 0;
}

static ssize_t eq_wait(struct fid_eq *fid, uint32_t *type, void *bytes, size_t room, int timeout,
		       uint64_t flags)
{
	const int64_t deadline = clock_after(timeout * MILLISECOND);
	ssize_t result;

	do
		result = eq_read(fid, type, bytes, room, flags);
	while (result == -FI_EAGAIN && await_event(&fid->fid, deadline));
	return result;
}

int eq_try_wait(struct fid *fid)
{
	return await_event(fid, 0) ? -FI_EAGAIN : 0;
}

static const char *eq_strerror(UNUSED struct fid_eq *fid, int prov_errno, const void *err_data,
			       char *buf, size_t len)
{
	return error_text(prov_errno, err_data, buf, len);
}

static int eq_control(struct fid *fid, int command, void *argument)
{
	if (command == FI_GETWAIT)
		*(int *)argument = container_of(fid, struct eq, fid.fid)->event_fd;
	else if (command == FI_GETWAITOBJ)
		*(enum fi_wait_obj *)argument = FI_WAIT_FD;
	else
		return -FI_ENOSYS;
	return 0;
}

static int eq_close(struct fid *fid)
{
	struct eq *eq = container_of(fid, struct eq, fid.fid);

	list_for_each(struct event, event, &eq->events, node)
		free(event);
	close(eq->event_fd);
	pthread_mutex_destroy(&eq->mutex);
	eq->fabric->children--;
	free(eq);
	return 0;
}

static struct fi_ops fid_ops = FID_OPS(eq_close, UNSUPPORTED, eq_control);
static struct fi_ops_eq eq_ops = {
	.size = sizeof(eq_ops),
	.read = eq_read,
	.readerr = eq_read_error,
	.write = eq_write,
	.sread = eq_wait,
	.strerror = eq_strerror,
};

int eq_open(struct fid_fabric *fabric, struct fi_eq_attr *attr, struct fid_eq **out, void *context)
{
	if (attr && attr->wait_obj != FI_WAIT_NONE && attr->wait_obj != FI_WAIT_UNSPEC &&
	    attr->wait_obj != FI_WAIT_FD && attr->wait_obj != FI_WAIT_YIELD)
		return logged(fail(FI_ENOSYS, "the only wait object is a descriptor"));

	struct eq *eq = calloc(1, sizeof(*eq));

	if (!eq)
		return -FI_ENOMEM;
	eq->event_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (eq->event_fd < 0) {
		int ret = fail(errno, "cannot make a wait object: %m");

		free(eq);
		return logged(ret);
	}
	eq->fid = (struct fid_eq){ { FI_CLASS_EQ, context, &fid_ops }, &eq_ops };
	eq->fabric = container_of(fabric, struct fabric, fid);
	eq->fabric->children++;
	pthread_mutex_init(&eq->mutex, NULL);
	*out = &eq->fid;
	return 0;
}
