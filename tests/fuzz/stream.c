/*
 * The TCP transport, on a socket whose other end writes frames, records and junk in any pieces.
 * This file stands in for the core, and compares what it is given with a plain walk of the stream.
 */
#include "msg/transport/tcp/pipe.h"
#include "msg/transport/tcp/tcp.h"
#include "script.h"

#include <sys/socket.h>
#include <unistd.h>

enum { STREAM_MAX = 512 * KIB, FRAME_MAX = FRAME_HEADER + PACKET_BODY_MAX, STEPS_MAX = 64 };

static struct loop loop;
static struct transport *transport;
static struct pipe *pipe_in_test;
static uint8_t stream[STREAM_MAX], place[PACKET_BODY_MAX], bodies[PACKET_BODY_MAX + UINT8_MAX];

static struct run {
	int ends[2];		      /* the pipe's, and the peer's */
	size_t made, written, walked; /* bytes of the stream */
	uint32_t frames_made, frames_received, frames_sent;
	bool gives_place, has_refused_place, is_hasty, has_ended;
} run;

/* ---- The core's side ---- */

/* The next whole frame that is no ACK, or NULL. */
static const uint8_t *walk(void)
{
	while (run.written - run.walked >= FRAME_HEADER) {
		const uint8_t *bytes = stream + run.walked;
		const struct packet packet = frame_peek(bytes).packet;

		if (bytes[0] == RECORD_FIRST_BYTE)
			break;
		check(!frame_check(bytes));
		if (packet.length > run.written - run.walked - FRAME_HEADER)
			break;
		run.walked += FRAME_HEADER + packet.length;
		if (packet.type != FRAME_ACK)
			return bytes;
	}
	return NULL;
}

void pipe_received(struct peer *peer, const struct packet *packet, const uint8_t *body)
{
	const uint8_t *bytes = walk();

	(void)peer;
	check(bytes && !run.has_ended);

	const struct frame frame = frame_peek(bytes);

	check(frame.sequence == run.frames_received++);
	check(!frame.checksum || frame_is_intact(bytes));
	check(packet->tag == frame.packet.tag && packet->length == frame.packet.length &&
	      packet->type == frame.packet.type);
	check(body || packet->type == PACKET_DATA);
	if (body || !run.has_refused_place)
		check(memcmp(body ? body : place + sizeof(place) - packet->length,
			     bytes + FRAME_HEADER, packet->length) == 0);
	run.has_refused_place = false;
	loop.enough = run.is_hasty;
}

/* At the array's end, so that an overrun shows. */
uint8_t *pipe_place(struct peer *peer, const struct packet *packet)
{
	(void)peer;
	check(packet->type == PACKET_DATA && packet->length <= sizeof(place));
	run.has_refused_place |= !run.gives_place;
	return run.gives_place ? place + sizeof(place) - packet->length : NULL;
}

void pipe_violated(struct peer *peer, const char *fault)
{
	(void)peer;
	check(*fault && !run.has_ended);
	run.has_ended = true;
}

void pipe_took_record(struct peer *peer, const struct record *record)
{
	(void)record;
	pipe_violated(peer, "nothing follows a record");
}

void pipe_lost_socket(struct peer *peer, int error)
{
	(void)peer;
	(void)error;
	abort();
}

void pipe_failed(struct peer *peer, int status)
{
	pipe_lost_socket(peer, status);
}

void pipe_up(struct peer *peer)
{
	(void)peer;
}

void pipe_has_room(struct peer *peer)
{
	(void)peer;
}

void pipe_closed(struct peer *peer)
{
	(void)peer;
}

static void send_packet(void)
{
	const struct packet packet = { .length = choose(200), .type = PACKET_EAGER };
	uint8_t *body = pipe_in_test->ops->reserve(pipe_in_test, packet.length);

	if (!body)
		return;
	memset(body, 0, packet.length);
	pipe_in_test->ops->commit(pipe_in_test, &packet);
	pipe_in_test->ops->flush(pipe_in_test);
	run.frames_sent++;
}

