/* A listener on the far host, and a scripted CM on the near one that breaks the rules. */
#include "cm/core/message.h"
#include "cm/hosts.h"
#include "cm/ip_header.h"
#include "link/roce/management.h"
#include "support/prng.h"

#include <poll.h>
#include <stdio.h>
#include <string.h>

enum { PORT = 7471, SERVICE = 0x01060000 + PORT, SKIPPED = 77, OUR_QPN = 0x77, BODY_AT = 24 };

static struct reactor reactor;
static struct management *management;
static struct cm_message awaited;

static union ibv_gid gid_of(const char *host)
{
	return gid_from_ipv4(address_of(host, 0).v4.sin_addr);
}

static void arrived(__attribute__((unused)) void *user, const struct mad_datagram *datagram)
{
	struct cm_message message;

	assert_true(cm_decode(datagram->bytes + MAD_OFFSET, MAD_SIZE, &message));
	if (message.type == awaited.type && message.receiver_id == awaited.receiver_id)
		awaited = message;
}

static void bounced(__attribute__((unused)) void *user,
		    __attribute__((unused)) const union ibv_gid *remote, int error)
{
	fail_msg("the far host's port gave %s", strerror(error));
}

static void open_qp1(void)
{
	struct link_settings settings;

	assert_works(link_settings_read(&settings) || reactor_open(&reactor));
	assert_works(management_open(&settings, &reactor, arrived, bounced, NULL, PORT_NEEDED,
				     &management));
}

static void send_bytes(const char *from, const uint8_t mad[MAD_SIZE])
{
	const union ibv_gid local = gid_of(from), remote = gid_of(FAR);

	assert_works(management_send(management, mad, &local, &remote, 0));
}

/* Repeats the question, as a CM would, until an answer of that type comes. */
static struct cm_message ask(const char *from, struct cm_message question, enum cm_type answer_type)
{
	const int64_t deadline = clock_after(TEST_PATIENCE);
	struct pollfd work = { .fd = reactor.fd, .events = POLLIN };
	uint8_t mad[MAD_SIZE];

	question.transaction = 1;
	awaited = (struct cm_message){ .type = answer_type, .receiver_id = question.sender_id };
	cm_encode(&question, mad);
	send_bytes(from, mad);
	while (!awaited.transaction) {
		require(clock_now() < deadline, "no message of type %d came", answer_type);
		if (poll(&work, 1, 100) == 0)
			send_bytes(from, mad);
		reactor_dispatch(&reactor);
	}
	return awaited;
}

static struct cm_message request(enum cm_type type, uint32_t id, const char *in_path,
				 const char *in_header)
{
	struct cm_message message = {
		.type = type,
		.sender_id = id,
		.service_id = SERVICE,
		.terms.qpn = OUR_QPN,
		.path = { .source = gid_of(in_path),
			  .destination = gid_of(FAR),
			  .mtu = IBV_MTU_1024 },
	};
	const union adv_cm_address source = { .v4 = address_of(in_header, 1).v4 },
				   destination = { .v4 = address_of(FAR, 0).v4 };

	ip_header_write(message.private_data, &source, &destination);
	return message;
}

/* Its first event must be the honest request, and nothing may end that until it is told. */
static void serve_one(struct peer *parent)
{
	listen_on(RDMA_PS_TCP, "0.0.0.0", PORT);
	listen_on(RDMA_PS_UDP, "0.0.0.0", PORT);
	peer_signal(parent);

	struct rdma_cm_id *id = answer();

	assert_works(rdma_notify(id, IBV_EVENT_COMM_EST));
	expect(servers, RDMA_CM_EVENT_ESTABLISHED);
	peer_meet(parent);
	assert_false(has_event(servers));
	peer_signal(parent);
	expect(servers, RDMA_CM_EVENT_DISCONNECTED);
	assert_works(rdma_disconnect(id));
	peer_await(parent);
}

static void only_read(struct peer *parent)
{
	listen_on(RDMA_PS_TCP, FAR, PORT + 1);
	peer_meet(parent);
	peer_await(parent);
}

static void send_noise(uint32_t connection)
{
	struct prng prng = prng_seeded();
	uint8_t mad[MAD_SIZE];

	for (uint32_t round = 1; round <= 1000; round++) {
		struct cm_message message = { .type = prng_between(&prng, CM_REQ, CM_SIDR_REP) };

		cm_encode(&message, mad);
		prng_fill(&prng, mad + BODY_AT, MAD_SIZE - BODY_AT);
		assert_true(cm_decode(mad, MAD_SIZE, &message));
		message.receiver_id = prng_one_in(&prng, 2) ? connection : message.receiver_id;
		message.service_id = prng_one_in(&prng, 2) ? SERVICE : message.service_id;
		cm_encode(&message, mad);
		if (prng_one_in(&prng, 8))
			prng_fill(&prng, mad, BODY_AT);
		send_bytes(NEAR, mad);
		if (round % 50 == 0) /* which waits for the far host to catch up */
			ask(NEAR,
			    (struct cm_message){
				    .type = CM_DREQ, .sender_id = round + 100, .receiver_id = 1 },
			    CM_DREP);
	}
}

TEST(forged_addresses_strangers_and_noise_change_nothing)
{
	struct peer server = start_far(serve_one), reader = start_far(only_read);
	struct cm_message look_up = request(CM_SIDR_REQ, 3, NEAR, NEAR_ALIAS);

	peer_await(&server);
	peer_meet(&reader);
	open_qp1();
	look_up.service_id = (RDMA_PS_UDP << 16) + PORT;
	assert_int_equal(ask(NEAR, request(CM_REQ, 1, NEAR_ALIAS, NEAR), CM_REJ).reason,
			 CM_REJ_BAD_GID);
	assert_int_equal(ask(NEAR, request(CM_REQ, 2, NEAR, NEAR_ALIAS), CM_REJ).reason,
			 CM_REJ_BAD_GID);
	assert_int_equal(ask(NEAR, look_up, CM_SIDR_REP).reason, CM_SIDR_REJECTED);

	const struct cm_message reply = ask(NEAR, request(CM_REQ, 4, NEAR, NEAR), CM_REP);
	const struct cm_message goodbye = { .type = CM_DREQ,
					    .sender_id = 4,
					    .receiver_id = reply.sender_id,
					    .terms.qpn = reply.terms.qpn };

	peer_await(&server);
	ask(NEAR_ALIAS, goodbye, CM_DREP);
	send_noise(reply.sender_id);
	peer_meet(&server);
	ask(NEAR, goodbye, CM_DREP);
	peer_signal(&server);
	peer_signal(&reader);
	peer_join(&server);
	peer_join(&reader);
	management_close(management);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		ON_HOSTS(forged_addresses_strangers_and_noise_change_nothing),
	};

	if (hosts_make())
		return run_test_program(argc, argv, tests);
	printf("skipped: cannot make namespaces: %s\n", strerror(errno));
	return SKIPPED;
}
