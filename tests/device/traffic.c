#include "traffic.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

struct ibv_sge piece_of(const struct ibv_mr *mr, size_t offset, size_t length)
{
	return (struct ibv_sge){ (uintptr_t)mr->addr + offset, (uint32_t)length, mr->lkey };
}

struct work work_for(const struct node *node, enum ibv_wr_opcode opcode, uint64_t id, size_t offset,
		     size_t length)
{
	struct work work = { .piece = piece_of(node->mr, offset, length) };

	work.wr = (struct ibv_send_wr){
		.wr_id = id,
		.num_sge = 1,
		.opcode = opcode,
		.send_flags = IBV_SEND_SIGNALED,
		.wr.rdma = { node->remote.memory + offset, node->remote.rkey },
		.qp_type.xrc.remote_srqn = (uint32_t)node->remote.srq_number,
	};
	if (node->type == IBV_QPT_UD) {
		work.wr.wr.ud.ah = node->ah;
		work.wr.wr.ud.remote_qpn = node->remote.qp_number;
		work.wr.wr.ud.remote_qkey = QKEY;
	} else if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD || opcode == IBV_WR_ATOMIC_CMP_AND_SWP) {
		work.wr.wr.atomic.compare_add = 1;
		work.wr.wr.atomic.rkey = node->remote.rkey;
	}
	return work;
}

int work_post(const struct node *node, struct work work)
{
	struct ibv_send_wr *refused = NULL;

	if (!work.wr.sg_list)
		work.wr.sg_list = &work.piece;

	int ret = ibv_post_send(node->qp, &work.wr, &refused);

	require(ret == 0 || refused == &work.wr, "error %d does not name the request", ret);
	return ret;
}

void post(const struct node *node, enum ibv_wr_opcode opcode, uint64_t id, size_t offset,
	  size_t length)
{
	require(work_post(node, work_for(node, opcode, id, offset, length)) == 0, "%s",
		adv_device_last_error());
}

int try_receive(const struct node *node, uint64_t id, struct ibv_sge piece)
{
	struct ibv_recv_wr wr = { .wr_id = id, .sg_list = &piece, .num_sge = 1 }, *refused = NULL;
	struct ibv_srq *srq = node->srq ? node->srq : node->qp->srq;
	int ret = srq ? ibv_post_srq_recv(srq, &wr, &refused)
		      : ibv_post_recv(node->qp, &wr, &refused);

	require(ret == 0 || refused == &wr, "error %d does not name the request", ret);
	return ret;
}

void post_receive(const struct node *node, uint64_t id, size_t offset, size_t length)
{
	require(try_receive(node, id, piece_of(node->mr, offset, length)) == 0, "%s",
		adv_device_last_error());
}

bool completion_take(struct ibv_cq *cq, struct ibv_wc *wc)
{
	int count = ibv_poll_cq(cq, 1, wc);

	require(count == 0 || count == 1, "ibv_poll_cq returned %d", count);
	return count == 1;
}

static bool completion_within(struct ibv_cq *cq, struct ibv_wc *wc, int64_t patience)
{
	const int64_t deadline = clock_after(patience);

	while (!completion_take(cq, wc)) {
		if (clock_now() > deadline)
			return false;
	}
	return true;
}

struct ibv_wc completion_await(struct ibv_cq *cq)
{
	struct ibv_wc wc;

	require(completion_within(cq, &wc, TEST_PATIENCE), "no completion came");
	return wc;
}

struct ibv_wc completion_expect(const char *file, int line, const struct node *node, uint64_t id,
				enum ibv_wc_status status)
{
	struct ibv_wc wc;

	if (!completion_within(node->cq, &wc, TEST_PATIENCE))
		harness_fail(file, line, "work %" PRIu64 " did not complete", id);
	if (wc.wr_id != id || wc.status != status || wc.qp_num != node->qp->qp_num)
		harness_fail(file, line,
			     "work %" PRIu64 " of QP %#x ended with status %u; expected %" PRIu64
			     " of %#x with %u",
			     wc.wr_id, wc.qp_num, wc.status, id, node->qp->qp_num, status);
	return wc;
}

