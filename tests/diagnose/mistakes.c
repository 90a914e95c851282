/* Small wrong programs, one common mistake each. Usage: mistakes [NAME]; without one, it lists
 * them. */
#include "device/traffic.h"
#include "util/gid.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

enum { SIZE = 4000, PAGE = 4096 };

/* Two ends, with a region of SIZE bytes each. */
static struct node a, b;

static void fails(struct work work)
{
	assert_ok(work_post(&a, work));
	assert_int_not_equal(completion_await(a.cq).status, IBV_WC_SUCCESS);
}

static void is_refused(struct work work)
{
	assert_int_not_equal(work_post(&a, work), 0);
}

static struct work a_write(size_t length)
{
	return work_for(&a, IBV_WR_RDMA_WRITE, 1, 0, length);
}

static struct work a_send(size_t length)
{
	return work_for(&a, IBV_WR_SEND, 1, 0, length);
}

/* Connects again from RESET. */
static void reconnect(struct ibv_qp_attr of_a, struct ibv_qp_attr of_b)
{
	qp_move(a.qp, IBV_QPS_RESET);
	qp_move(b.qp, IBV_QPS_RESET);
	node_connect(&a, node_address(&b), of_a);
	node_connect(&b, node_address(&a), of_b);
}

static struct ibv_qp_attr impatient(void)
{
	struct ibv_qp_attr attr = connection_defaults();

	attr.timeout = 12;
	attr.retry_cnt = 1;
	return attr;
}

static struct ibv_qp_attr proper(void)
{
	struct ibv_qp_attr attr = connection_defaults();

	assert_true(route_through(a.context, 0, &attr.ah_attr));
	return attr;
}

/* Calls that are refused */

static void attribute_missing(void)
{
	struct ibv_qp_attr attr = proper();

	qp_move(a.qp, IBV_QPS_RESET);
	qp_advance(a.qp, attr, IBV_QPS_INIT);
	attr.qp_state = IBV_QPS_RTR;
	assert_true(verbs->modify_qp(
		a.qp, &attr, required_attributes(IBV_QPT_RC, IBV_QPS_RTR) & ~IBV_QP_MIN_RNR_TIMER));
}

static void state_skipped(void)
{
	qp_move(a.qp, IBV_QPS_RESET);
	assert_true(verbs->modify_qp(a.qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_RTS },
				     IBV_QP_STATE));
}

static void send_too_early(void)
{
	qp_move(a.qp, IBV_QPS_RESET);
	qp_advance(a.qp, proper(), IBV_QPS_INIT);
	is_refused(a_send(8));
}

static void receive_too_early(void)
{
	qp_move(a.qp, IBV_QPS_RESET);
	assert_true(try_receive(&a, 1, piece_of(a.mr, 0, 8)));
}

static void never_signalled(void)
{
	struct work work = a_write(8);

	work.wr.send_flags = 0;
	while (work_post(&a, work) == 0)
		continue;
}

static void too_many_receives(void)
{
	while (try_receive(&a, 1, piece_of(a.mr, 0, 8)) == 0)
		continue;
}

static void too_much_inline(void)
{
	struct work work = a_send(2000);

	work.wr.send_flags |= IBV_SEND_INLINE;
	is_refused(work);
}

static void remote_write_without_local(void)
{
	assert_null(verbs->reg_mr_iova2(a.pd, a.bytes, 8, 0, IBV_ACCESS_REMOTE_WRITE));
}

static void pd_freed_first(void)
{
	assert_true(verbs->dealloc_pd(a.pd));
}

static void cq_freed_first(void)
{
	assert_true(verbs->destroy_cq(a.cq));
}

static void port_zero(void)
{
	for (int i = 0; i < 1000; i++)
		assert_true(verbs->query_port(a.context, 0, &(struct ibv_port_attr){ 0 }));
}

static void address_without_grh(void)
{
	assert_null(verbs->create_ah(a.pd, &(struct ibv_ah_attr){ .port_num = PORT }));
}

/* Work that fails */

static void write_past_the_end(void)
{
	struct work work = a_write(SIZE);

	work.wr.wr.rdma.remote_addr += 96;
	fails(work);
}

static void rkey_deregistered(void)
{
	region_destroy(b.mr);
	b.mr = NULL;
	fails(a_write(8));
}

static void region_without_remote_write(void)
{
	region_destroy(b.mr);
	b.mr = region_create(b.pd, SIZE, IBV_ACCESS_LOCAL_WRITE);
	b.bytes = b.mr->addr;
	a.remote = node_address(&b);
	fails(a_write(8));
}