/* ---- The peer's side ---- */

static uint32_t choose_length(uint32_t most)
{
	uint32_t noise;

	read_script(&noise, sizeof(noise));
	return (most - (noise >> 5) % (most + 1)) >> noise % 32 % 17;
}

static void make_frame(uint8_t type)
{
	const uint32_t length = type == FRAME_ACK ? 0 : choose_length(PACKET_BODY_MAX);
	uint8_t *bytes = stream + run.made;

	frame_encode(bytes, &(struct frame){ { run.made, length, type, choose(256) },
					     .sequence = run.frames_made,
					     .ack = choose(run.frames_sent + 1) });
	memcpy(bytes + FRAME_HEADER, bodies + choose(256), length);
	if (choose(4) == 3)
		frame_seal(bytes);
	run.frames_made += type != FRAME_ACK;
	run.made += FRAME_HEADER + length;
}

static void make_junk(void)
{
	const size_t length = choose(256);

	read_script(stream + run.made, length);
	run.made += length;
}

static void damage(void)
{
	if (run.written < run.made)
		stream[run.written + choose((unsigned)(run.made - run.written))] = choose(256);
}

static void write_some(size_t length)
{
	const ssize_t sent = send(run.ends[1], stream + run.written,
				  min_u64(length, run.made - run.written), MSG_NOSIGNAL);

	run.written += sent > 0 ? (size_t)sent : 0;
	loop.enough = false;
	reactor_dispatch(&loop.reactor);
	transport->ops->progress(transport);
}

static void open_sockets(void)
{
	check(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, run.ends) == 0);
}

static void close_sockets(void)
{
	close(run.ends[0]);
	close(run.ends[1]);
}

static void replace_socket(void)
{
	pipe_in_test->ops->socket_changed(pipe_in_test, -1);
	close_sockets();
	open_sockets();
	run.made = run.written = run.walked = 0;
	run.frames_made = run.frames_received;
	pipe_in_test->ops->socket_changed(pipe_in_test, run.ends[0]);
	make_frame(choose(8) ? FRAME_ACK : PACKET_EAGER);
}

static void take_step(void)
{
	static const uint8_t types[] = { PACKET_EAGER, PACKET_DATA, FRAME_ACK };
	const unsigned step = choose(13);

	if (step < ARRAY_SIZE(types))
		make_frame(types[step]);
	else if (step == 3)
		make_junk();
	else if (step == 4)
		run.made += record_encode(stream + run.made,
					  &(struct record){ .type = RECORD_GOODBYE });
	else if (step == 5)
		damage();
	else if (step == 6)
		send_packet();
	else if (step == 7)
		replace_socket();
	else if (step == 8)
		run.gives_place = !run.gives_place;
	else if (step == 9)
		run.is_hasty = !run.is_hasty;
	else
		write_some(choose_length(2 * FRAME_MAX));
}

static void start_once(void)
{
	for (size_t i = 0; i < sizeof(bodies); i++)
		bodies[i] = (uint8_t)(i * i >> 7 ^ i);
	check(reactor_open(&loop.reactor) == 0);
	transport = tcp_open_transport(&loop);
	check(transport);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (!transport)
		start_once();
	script = (struct script){ data, size };
	run = (struct run){ .gives_place = true };
	open_sockets();
	pipe_in_test = transport->ops->connect(
		transport,
		&(struct pipe_terms){ .socket = run.ends[0], .checksum = choose(16) == 15 });
	pipe_in_test->ops->start(pipe_in_test);
	for (int steps = 0; steps < STEPS_MAX && script.left > 0 && !run.has_ended &&
			    run.made <= STREAM_MAX - FRAME_MAX;
	     steps++)
		take_step();
	while (run.written < run.made && !run.has_ended)
		write_some(STREAM_MAX);
	pipe_in_test->ops->drain(pipe_in_test);
	check(run.has_ended || !walk());
	pipe_in_test->ops->close(pipe_in_test);
	close_sockets();
	return 0;
}
