#include "msg/transport/tcp/input.h"

#include "util/error.h"

#include <sys/socket.h>

enum {
	READS_PER_TURN = 8,
	/* A shorter rest of a body is not worth a system call of its own. */
	PLACED_LEAST = 8 * KIB,
};

static void violate(struct tcp_pipe *pipe, const char *fault)
{
	tcp_leave_socket(pipe);
	pipe_violated(pipe->pipe.peer, fault);
}

static void take_resumption(struct tcp_pipe *pipe, const struct frame *frame)
{
	if (frame->packet.type != FRAME_ACK || !replay_rewind(&pipe->replay, frame->ack)) {
		violate(pipe, "it asks to resume at a frame that was never sent");
		return;
	}
	pipe->is_resuming = false;
	pipe->wants_room = true; /* so that the core flushes what is to be sent again */
	pipe_up(pipe->pipe.peer);
}

/* `bytes` is NULL if the body has been placed. */
static void take_frame(struct tcp_pipe *pipe, struct frame *frame, const uint8_t *bytes)
{
	const char *fault = replay_take(&pipe->replay, frame, bytes);

	if (unlikely(fault))
		violate(pipe, fault);
	else if (unlikely(pipe->is_resuming))
		take_resumption(pipe, frame);
	else if (frame->packet.type != FRAME_ACK)
		pipe_received(pipe->pipe.peer, &frame->packet, bytes ? bytes + FRAME_HEADER : NULL);
}

/* These return how many bytes they have used; 0 if they need more. */
COLD static uint32_t parse_record(struct tcp_pipe *pipe, const uint8_t *bytes, uint32_t size)
{
	const int whole = record_size(bytes, size);
	struct record record;

	if (whole > (int)size)
		return 0;
	if (whole < 0 || !record_decode(bytes, &record)) {
		violate(pipe, "a record is malformed");
		return 0;
	}
	tcp_leave_socket(pipe); /* only a goodbye is in place here, and nothing follows it */
	pipe_took_record(pipe->pipe.peer, &record);
	return (uint32_t)whole;
}

static uint32_t begin_placing(struct tcp_pipe *pipe, const struct frame *frame,
			      const uint8_t *bytes, uint32_t size)
{
	struct tcp_input *in = &pipe->in;
	const uint32_t here = size - FRAME_HEADER;

	if (frame->packet.type != PACKET_DATA || frame->checksum ||
	    frame->sequence != pipe->replay.received || frame->packet.length - here < PLACED_LEAST)
		return 0;

	uint8_t *place = pipe_place(pipe->pipe.peer, &frame->packet);

	if (!place)
		return 0;
	memcpy(place, bytes + FRAME_HEADER, here);
	in->frame = *frame;
	in->placed = here;
	in->is_placing = true;
	return size;
}

static uint32_t parse_next(struct tcp_pipe *pipe, const uint8_t *bytes, uint32_t size)
{
	if (unlikely(bytes[0] == RECORD_FIRST_BYTE))
		return parse_record(pipe, bytes, size);
	if (size < FRAME_HEADER && bytes[0] == FRAME_MAGIC)
		return 0;

	const char *fault = frame_check(bytes);

	if (unlikely(fault)) {
		violate(pipe, fault);
		return 0;
	}

	struct frame frame = frame_peek(bytes);

	if (size - FRAME_HEADER < frame.packet.length)
		return begin_placing(pipe, &frame, bytes, size);
	take_frame(pipe, &frame, bytes);
	return FRAME_HEADER + frame.packet.length;
}

/* Returns whether anything was used. */
static bool parse(struct tcp_pipe *pipe, const bool *enough)
{
	struct tcp_input *in = &pipe->in;
	const uint32_t start = in->start;

	for (uint32_t used = 1; used > 0 && in->start < in->end && !*enough && tcp_has_socket(pipe);
	     in->start += used)
		used = parse_next(pipe, in->chunk->start + in->start, in->end - in->start);
	return in->start != start;
}

/* A chunk holds two of the longest frames, so what is left here can always be made whole. */
static void make_room(struct tcp_input *in, uint32_t chunk_size)
{
	if (in->start < in->end && in->start < chunk_size / 2)
		return;
	memmove(in->chunk->start, in->chunk->start + in->start, in->end - in->start);
	in->end -= in->start;
	in->start = 0;
}

