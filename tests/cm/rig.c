#include "cm/rig.h"

#include <arpa/inet.h>
#include <poll.h>
#include <string.h>

enum { IDS_MAX = 8192 };

struct rdma_event_channel *clients, *servers;

static struct rdma_cm_id *ids[IDS_MAX];
static size_t id_count;

static void close_channels(void)
{
	if (clients) {
		rdma_destroy_event_channel(clients);
		rdma_destroy_event_channel(servers);
	}
	clients = servers = NULL;
}

int rig_open(__attribute__((unused)) void **state)
{
	close_channels(); /* a forked peer has its parent's */
	id_count = 0;
	clients = rdma_create_event_channel();
	servers = rdma_create_event_channel();
	require(clients && servers, "no event channel: %m");
	return 0;
}

int rig_close(__attribute__((unused)) void **state)
{
	while (id_count > 0)
		destroy_id(ids[id_count - 1]);
	close_channels();
	return 0;
}

union address address_of(const char *text, uint16_t port)
{
	union address address = { .v6.sin6_port = htons(port) };
	bool ipv6 = strchr(text, ':');

	address.any.sa_family = ipv6 ? AF_INET6 : AF_INET;
	assert_int_equal(inet_pton(address.any.sa_family, text,
				   ipv6 ? (void *)&address.v6.sin6_addr : &address.v4.sin_addr),
			 1);
	return address;
}

uint16_t port_of(struct rdma_cm_id *id)
{
	return ntohs(rdma_get_src_port(id));
}

struct rdma_cm_id *adopt(struct rdma_cm_id *id)
{
	assert_true(id_count < IDS_MAX);
	return ids[id_count++] = id;
}

static bool readable(const struct rdma_event_channel *channel, int64_t patience)
{
	struct pollfd watch = { .fd = channel->fd, .events = POLLIN };

	return poll(&watch, 1, (int)(patience / MILLISECOND)) == 1;
}

bool has_event(const struct rdma_event_channel *channel)
{
	return readable(channel, 0);
}

void await_event(const struct rdma_event_channel *channel)
{
	require(readable(channel, TEST_PATIENCE), "no event came");
}

struct happening expect(struct rdma_event_channel *channel, enum rdma_cm_event_type type)
{
	struct happening seen;
	enum rdma_cm_event_type got;

	do {
		struct rdma_cm_event *event;

		require(readable(channel, TEST_PATIENCE), "no %s came", rdma_event_str(type));
		assert_works(rdma_get_cm_event(channel, &event));
		got = event->event;
		seen = (struct happening){ .id = event->id,
					   .listener = event->listen_id,
					   .status = event->status,
					   .conn = event->param.conn,
					   .ud = event->param.ud };
		if (seen.conn.private_data_len > 0)
			memcpy(seen.data, seen.conn.private_data, seen.conn.private_data_len);
		if (got == RDMA_CM_EVENT_CONNECT_REQUEST)
			adopt(event->id);
		rdma_ack_cm_event(event);
	} while (got != type && got == RDMA_CM_EVENT_TIMEWAIT_EXIT);
	require(got == type, "%s with status %d came, not %s", rdma_event_str(got), seen.status,
		rdma_event_str(type));
	return seen;
}

struct rdma_cm_id *new_id(struct rdma_event_channel *channel, enum rdma_port_space space)
{
	struct rdma_cm_id *id;

	assert_works(rdma_create_id(channel, &id, NULL, space));
	return adopt(id);
}

void destroy_id(struct rdma_cm_id *id)
{
	size_t place = id_count - 1;

	while (ids[place] != id)
		place--;
	ids[place] = ids[--id_count];
	if (id->qp)
		rdma_destroy_qp(id);
	assert_works(rdma_destroy_id(id));
}

int bind_to(struct rdma_cm_id *id, const char *host, uint16_t port)
{
	union address address = address_of(host, port);

	return rdma_bind_addr(id, &address.any);
}

int set_flag(struct rdma_cm_id *id, int option, int value)
{
	return rdma_set_option(id, RDMA_OPTION_ID, option, &value, sizeof(value));
}

struct rdma_cm_id *listen_on(enum rdma_port_space space, const char *host, uint16_t port)
{
	struct rdma_cm_id *id = new_id(servers, space);

	assert_works(bind_to(id, host, port));
	assert_works(rdma_listen(id, 0));
	return id;
}

void resolve(struct rdma_cm_id *id, const char *host, uint16_t port)
{
	union address address = address_of(host, port);

	assert_works(rdma_resolve_addr(id, NULL, &address.any, 2000));
	assert_ptr_equal(expect(id->channel, RDMA_CM_EVENT_ADDR_RESOLVED).id, id);
	assert_works(rdma_resolve_route(id, 2000));
	assert_ptr_equal(expect(id->channel, RDMA_CM_EVENT_ROUTE_RESOLVED).id, id);
}