static void qp_without_remote_read(void)
{
	struct ibv_qp_attr closed = proper();

	closed.qp_access_flags = IBV_ACCESS_REMOTE_WRITE;
	reconnect(proper(), closed);
	fails(work_for(&a, IBV_WR_RDMA_READ, 1, 0, 8));
}

static void lkey_forgotten(void)
{
	struct work work = a_write(8);

	work.piece.lkey = 0;
	fails(work);
}

static void lkey_of_another_pd(void)
{
	struct ibv_pd *pd = made(verbs->alloc_pd(a.context));
	struct ibv_mr *mr = region_create(pd, SIZE, FULL_ACCESS);
	struct work work = a_write(8);

	work.piece = piece_of(mr, 0, 8);
	fails(work);
	region_destroy(mr);
	assert_ok(verbs->dealloc_pd(pd));
}

static void atomic_misaligned(void)
{
	fails(work_for(&a, IBV_WR_ATOMIC_FETCH_AND_ADD, 1, 4, 8));
}

static void receive_too_short(void)
{
	post_receive(&b, 1, 0, 10);
	fails(a_send(100));
}

static void no_receive(void)
{
	struct ibv_qp_attr attr = proper();

	attr.rnr_retry = 0;
	reconnect(attr, attr);
	fails(a_send(8));
}

static void waiting_for_ever(void)
{
	post(&a, IBV_WR_SEND, 1, 0, 8);
	pause();
}

static void peer_not_ready(void)
{
	reconnect(impatient(), impatient());
	qp_move(b.qp, IBV_QPS_RESET);
	qp_advance(b.qp, proper(), IBV_QPS_INIT);
	fails(a_write(8));
}

static void psn_mismatch(void)
{
	struct ibv_qp_attr other = impatient();

	other.rq_psn = 0x1234;
	reconnect(impatient(), other);
	fails(a_write(8));
}

static void posted_after_failure(void)
{
	lkey_forgotten();
	fails(a_write(8));
}

static void cq_never_polled(void)
{
	node_replace_cq(&a, 2);
	reconnect(proper(), proper());
	for (int i = 0; i < QUEUE_DEPTH / 2; i++)
		post(&a, IBV_WR_RDMA_WRITE, 1, 0, 8);
	expect_async_event(&a, IBV_EVENT_CQ_ERR, a.cq);
}

/* Datagrams that are dropped */

static void is_dropped(struct work work, const char *counter)
{
	const int64_t deadline = clock_after(TEST_PATIENCE);

	assert_ok(work_post(&a, work));
	expect_success(&a, 1);
	while (device_counter(b.context, counter) == 0) {
		require(clock_now() < deadline, "nothing counts as %s", counter);
		pause_for(MILLISECOND);
	}
}

static void datagram_wrong_qkey(void)
{
	struct work work = a_send(8);

	work.wr.wr.ud.remote_qkey = 0x11;
	post_receive(&b, 1, 0, 100);
	is_dropped(work, "dropped_wrong_qkey");
}

static void datagram_no_receive(void)
{
	is_dropped(a_send(8), "dropped_no_receive");
}

static void datagram_grh_forgotten(void)
{
	post_receive(&b, 1, 0, 100);
	transfer(&a, IBV_WR_SEND, 100);
	transfer(&a, IBV_WR_SEND, 8);
	expect_success(&b, 1);
}

/* What only --check finds */

