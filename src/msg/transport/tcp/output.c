#include "msg/transport/tcp/output.h"

#include "util/error.h"

#include <sys/socket.h>

enum { SEGMENTS_MAX = 32, WRITE_MAX = 512 * KIB };

struct segments {
	struct iovec iov[SEGMENTS_MAX];
	size_t count, bytes;
	size_t skip; /* bytes that the socket already has */
};

static void add(struct segments *segments, const uint8_t *bytes, size_t length)
{
	const size_t skipped = min_u64(segments->skip, length);
	struct iovec *next = &segments->iov[segments->count];

	segments->skip -= skipped;
	bytes += skipped;
	length -= skipped;
	segments->bytes += length;
	if (segments->count > 0 && (uint8_t *)next[-1].iov_base + next[-1].iov_len == bytes)
		next[-1].iov_len += length;
	else if (length > 0)
		segments->iov[segments->count++] = (struct iovec){ (void *)bytes, length };
}

/* Returns the place after the last frame listed. */
static struct replay_cursor list_unsent(const struct tcp_pipe *pipe, struct segments *segments)
{
	struct replay_cursor cursor = pipe->replay.sent;

	segments->count = segments->bytes = segments->skip = 0;
	add(segments, pipe->out.ack + FRAME_HEADER - pipe->out.ack_left, pipe->out.ack_left);
	segments->skip = pipe->out.partial;
	while (!pipe->is_resuming && cursor.sequence != pipe->replay.written.sequence &&
	       segments->count + 2 <= SEGMENTS_MAX && segments->bytes < WRITE_MAX) {
		const struct replay_frame frame = replay_step(&cursor);

		add(segments, frame.header, FRAME_HEADER);
		add(segments, frame.body == pipe->out.unfilled ? pipe->out.filling : frame.body,
		    frame.length);
	}
	return cursor;
}

static void note_partial_write(struct tcp_pipe *pipe, uint32_t written)
{
	struct tcp_output *out = &pipe->out;
	const uint32_t of_ack = min_u32(written, out->ack_left);

	out->ack_left -= of_ack;
	out->partial += written - of_ack;
	while (out->partial > 0) {
		struct replay_cursor next = pipe->replay.sent;
		const uint32_t size = FRAME_HEADER + replay_step(&next).length;

		if (size > out->partial)
			break;
		out->partial -= size;
		pipe->replay.sent = next;
	}
}

static void watch_for(struct tcp_pipe *pipe, uint32_t events)
{
	reactor_watch(&pipe->pipe.transport->loop->reactor, &pipe->socket, events,
		      pipe->socket.ready);
}

/* The reader reports a lost socket, once it has taken all that came before. */
COLD static void stop_writing(struct tcp_pipe *pipe, int error)
{
	pipe->out.is_blocked = true;
	if (error == EAGAIN) {
		watch_for(pipe, EPOLLIN | EPOLLOUT);
	} else if (error == EFAULT) {
		pipe_failed(pipe->pipe.peer, fail(EFAULT, "the buffer of a send is not mapped"));
	} else {
		pipe->out.error = error == EPIPE ? 0 : error;
		shutdown(pipe->socket.fd, SHUT_RD);
	}
}

void output_write(struct tcp_pipe *pipe)
{
	while (tcp_has_socket(pipe) && !pipe->out.is_blocked) {
		struct segments segments;
		const struct replay_cursor after = list_unsent(pipe, &segments);

		if (segments.count == 0)
			return;

		const struct msghdr message = { .msg_iov = segments.iov,
						.msg_iovlen = segments.count };
		const ssize_t written = segments.count == 1
						? send(pipe->socket.fd, segments.iov[0].iov_base,
						       segments.bytes, MSG_NOSIGNAL)
						: sendmsg(pipe->socket.fd, &message, MSG_NOSIGNAL);

		if (likely(written == (ssize_t)segments.bytes)) {
			pipe->replay.sent = after;
			pipe->out.ack_left = pipe->out.partial = 0;
		} else if (written >= 0) {
			note_partial_write(pipe, (uint32_t)written);
		} else if (errno != EINTR) {
			stop_writing(pipe, errno);
		}
	}
}

/* An acknowledgement that cannot be placed now stays owed. */
void output_acknowledge(struct tcp_pipe *pipe)
{
	if (pipe->out.ack_left == 0 && pipe->out.partial == 0) {
		replay_make_ack(&pipe->replay, pipe->out.ack);
		pipe->out.ack_left = FRAME_HEADER;
	}
	output_write(pipe);
}

void output_unblock(struct tcp_pipe *pipe)
{
	pipe->out.is_blocked = false;
	watch_for(pipe, EPOLLIN);
	output_write(pipe);
	if (pipe->out.is_blocked)
		return;
	if (pipe->replay.ack_is_urgent)
		output_acknowledge(pipe);
	tcp_note_room(pipe);
}