struct rdma_cm_id *aim_at(enum rdma_port_space space, const char *host, uint16_t port)
{
	struct rdma_cm_id *id = new_id(clients, space);

	resolve(id, host, port);
	return id;
}

struct rdma_cm_id *call(const char *host, uint16_t port)
{
	struct rdma_cm_id *id = aim_at(RDMA_PS_TCP, host, port);

	assert_works(rdma_connect(id, &(struct rdma_conn_param){ .qp_num = port_of(id) }));
	return id;
}

struct rdma_cm_id *answer(void)
{
	struct happening request = expect(servers, RDMA_CM_EVENT_CONNECT_REQUEST);

	assert_works(rdma_accept(
		request.id,
		&(struct rdma_conn_param){ .qp_num = request.conn.qp_num + ANSWER_QPN_OFFSET }));
	return request.id;
}

void confirm(void)
{
	struct happening reply = expect(clients, RDMA_CM_EVENT_CONNECT_RESPONSE);

	assert_int_equal(reply.conn.qp_num, port_of(reply.id) + ANSWER_QPN_OFFSET);
	assert_works(rdma_establish(reply.id));
}

void add_qp(struct rdma_cm_id *id)
{
	struct ibv_qp_init_attr init = {
		.qp_type = id->qp_type,
		.cap = { .max_send_wr = 4, .max_recv_wr = 4, .max_send_sge = 1, .max_recv_sge = 1 },
	};

	assert_works(rdma_create_qp(id, NULL, &init));
}

struct pair connect_pair(const char *host, struct rdma_conn_param *asked,
			 struct rdma_conn_param *granted)
{
	struct pair pair = { .listener = listen_on(RDMA_PS_TCP, host, 0) };

	pair.client = aim_at(RDMA_PS_TCP, host, port_of(pair.listener));
	add_qp(pair.client);
	assert_works(rdma_connect(pair.client, asked));
	pair.server = expect(servers, RDMA_CM_EVENT_CONNECT_REQUEST).id;
	add_qp(pair.server);
	assert_works(rdma_accept(pair.server, granted));
	assert_ptr_equal(expect(clients, RDMA_CM_EVENT_ESTABLISHED).id, pair.client);
	assert_ptr_equal(expect(servers, RDMA_CM_EVENT_ESTABLISHED).id, pair.server);
	return pair;
}

struct ibv_qp_attr attributes_of(struct ibv_qp *qp)
{
	struct ibv_qp_attr attr;
	struct ibv_qp_init_attr init;

	assert_int_equal(ibv_query_qp(qp, &attr, IBV_QP_STATE, &init), 0);
	return attr;
}

static void await_success(struct ibv_cq *cq)
{
	int64_t deadline = clock_after(TEST_PATIENCE);
	struct ibv_wc wc;

	while (ibv_poll_cq(cq, 1, &wc) != 1)
		require(clock_now() < deadline, "no completion came");
	assert_int_equal(wc.status, IBV_WC_SUCCESS);
}

void pass_message(struct ibv_qp *from, struct ibv_qp *to, struct rdma_ud_param *route)
{
	struct {
		char sent[16];
		struct ibv_grh header;
		char received[16];
	} memory = { .sent = "over the fabric" };
	struct ibv_mr *mr = ibv_reg_mr(to->pd, &memory, sizeof(memory), IBV_ACCESS_LOCAL_WRITE);
	const uint32_t header = route ? sizeof(memory.header) : 0;

	assert_non_null(mr);

	struct ibv_sge source = { (uintptr_t)memory.sent, sizeof(memory.sent), mr->lkey };
	struct ibv_sge sink = { (uintptr_t)memory.received - header, source.length + header,
				mr->lkey };
	struct ibv_recv_wr receive = { .sg_list = &sink, .num_sge = 1 }, *bad_receive;
	struct ibv_send_wr send = { .sg_list = &source,
				    .num_sge = 1,
				    .opcode = IBV_WR_SEND,
				    .send_flags = IBV_SEND_SIGNALED },
			   *bad_send;

	if (route) {
		send.wr.ud.ah = ibv_create_ah(from->pd, &route->ah_attr);
		send.wr.ud.remote_qpn = route->qp_num;
		send.wr.ud.remote_qkey = route->qkey;
		assert_non_null(send.wr.ud.ah);
	}
	assert_int_equal(ibv_post_recv(to, &receive, &bad_receive), 0);
	assert_int_equal(ibv_post_send(from, &send, &bad_send), 0);
	await_success(to->recv_cq);
	await_success(from->send_cq);
	assert_string_equal(memory.received, memory.sent);
	if (route)
		assert_int_equal(ibv_destroy_ah(send.wr.ud.ah), 0);
	assert_int_equal(ibv_dereg_mr(mr), 0);
}