static void none(void)
{
	deliver(&a, &b, 1, SIZE);
	node_settle(&b);
	transfer(&a, IBV_WR_RDMA_WRITE, SIZE);
	transfer(&a, IBV_WR_RDMA_READ, SIZE);

	/* A region whose ends, but not its middle, have been in others. */
	uint8_t *pages =
		mmap(NULL, 3 * (size_t)PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct work work = a_write(8);

	assert_ok(verbs->dereg_mr(region_register(a.pd, pages, 1, 0)));
	assert_ok(verbs->dereg_mr(region_register(a.pd, pages + 2 * (size_t)PAGE, 1, 0)));

	struct ibv_mr *whole = region_register(a.pd, pages, 3 * (size_t)PAGE, 0);

	work.piece = piece_of(whole, PAGE, 8);
	assert_ok(work_post(&a, work));
	expect_success(&a, 1);
	assert_ok(verbs->dereg_mr(whole));
}

static void buffer_reused_early(void)
{
	post_receive(&b, 1, 0, 100);
	post(&a, IBV_WR_SEND, 1, 0, 100);
	expect_success(&b, 1);
	node_settle(&a);
	a.bytes[50]++;
	expect_success(&a, 1);
}

static void fence_forgotten(void)
{
	post(&a, IBV_WR_RDMA_READ, 1, 0, 100);
	post(&a, IBV_WR_RDMA_WRITE, 2, 0, 100);
	expect_success(&a, 1);
	expect_success(&a, 2);
}

static void memory_mapped_anew(void)
{
	assert_ptr_equal(mmap(a.bytes, PAGE, PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
			 a.bytes);
	transfer(&a, IBV_WR_RDMA_WRITE, 100);
}

static void memory_unmapped(void)
{
	region_destroy(a.mr);
	a.bytes = pages_apart(PAGE);
	a.mr = region_register(a.pd, a.bytes, PAGE, IBV_ACCESS_LOCAL_WRITE);
	assert_ok(munmap(a.bytes, PAGE));
	fails(a_write(100));
	assert_ok(verbs->dereg_mr(a.mr));
	a.mr = NULL;
}

static void cq_too_small(void)
{
	node_replace_cq(&a, 4);
	reconnect(proper(), proper());
	transfer(&a, IBV_WR_RDMA_WRITE, 8);
}

static void event_unacknowledged(void)
{
	struct ibv_cq *cq;
	void *context;

	assert_ok(ibv_req_notify_cq(a.cq, 0));
	transfer(&a, IBV_WR_RDMA_WRITE, 8);
	assert_ok(verbs->get_cq_event(a.channel, &cq, &context));
	exit(EXIT_SUCCESS);
}

static void objects_leaked(void)
{
	node_close(&b);
	exit(EXIT_SUCCESS);
}

static void connected_without_grh(void)
{
	reconnect(connection_defaults(), proper());
}

static void mtus_differ(void)
{
	struct ibv_qp_attr narrow = proper();

	narrow.path_mtu = IBV_MTU_256;
	reconnect(proper(), narrow);
	transfer(&a, IBV_WR_RDMA_WRITE, 8);
	transfer(&a, IBV_WR_RDMA_WRITE, SIZE);
}

static void gids_differ(void)
{
	struct ibv_qp_attr astray = proper();

	astray.ah_attr.grh.dgid = (union ibv_gid){ .raw = { [10] = 0xff, 0xff, 127, 0, 0, 9 } };
	reconnect(proper(), astray);
	transfer(&a, IBV_WR_RDMA_WRITE, 8);
	transfer(&a, IBV_WR_RDMA_WRITE, 8);
}

static void memory_over_the_limit(void)
{
	const uid_t user = geteuid();

	assert_ok(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ 0 }));
	if (user == 0)
		assert_ok(seteuid(1));
	assert_ok(verbs->dereg_mr(region_register(a.pd, a.bytes, 8, 0)));
	assert_ok(seteuid(user));
}

static void read_depths_differ(void)
{
	struct ibv_qp_attr shallow = proper();

	shallow.max_dest_rd_atomic = 1;
	reconnect(proper(), shallow);
	transfer(&a, IBV_WR_RDMA_WRITE, 8);
	transfer(&a, IBV_WR_RDMA_READ, 8);
}

static void ip_versions_differ(void)
{
	static const union ibv_gid ipv4 = { .raw = { [10] = 0xff, 0xff, 127, 0, 0, 1 } };
	static const union ibv_gid ipv6 = { .raw = { [15] = 1 } };
	struct ibv_qp_attr mixed = proper();

	mixed.ah_attr.grh.dgid = gid_is_ipv4(&mixed.ah_attr.grh.dgid) ? ipv6 : ipv4;
	reconnect(mixed, proper());
}

static void datagram_qkey_privileged(void)
{
	const uid_t user = geteuid();

	if (user == 0)
		assert_ok(seteuid(1));
	assert_ok(verbs->modify_qp(a.qp, &(struct ibv_qp_attr){ .qkey = 0x80000001 }, IBV_QP_QKEY));
	assert_ok(seteuid(user));
}

static void atomic_buffer_too_long(void)
{
	transfer(&a, IBV_WR_ATOMIC_FETCH_AND_ADD, 16);
}