void expect_unanswered_because(const struct node *node, const char *cause)
{
	post(node, IBV_WR_RDMA_WRITE, 1, 0, 8);
	expect_status(node, 1, IBV_WC_RETRY_EXC_ERR);

	const char *reason = adv_device_qp_failure(node->qp);

	require(reason && strstr(reason, cause), "the reason is: %s", reason ? reason : "none");
}

bool stays_empty(const struct node *node)
{
	struct ibv_wc wc;

	return !completion_within(node->cq, &wc, QUIET_SPELL);
}

void transfer(const struct node *node, enum ibv_wr_opcode opcode, size_t length)
{
	post(node, opcode, length, 0, length);
	expect_success(node, length);
}

void deliver(const struct node *from, const struct node *to, uint64_t id, size_t length)
{
	const size_t header = to->type == IBV_QPT_UD ? GRH_SIZE : 0;

	pattern_fill(from->bytes, length, id, 0);
	node_settle(from);
	post_receive(to, id, 0, header + length);
	post(from, IBV_WR_SEND, id, 0, length);
	assert_int_equal(expect_success(to, id).byte_len, header + length);
	assert_pattern(to->bytes + header, length, id, 0);
	expect_success(from, id);
}

/* What one CQ's QPs send to one context arrives in order. */
void await_arrivals(const struct node *from, const struct node *to)
{
	struct node reliable_from = *from, reliable_to = *to, a, b;

	reliable_from.type = reliable_to.type = IBV_QPT_RC;
	node_open_beside(&a, &reliable_from, KIB);
	node_open_beside(&b, &reliable_to, KIB);
	nodes_connect(&a, &b, connection_defaults());
	deliver(&a, &b, UINT64_MAX, 8);
	node_close_beside(&a);
	node_close_beside(&b);
}

const char *path_counter(enum path path)
{
	static const char *const names[] = {
		[PATH_MAPPED] = "bytes_mapped",
		[PATH_PROCESS_VM] = "bytes_process_vm",
		[PATH_RING] = "bytes_ring",
	};

	return names[path];
}

void warm_up(const struct node *node, enum ibv_wr_opcode opcode, size_t length)
{
	const char *counter = path_counter(expected_path);
	const uint64_t before = counter ? device_counter(node->context, counter) : 0;
	const int64_t deadline = clock_after(TEST_PATIENCE);

	do {
		require(clock_now() < deadline, "%s stays at %" PRIu64, counter, before);
		transfer(node, opcode, length);
	} while (counter && device_counter(node->context, counter) == before);
}

bool becomes_readable(int fd, int64_t patience)
{
	struct pollfd wait = { .fd = fd, .events = POLLIN };

	return TEMP_FAILURE_RETRY(poll(&wait, 1, (int)(patience / MILLISECOND))) > 0;
}

void set_nonblocking(int fd)
{
	assert_ok(fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK));
}

void expect_async_event(const struct node *node, enum ibv_event_type type, const void *object)
{
	struct ibv_async_event event;

	require(becomes_readable(node->context->async_fd, TEST_PATIENCE), "no event %u came", type);
	assert_ok(verbs->get_async_event(node->context, &event));
	verbs->ack_async_event(&event);
	assert_int_equal(event.event_type, type);
	assert_ptr_equal(event.element.qp, object);
}

void expect_no_async_event(const struct node *node)
{
	struct ibv_async_event event;

	set_nonblocking(node->context->async_fd);
	assert_int_equal(verbs->get_async_event(node->context, &event), -1);
	assert_int_equal(errno, EAGAIN);
	assert_false(becomes_readable(node->context->async_fd, 0));
}

void expect_cq_event(const struct node *node)
{
	struct ibv_cq *cq;
	void *cq_context;

	require(becomes_readable(node->channel->fd, TEST_PATIENCE), "no completion event came");
	assert_ok(verbs->get_cq_event(node->channel, &cq, &cq_context));
	verbs->ack_cq_events(cq, 1);
	assert_ptr_equal(cq, node->cq);
	assert_ptr_equal(cq_context, cq->cq_context);
}

struct ibv_wc sleep_until_success(const struct node *node)
{
	struct ibv_wc wc;

	while (!completion_take(node->cq, &wc)) {
		assert_ok(ibv_req_notify_cq(node->cq, 0));
		if (completion_take(node->cq, &wc))
			break;
		expect_cq_event(node);
	}
	assert_int_equal(wc.status, IBV_WC_SUCCESS);
	return wc;
}
