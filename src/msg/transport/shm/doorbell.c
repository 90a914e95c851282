#include "msg/transport/shm/doorbell.h"

#include "msg/base/cancellation.h"
#include "msg/transport/shm/polling.h"
#include "util/barrier.h"
#include "util/fd.h"
#include "util/fd_passing.h"

#include <errno.h>
#include <poll.h>

/* An honest peer rings once for each time that we ask, so more than this is not waiting. */
enum { RINGS_BEFORE_A_PASS_MAX = 1024 };

/* Returns false once the socket is empty. */
static bool read_one(struct shm_pipe *pipe)
{
	char byte;
	int fd;
	const int got = fds_receive(pipe->doorbell.fd, &byte, 1, &fd, 1, 0);

	if (fd >= 0) {
		fd_close(&pipe->passed);
		pipe->passed = fd;
	}
	/* The connection's own socket says why the peer has gone. */
	if (got < 0 && got != -EAGAIN && got != -EINTR)
		reactor_forget(&pipe->pipe.transport->loop->reactor, &pipe->doorbell);
	return got > 0;
}

void doorbell_rang(struct watch *watch)
{
	struct shm_pipe *pipe = container_of(watch, struct shm_pipe, doorbell);

	read_one(pipe);
	polling_resume(pipe);
}

static bool pass(struct pipe *base, int fd)
{
	const struct shm_pipe *pipe = shm_pipe_of(base);
	const int cancellation = cancellation_disable();
	const bool passed = pipe->shm->may_map && pipe->is_trusted &&
			    fds_send(pipe->doorbell.fd, "", 1, &fd, 1) == 0;

	cancellation_restore(cancellation);
	return passed;
}

static int take(struct pipe *base)
{
	struct shm_pipe *pipe = shm_pipe_of(base);
	const int cancellation = cancellation_disable();

	for (int i = 0; pipe->passed < 0 && i < RINGS_BEFORE_A_PASS_MAX && read_one(pipe); i++)
		continue;
	cancellation_restore(cancellation);

	int fd = pipe->passed;

	pipe->passed = -1;
	if (!pipe->shm->may_map)
		fd_close(&fd);
	return fd;
}

/* Sequentially consistent, with begin_copy(): one of the two ends sees the other's store. */
static void revoke_mappings(struct pipe *base)
{
	atomic_fetch_add(&shm_pipe_of(base)->out.control->revocations, 1);
}

static bool is_copying(struct pipe *base)
{
	const struct shm_pipe *pipe = shm_pipe_of(base);
	struct pollfd hung_up = { .fd = pipe->doorbell.fd };

	full_barrier();
	return load_acquire(&pipe->out.control->copying) && poll(&hung_up, 1, 0) == 0;
}

static void end_copy(struct pipe *base)
{
	store_release(&shm_pipe_of(base)->in.control->copying, 0);
}

static bool begin_copy(struct pipe *base, uint32_t revocations_counted)
{
	struct ring_control *control = shm_pipe_of(base)->in.control;

	atomic_store(&control->copying, 1);
	if (likely(atomic_load(&control->revocations) == revocations_counted))
		return true;
	end_copy(base);
	return false;
}

const struct mapping_ops shm_mapping_ops = {
	.pass = pass,
	.revoke = revoke_mappings,
	.is_copying = is_copying,
	.take = take,
	.begin_copy = begin_copy,
	.end_copy = end_copy,
};
