/* The CM's decoder and state machine. The input is a script for two peers, the owners and the
 * clock. */
#include "cm/core/exchange.h"
#include "fuzz/script.h"

enum { OWNERS = 4, BODY_AT = 24, STEPS_MAX = 256 };
enum move {
	RAW_BYTES,
	MESSAGE,
	MESSAGE_FOR_OWNER,
	CALL,
	ACT,
	RELEASE,
	WAIT,
	BOUNCE,
	GONE,
	MOVE_COUNT
};

static struct stage {
	int64_t now;
	struct cm_exchange exchange;
	struct cm_peer peers[2];
	struct cm_connection *owned[OWNERS];
} stage;

static void check_sent(__attribute__((unused)) struct cm_peer *peer, const uint8_t mad[CM_MAD_SIZE])
{
	struct cm_message message;
	uint8_t again[CM_MAD_SIZE];

	check(cm_decode(mad, CM_MAD_SIZE, &message));
	cm_encode(&message, again);
	check(memcmp(mad, again, CM_MAD_SIZE) == 0);
}

static enum cm_admission admit(struct cm_connection *connection,
			       __attribute__((unused)) const struct cm_message *request)
{
	struct cm_connection **owner = &stage.owned[choose(OWNERS)];

	if (*owner)
		return (enum cm_admission)(CM_ADMIT_LATER + choose(CM_REFUSE));
	*owner = connection;
	connection->owner = owner;
	return CM_ADMIT;
}

static void report(void *owner, enum cm_report what,
		   __attribute__((unused)) const struct cm_message *cause)
{
	check(*(struct cm_connection **)owner && what != CM_NO_REPORT);
}

static void idle(struct cm_peer *peer)
{
	check(!peer->requests.root && !peer->established.root && peer->half_open == 0);
}

static void hear_raw(struct cm_peer *peer)
{
	size_t length = choose(2) ? CM_MAD_SIZE : 2U * choose(UINT8_MAX) + 1;
	uint8_t *bytes = malloc(length);

	check(bytes);
	read_script(bytes, length);
	cm_receive(&stage.exchange, peer, bytes, length, stage.now);
	free(bytes);
}

/* A good header, and as much of a body as the script gives. */
static void hear_message(struct cm_peer *peer, const struct cm_connection *connection)
{
	struct cm_message message = { .type = (enum cm_type)(CM_REQ + choose(CM_TYPE_COUNT - 1)),
				      .path.mtu = IBV_MTU_1024 };
	uint8_t mad[CM_MAD_SIZE];

	cm_encode(&message, mad);
	read_script(mad + BODY_AT, choose(CM_MAD_SIZE - BODY_AT));
	if (connection) {
		check(cm_decode(mad, sizeof(mad), &message));
		message.receiver_id = connection->local_id;
		if (connection->remote_id)
			message.sender_id = connection->remote_id;
		cm_encode(&message, mad);
	}
	check(cm_receive(&stage.exchange, peer, mad, sizeof(mad), stage.now));
}

static void act(struct cm_connection *connection, enum cm_input input)
{
	const struct cm_message content = { .transport = choose(4), .path.mtu = IBV_MTU_4096 };

	cm_act(connection, input, &content, stage.now);
}

static void release(struct cm_connection **owner)
{
	if (*owner)
		cm_release(*owner, stage.now);
	*owner = NULL;
}

static void step(enum move move, struct cm_peer *peer, struct cm_connection **owner)
{
	if (move == RAW_BYTES) {
		hear_raw(peer);
	} else if (move == MESSAGE || move == MESSAGE_FOR_OWNER) {
		hear_message(peer, move == MESSAGE ? NULL : *owner);
	} else if (move == CALL && !*owner) {
		*owner = cm_open(&stage.exchange, peer, owner);
		check(*owner);
		(*owner)->grace = choose(2) * SECOND;
		act(*owner, choose(2) ? CM_DO_LOOK_UP : CM_DO_CONNECT);
	} else if (move == ACT && *owner) {
		act(*owner, (enum cm_input)(CM_DO_ACCEPT + choose(CM_DO_RELEASE - CM_DO_ACCEPT)));
	} else if (move == RELEASE) {
		release(owner);
	} else if (move == WAIT) {
		stage.now += cm_duration(choose(CM_TIMEOUT_MAX));
		cm_advance(&stage.exchange, stage.now);
	} else if (move == BOUNCE) {
		cm_peer_bounced(&stage.exchange, peer, choose(2) ? CM_PEER_GONE : CM_NO_ROUTE,
				stage.now);
	} else if (move == GONE) {
		cm_peer_gone(&stage.exchange, peer, stage.now);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct cm_hooks hooks = { check_sent, admit, report, idle, NULL };

	script = (struct script){ data, size };
	stage = (struct stage){ .peers[0].distant = true };
	cm_exchange_init(&stage.exchange, &hooks, 1, CM_TIMEOUT_DEFAULT, 0);
	for (int i = 0; i < STEPS_MAX && script.left > 0; i++) {
		enum move move = choose(MOVE_COUNT);
		uint8_t who = choose(2 * OWNERS);

		step(move, &stage.peers[who % 2], &stage.owned[who / 2]);
	}
	/* Whatever was said, time alone ends every connection that has no owner. */
	for (int i = 0; i < OWNERS; i++)
		release(&stage.owned[i]);
	while (stage.now != NEVER)
		stage.now = cm_advance(&stage.exchange, stage.now);
	check(list_empty(&stage.exchange.connections));
	check(stage.exchange.half_open == 0 && stage.exchange.answered_count == 0);
	return 0;
}
