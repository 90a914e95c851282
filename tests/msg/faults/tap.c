#include "faults/tap.h"

#include "faults/socket_spy.h"
#include "faults/spy.h"

#undef fail /* cmocka has one, and so has the library */
#include "msg/api/endpoint.h"

static const struct pipe_ops *real;
static struct pipe_ops tapped;
static void (*spoil_packet)(struct packet *packet, uint8_t *body);
static uint8_t *reserved;

static uint8_t *reserve(struct pipe *pipe, uint32_t length)
{
	return reserved = real->reserve(pipe, length);
}

static void commit(struct pipe *pipe, const struct packet *packet)
{
	struct packet spoiled = *packet;

	spoil_packet(&spoiled, reserved);
	real->commit(pipe, &spoiled);
}

void tap_packets(struct node *node, void (*spoil)(struct packet *packet, uint8_t *body))
{
	struct peer *peer = peer_at(&node->ep->core.peers, ADV_PEER_INDEX(node->peer));

	spoil_packet = spoil;
	real = peer->pipe->ops;
	tapped = *real;
	tapped.reserve = reserve;
	tapped.commit = commit;
	tapped.lend = NULL;
	tapped.send = peer->send = NULL;
	peer->pipe->ops = &tapped;
}

void tap_frames(void (*spoil)(uint8_t *frames, size_t length))
{
	spy.faults.on_send = spoil;
	socket_spy_on_frames(spoil);
}
