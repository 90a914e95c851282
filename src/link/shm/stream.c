#include "link/shm/stream.h"

#include "link/shm/revoke.h"
#include "util/number.h"

/* Shorter than any round trip, so that writes in a ping-pong stay direct. */
#define LONGEST_GAP (MICROSECOND / 2)
#define LOOK_INTERVAL (200 * MICROSECOND)
#define SHORTEST_BAR MILLISECOND
#define LONGEST_BAR (256 * MILLISECOND)
#define RELAPSE (4 * MILLISECOND)

enum { STREAM_MIN = 8 };

bool stream_takes_ring(struct write_stream *stream, pid_t responder)
{
	const int64_t now = clock_now();

	stream->length = now - stream->last_end < LONGEST_GAP ? stream->length + 1 : 0;
	stream->last_end = now;
	if (stream->length < STREAM_MIN || now < stream->barred_until)
		return false;
	if (now - stream->seen_running < LOOK_INTERVAL)
		return true;
	if (revoke_sees_stopped(responder)) {
		stream_note_delay(stream, now);
		return false;
	}
	stream->seen_running = now;
	return true;
}

void stream_note_direct_copy(struct write_stream *stream)
{
	stream->last_end = clock_now();
}

void stream_note_delay(struct write_stream *stream, int64_t now)
{
	const bool is_relapse = now < stream->barred_until + RELAPSE;

	stream->bar = is_relapse ? min_i64(2 * stream->bar, LONGEST_BAR) : SHORTEST_BAR;
	stream->barred_until = now + stream->bar;
}
