/* NETLINK_RDMA, as libmnl sees it. */
#include "support/census.h"
#include "support/harness.h"

#include <errno.h>
#include <infiniband/verbs.h>
#include <libmnl/libmnl.h>
#include <rdma/rdma_netlink.h>
#include <unistd.h>

/* Their dump is several times what the socket holds. */
enum { QPS = 2000, SOCKET_BYTES = 16384, PAGE = 4096, SEQUENCE = 7 };

static _Alignas(struct nlmsghdr) char page[PAGE];

static struct mnl_socket *open_socket(int protocol)
{
	struct mnl_socket *socket = mnl_socket_open(protocol);
	const int size = SOCKET_BYTES;

	assert_non_null(socket);
	assert_int_equal(mnl_socket_bind(socket, 0, MNL_SOCKET_AUTOPID), 0);
	setsockopt(mnl_socket_get_fd(socket), SOL_SOCKET, SO_RCVBUF, &size, sizeof(size));
	return socket;
}

static struct nlmsghdr *request_for(int command, uint16_t flags, uint32_t device)
{
	struct nlmsghdr *request = mnl_nlmsg_put_header(page);

	request->nlmsg_type = (uint16_t)RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, command);
	request->nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | flags;
	request->nlmsg_seq = SEQUENCE;
	mnl_attr_put_u32(request, RDMA_NLDEV_ATTR_DEV_INDEX, device);
	return request;
}

static void send_request(struct mnl_socket *socket, const struct nlmsghdr *request)
{
	assert_int_equal(mnl_socket_sendto(socket, request, request->nlmsg_len),
			 request->nlmsg_len);
}

/* Returns 0 or the errno of the answer. */
static int read_answer(struct mnl_socket *socket, mnl_cb_t take, void *context)
{
	int outcome;

	do {
		const ssize_t length = mnl_socket_recvfrom(socket, page, sizeof(page));

		assert_true(length > 0);
		outcome = mnl_cb_run(page, (size_t)length, SEQUENCE, mnl_socket_get_portid(socket),
				     take, context);
	} while (outcome == MNL_CB_OK);
	return outcome == MNL_CB_STOP ? 0 : errno;
}

static int add_qp_number(const struct nlattr *attribute, void *sum)
{
	if (mnl_attr_get_type(attribute) == RDMA_NLDEV_ATTR_RES_LQPN)
		*(uint64_t *)sum += mnl_attr_get_u32(attribute);
	else if (mnl_attr_get_type(attribute) == RDMA_NLDEV_ATTR_RES_QP ||
		 mnl_attr_get_type(attribute) == RDMA_NLDEV_ATTR_RES_QP_ENTRY)
		return mnl_attr_parse_nested(attribute, add_qp_number, sum);
	return MNL_CB_OK;
}

static int add_qp_numbers(const struct nlmsghdr *message, void *sum)
{
	return mnl_attr_parse(message, 0, add_qp_number, sum);
}

TEST(a_long_dump_arrives_whole_or_is_dropped_with_its_socket)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context = ibv_open_device(devices[0]);
	struct ibv_pd *pd = ibv_alloc_pd(context);
	struct ibv_cq *cq = ibv_create_cq(context, 1, NULL, NULL, 0);
	struct ibv_qp_init_attr init = { .send_cq = cq, .recv_cq = cq, .qp_type = IBV_QPT_RC };
	uint64_t made = 0, listed = 0;

	for (int i = 0; i < QPS; i++)
		made += ibv_create_qp(pd, &init)->qp_num;

	const struct census before = census_take();
	struct mnl_socket *socket = open_socket(NETLINK_RDMA);

	send_request(socket, request_for(RDMA_NLDEV_CMD_RES_QP_GET, NLM_F_DUMP, 0));
	assert_int_equal(read_answer(socket, add_qp_numbers, &listed), 0);
	assert_int_equal(listed, made);
	send_request(socket, request_for(RDMA_NLDEV_CMD_RES_QP_GET, NLM_F_DUMP, 0));
	mnl_socket_close(socket);
	census_await(before);
	ibv_close_device(context);
	ibv_free_device_list(devices);
}

TEST(wrong_requests_get_their_errno)
{
	struct mnl_socket *socket = open_socket(NETLINK_RDMA);
	struct nlmsghdr *request;

	send_request(socket, request_for(RDMA_NLDEV_CMD_DELLINK, 0, 0));
	assert_int_equal(read_answer(socket, NULL, NULL), EOPNOTSUPP);
	send_request(socket, request_for(RDMA_NLDEV_CMD_GET, 0, UINT32_MAX));
	assert_int_equal(read_answer(socket, NULL, NULL), EINVAL);
	request = request_for(RDMA_NLDEV_CMD_PORT_GET, 0, 0);
	mnl_attr_put_u32(request, RDMA_NLDEV_ATTR_PORT_INDEX, 2);
	send_request(socket, request);
	assert_int_equal(read_answer(socket, NULL, NULL), EINVAL);
	request = request_for(RDMA_NLDEV_CMD_GET, 0, 0);
	request->nlmsg_len--; /* it ends inside its attribute */
	send_request(socket, request);
	assert_int_equal(read_answer(socket, NULL, NULL), EINVAL);
	mnl_socket_close(socket);
}

TEST(every_way_of_sending_is_answered)
{
	struct mnl_socket *socket = open_socket(NETLINK_RDMA);
	const int fd = dup(mnl_socket_get_fd(socket));
	const size_t length = request_for(RDMA_NLDEV_CMD_GET, 0, 0)->nlmsg_len;
	struct iovec halves[] = { { page, 6 }, { page + 6, length - 6 } };

	assert_int_equal(write(fd, page, length), length);
	assert_int_equal(send(fd, page, length, 0), length);
	assert_int_equal(sendmsg(fd, &(struct msghdr){ .msg_iov = halves, .msg_iovlen = 2 }, 0),
			 length);
	for (int i = 0; i < 3; i++)
		assert_int_equal(read_answer(socket, NULL, NULL), 0);
	close(fd);
	mnl_socket_close(socket);
}

TEST(a_programs_own_socket_is_left_alone)
{
	struct mnl_socket *socket = open_socket(NETLINK_USERSOCK);

	assert_int_equal(
		mnl_socket_sendto(socket, page, request_for(RDMA_NLDEV_CMD_GET, 0, 0)->nlmsg_len),
		-1);
	assert_int_equal(errno, ECONNREFUSED);
	mnl_socket_close(socket);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_long_dump_arrives_whole_or_is_dropped_with_its_socket),
		cmocka_unit_test(wrong_requests_get_their_errno),
		cmocka_unit_test(every_way_of_sending_is_answered),
		cmocka_unit_test(a_programs_own_socket_is_left_alone),
	};

	return run_test_program(argc, argv, tests);
}