/* With the rest of the body it reads only the next header, whose body can then be placed too. */
static ssize_t receive_in_place(struct tcp_pipe *pipe, size_t *asked)
{
	struct tcp_input *in = &pipe->in;
	const uint32_t left = in->frame.packet.length - in->placed;
	uint8_t *place = pipe_place(pipe->pipe.peer, &in->frame.packet);
	/* With no place, the operation has ended and the bytes are dropped. */
	struct iovec iov[] = { { place ? place + in->placed : in->chunk->start + FRAME_HEADER,
				 left },
			       { in->chunk->start, FRAME_HEADER } };
	const ssize_t got =
		recvmsg(pipe->socket.fd, &(struct msghdr){ .msg_iov = iov, .msg_iovlen = 2 }, 0);

	*asked = (size_t)left + FRAME_HEADER;
	if (got >= (ssize_t)left) {
		in->end = (uint32_t)got - left;
		in->is_placing = false;
		take_frame(pipe, &in->frame, NULL);
	} else if (got > 0) {
		in->placed += (uint32_t)got;
	}
	return got;
}

static ssize_t receive(struct tcp_pipe *pipe, size_t *asked)
{
	struct tcp_input *in = &pipe->in;
	const uint32_t chunk_size = pipe->tcp->chunks.chunk_size;

	make_room(in, chunk_size);
	if (in->is_placing)
		return receive_in_place(pipe, asked);
	*asked = chunk_size - in->end;

	const ssize_t got = recv(pipe->socket.fd, in->chunk->start + in->end, *asked, 0);

	if (got > 0)
		in->end += (uint32_t)got;
	return got;
}

COLD static void lose_socket(struct tcp_pipe *pipe, int error)
{
	pipe->pipe.transport->loop->counters.frames_truncated +=
		pipe->in.is_placing || pipe->in.start < pipe->in.end;
	tcp_leave_socket(pipe);
	if (error == EFAULT)
		pipe_failed(pipe->pipe.peer,
			    fail(EFAULT, "the buffer of a receive is not writable"));
	else
		pipe_lost_socket(pipe->pipe.peer, error ? error : pipe->out.error);
}

static enum input_result read_and_parse(struct tcp_pipe *pipe, const bool *enough)
{
	bool moved = parse(pipe, enough);

	for (int reads = 0; reads < READS_PER_TURN && !*enough && tcp_has_socket(pipe); reads++) {
		size_t asked;
		const ssize_t got = receive(pipe, &asked);

		if (got < 0 && (errno == EAGAIN || errno == EINTR))
			return moved ? INPUT_ALL : INPUT_NONE;
		moved = true;
		if (unlikely(got <= 0)) {
			lose_socket(pipe, got < 0 ? errno : 0);
			break;
		}
		parse(pipe, enough);
		if ((size_t)got < asked && (!*enough || pipe->in.start == pipe->in.end))
			return INPUT_ALL;
	}
	return tcp_has_socket(pipe) ? INPUT_MORE : INPUT_ALL;
}

static void give_back_chunk(struct tcp_pipe *pipe)
{
	if (pipe->in.chunk)
		chunk_give_back(&pipe->tcp->chunks, pipe->in.chunk);
	pipe->in.chunk = NULL;
	pipe->in.start = pipe->in.end = 0;
}

enum input_result input_read(struct tcp_pipe *pipe, const bool *enough)
{
	struct tcp_input *in = &pipe->in;

	if (!tcp_has_socket(pipe))
		return INPUT_NONE;
	if (!in->chunk && !(in->chunk = chunk_take(&pipe->tcp->chunks))) {
		tcp_leave_socket(pipe);
		pipe_failed(pipe->pipe.peer, negative_errno());
		return INPUT_ALL;
	}

	const enum input_result result = read_and_parse(pipe, enough);

	if (in->start == in->end)
		give_back_chunk(pipe);
	return result;
}

void input_reset(struct tcp_pipe *pipe)
{
	give_back_chunk(pipe);
	pipe->in.is_placing = false;
}