static void operation_not_requested(void)
{
	struct ibv_qp_init_attr_ex init = {
		.send_cq = a.cq,
		.recv_cq = a.cq,
		.cap = node_qp_defaults(&a).cap,
		.qp_type = IBV_QPT_RC,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.pd = a.pd,
		.send_ops_flags = IBV_QP_EX_WITH_SEND,
	};

	assert_ok(verbs->destroy_qp(a.qp));
	a.qp = made(ibv_create_qp_ex(a.context, &init));
	reconnect(proper(), proper());

	struct ibv_qp_ex *builder = made(verbs->qp_to_qp_ex(a.qp));

	ibv_wr_start(builder);
	builder->wr_id = 1;
	builder->wr_flags = IBV_SEND_SIGNALED;
	ibv_wr_rdma_write(builder, a.remote.rkey, a.remote.memory);
	ibv_wr_set_sge(builder, a.mr->lkey, (uintptr_t)a.bytes, 8);
	assert_ok(ibv_wr_complete(builder));
	expect_success(&a, 1);
}

static void field_not_requested(void)
{
	struct ibv_cq_ex *cq =
		made(ibv_create_cq_ex(a.context, &(struct ibv_cq_init_attr_ex){ .cqe = CQ_DEPTH }));
	struct ibv_cq *plain = a.cq;

	a.cq = ibv_cq_ex_to_cq(cq);

	struct ibv_qp_init_attr init = node_qp_defaults(&a);

	node_replace_qp(&a, &init);
	assert_ok(verbs->destroy_cq(plain));
	reconnect(proper(), proper());
	assert_ok(work_post(&a, a_write(8)));
	while (ibv_start_poll(cq, &(struct ibv_poll_cq_attr){ 0 }) == ENOENT)
		;
	assert_int_equal(ibv_wc_read_qp_num(cq), a.qp->qp_num);
	ibv_end_poll(cq);
}

#define MISTAKE(name) \
	{ \
#name, name \
	}

static const struct {
	const char *name;
	void (*make)(void);
} mistakes[] = {
	MISTAKE(attribute_missing),
	MISTAKE(state_skipped),
	MISTAKE(send_too_early),
	MISTAKE(receive_too_early),
	MISTAKE(never_signalled),
	MISTAKE(too_many_receives),
	MISTAKE(too_much_inline),
	MISTAKE(remote_write_without_local),
	MISTAKE(pd_freed_first),
	MISTAKE(cq_freed_first),
	MISTAKE(port_zero),
	MISTAKE(address_without_grh),
	MISTAKE(write_past_the_end),
	MISTAKE(rkey_deregistered),
	MISTAKE(region_without_remote_write),
	MISTAKE(qp_without_remote_read),
	MISTAKE(lkey_forgotten),
	MISTAKE(lkey_of_another_pd),
	MISTAKE(atomic_misaligned),
	MISTAKE(receive_too_short),
	MISTAKE(no_receive),
	MISTAKE(waiting_for_ever),
	MISTAKE(peer_not_ready),
	MISTAKE(psn_mismatch),
	MISTAKE(posted_after_failure),
	MISTAKE(cq_never_polled),
	MISTAKE(datagram_wrong_qkey),
	MISTAKE(datagram_no_receive),
	MISTAKE(datagram_grh_forgotten),
	MISTAKE(none),
	MISTAKE(buffer_reused_early),
	MISTAKE(fence_forgotten),
	MISTAKE(memory_mapped_anew),
	MISTAKE(memory_unmapped),
	MISTAKE(cq_too_small),
	MISTAKE(event_unacknowledged),
	MISTAKE(objects_leaked),
	MISTAKE(connected_without_grh),
	MISTAKE(mtus_differ),
	MISTAKE(gids_differ),
	MISTAKE(memory_over_the_limit),
	MISTAKE(read_depths_differ),
	MISTAKE(ip_versions_differ),
	MISTAKE(datagram_qkey_privileged),
	MISTAKE(atomic_buffer_too_long),
	MISTAKE(operation_not_requested),
	MISTAKE(field_not_requested),
};

static void run(const char *name, void (*make)(void))
{
	const enum ibv_qp_type type = strstr(name, "datagram") ? IBV_QPT_UD : IBV_QPT_RC;

	harness_leave();
	rig_init();
	node_open_as(&a, type, SIZE);
	node_open_as(&b, type, SIZE);
	nodes_connect(&a, &b, proper());
	make();
	pair_close(&a, &b);
}

int main(int argc, char **argv)
{
	for (size_t i = 0; i < ARRAY_SIZE(mistakes); i++) {
		if (argc < 2) {
			puts(mistakes[i].name);
		} else if (strcmp(argv[1], mistakes[i].name) == 0) {
			run(mistakes[i].name, mistakes[i].make);
			return EXIT_SUCCESS;
		}
	}
	return argc < 2 ? EXIT_SUCCESS : EXIT_FAILURE;
}
