#include "rig.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/uio.h>

enum { EXIT_SKIPPED = 77 };

const struct adv_verbs *verbs;
enum path expected_path;

static void probe_parent(struct peer *parent, void *address)
{
	uint8_t byte;
	const struct iovec local = { &byte, 1 }, remote = { address, 1 };
	bool permitted = process_vm_readv(parent->pid, &local, 1, &remote, 1, 0) == 1;

	peer_send(parent, &permitted, sizeof(permitted));
}

static bool host_permits_process_vm(void)
{
	bool permitted = false;

	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);

	struct peer child = peer_start(probe_parent, &permitted);

	peer_receive(&child, &permitted, sizeof(permitted));
	peer_join(&child);
	return permitted;
}

static enum path path_named(const char *name)
{
	if (!name)
		return PATH_UNSPECIFIED;
	if (strcmp(name, "mapped") == 0)
		return PATH_MAPPED;
	if (strcmp(name, "process_vm") == 0)
		return PATH_PROCESS_VM;
	require(strcmp(name, "ring") == 0, "ADVERB_TEST_PATH names no path: %s", name);
	return PATH_RING;
}

void rig_init(void)
{
	verbs = adv_device_verbs();
	expected_path = path_named(getenv("ADVERB_TEST_PATH"));
	if (expected_path != PATH_PROCESS_VM)
		return;
	setenv("ADVERB_ALLOW_PTRACE", "on", 1);
	if (!host_permits_process_vm()) {
		puts("skipped: this host refuses process_vm_readv");
		exit(EXIT_SKIPPED);
	}
}

struct ibv_context *context_try_open(void)
{
	struct ibv_device **list = verbs->get_device_list(NULL);

	assert_non_null(list);

	struct ibv_context *context = verbs->open_device(list[0]);
	int code = errno;

	verbs->free_device_list(list);
	errno = code;
	return context;
}

struct ibv_device_attr device_limits(struct ibv_context *context)
{
	struct ibv_device_attr limits;

	assert_ok(verbs->query_device(context, &limits));
	return limits;
}

uint64_t device_counter(struct ibv_context *context, const char *name)
{
	for (unsigned i = 0;; i++) {
		const char *listed;
		uint64_t value;

		require(adv_device_counter(context, i, &listed, &value) == 0, "no counter %s",
			name);
		if (strcmp(listed, name) == 0)
			return value;
	}
}

void *made(void *object)
{
	require(object, "%s", adv_device_last_error());
	return object;
}

struct ibv_mr *region_register(struct ibv_pd *pd, void *bytes, size_t size, unsigned access)
{
	return made(verbs->reg_mr_iova2(pd, bytes, size, (uintptr_t)bytes, access));
}

struct ibv_mr *region_create(struct ibv_pd *pd, size_t size, unsigned access)
{
	if (expected_path == PATH_MAPPED)
		return made(adv_device_alloc_mr(pd, size, access));

	void *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	require(bytes != MAP_FAILED, "mmap: %m");
	return region_register(pd, bytes, size, access);
}

uint8_t *pages_apart(size_t size)
{
	const int flags = MAP_PRIVATE | MAP_ANONYMOUS;
	uint8_t *usual = mmap(NULL, size, PROT_NONE, flags, -1, 0);

	require(usual != MAP_FAILED, "mmap: %m");
	munmap(usual, size);

	uint8_t *bytes =
		mmap(usual - (UINT64_C(16) << 30), size, PROT_READ | PROT_WRITE, flags, -1, 0);

	require(bytes != MAP_FAILED, "mmap: %m");
	return bytes;
}

void region_destroy(struct ibv_mr *mr)
{
	void *bytes = mr->addr;
	size_t size = mr->length;

	assert_ok(verbs->dereg_mr(mr));
	if (expected_path != PATH_MAPPED)
		munmap(bytes, size);
}

struct ibv_qp_init_attr node_qp_defaults(const struct node *node)
{
	return (struct ibv_qp_init_attr){
		.qp_type = node->type,
		.srq = node->srq,
		.send_cq = node->cq,
		.recv_cq = node->cq,
		.cap = { QUEUE_DEPTH, QUEUE_DEPTH, QUEUE_SGES, QUEUE_SGES, QUEUE_INLINE },
	};
}

void node_replace_qp(struct node *node, struct ibv_qp_init_attr *init)
{
	if (node->qp)
		assert_ok(verbs->destroy_qp(node->qp));
	node->qp = made(verbs->create_qp(node->pd, init));
}

void node_replace_cq(struct node *node, int depth)
{
	struct ibv_cq *old = node->cq;

	node->cq = made(verbs->create_cq(node->context, depth, node, node->channel, 0));

	struct ibv_qp_init_attr init = node_qp_defaults(node);

	node_replace_qp(node, &init);
	if (old)
		assert_ok(verbs->destroy_cq(old));
}

static void add_region(struct node *node, size_t size)
{
	node->mr = region_create(node->pd, size, FULL_ACCESS);
	node->bytes = node->mr->addr;
}

void node_open(struct node *node, size_t size)
{
	node_open_as(node, IBV_QPT_RC, size);
}

void node_open_as(struct node *node, enum ibv_qp_type type, size_t size)
{
	*node = (struct node){ .context = made(context_try_open()), .type = type };
	node->pd = made(verbs->alloc_pd(node->context));
	node->channel = made(verbs->create_comp_channel(node->context));
	node_replace_cq(node, CQ_DEPTH);
	add_region(node, size);
}

void node_open_beside(struct node *node, const struct node *first, size_t size)
{
	*node = *first;
	node->srq = NULL;
	node->ah = NULL;

	struct ibv_qp_init_attr init = node_qp_defaults(node);

	node->qp = made(verbs->create_qp(node->pd, &init));
	add_region(node, size);
}

void node_close_beside(struct node *node)
{
	if (node->qp)
		assert_ok(verbs->destroy_qp(node->qp));
	if (node->srq)
		assert_ok(verbs->destroy_srq(node->srq));
	if (node->ah)
		assert_ok(verbs->destroy_ah(node->ah));
	if (node->mr)
		region_destroy(node->mr);
}

void node_close(struct node *node)
{
	node_close_beside(node);
	assert_ok(verbs->destroy_cq(node->cq));
	assert_ok(verbs->destroy_comp_channel(node->channel));
	assert_ok(verbs->dealloc_pd(node->pd));
	assert_ok(verbs->close_device(node->context));
}

void node_settle(const struct node *node)
{
	qp_attributes(node->qp);
}

struct ibv_qp_attr connection_defaults(void)
{
	return (struct ibv_qp_attr){
		.port_num = PORT,
		.qp_access_flags = REMOTE_ACCESS,
		.qkey = QKEY,
		.ah_attr.port_num = PORT,
		.path_mtu = IBV_MTU_1024,
		/* Shortly before the numbers wrap. */
		.rq_psn = 0xfffff0,
		.sq_psn = 0xfffff0,
		.max_rd_atomic = READ_DEPTH,
		.max_dest_rd_atomic = READ_DEPTH,
		.min_rnr_timer = 8, /* 0.16 ms */
		.timeout = 21,	    /* 8.6 s */
		.retry_cnt = 7,
		.rnr_retry = RNR_FOR_EVER,
	};
}

int required_attributes(enum ibv_qp_type type, enum ibv_qp_state state)
{
	enum {
		PLACE = IBV_QP_PKEY_INDEX | IBV_QP_PORT,
		RIGHTS = PLACE | IBV_QP_ACCESS_FLAGS,
		PATH = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN,
		RESPONDER = PATH | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
		REQUESTER = IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_RETRY_CNT |
			    IBV_QP_RNR_RETRY | IBV_QP_TIMEOUT,
	};
	static const int steps[][IBV_QPS_ERR + 1] = {
		[IBV_QPT_RC] = { 0, RIGHTS, RESPONDER, REQUESTER },
		[IBV_QPT_UC] = { 0, RIGHTS, PATH, IBV_QP_SQ_PSN },
		[IBV_QPT_UD] = { 0, PLACE | IBV_QP_QKEY, 0, IBV_QP_SQ_PSN },
		[IBV_QPT_XRC_SEND] = { 0, RIGHTS, PATH, REQUESTER },
		[IBV_QPT_XRC_RECV] = { 0, RIGHTS, RESPONDER, IBV_QP_SQ_PSN | IBV_QP_TIMEOUT },
	};

	return IBV_QP_STATE | steps[type][state];
}

static void modify(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	require(verbs->modify_qp(qp, attr, mask) == 0, "%s", adv_device_last_error());
}

void qp_advance(struct ibv_qp *qp, struct ibv_qp_attr attr, enum ibv_qp_state goal)
{
	for (attr.qp_state = qp_state(qp) + 1; attr.qp_state <= goal; attr.qp_state++)
		modify(qp, &attr, required_attributes(qp->qp_type, attr.qp_state));
}

void qp_move(struct ibv_qp *qp, enum ibv_qp_state state)
{
	modify(qp, &(struct ibv_qp_attr){ .qp_state = state }, IBV_QP_STATE);
}

void qp_set_timeout(struct ibv_qp *qp, uint8_t timeout, uint8_t retry_count)
{
	qp_move(qp, IBV_QPS_SQD);
	modify(qp, &(struct ibv_qp_attr){ .timeout = timeout, .retry_cnt = retry_count },
	       IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT);
	qp_move(qp, IBV_QPS_RTS);
}

void qp_prepare_for_death(struct ibv_qp *qp)
{
	if (on_udp())
		qp_set_timeout(qp, 14, 3);
}

struct ibv_qp_attr qp_attributes(struct ibv_qp *qp)
{
	const int everything = (IBV_QP_DEST_QPN << 1) - 1;
	struct ibv_qp_attr attr = { 0 };
	struct ibv_qp_init_attr init;

	assert_ok(verbs->query_qp(qp, &attr, everything, &init));
	return attr;
}

enum ibv_qp_state qp_state(struct ibv_qp *qp)
{
	return qp_attributes(qp).qp_state;
}

bool route_through(struct ibv_context *context, uint32_t index, struct ibv_ah_attr *route)
{
	struct ibv_gid_entry entry;

	if (verbs->query_gid_ex(context, PORT, index, &entry, 0))
		return false;
	*route = (struct ibv_ah_attr){
		.grh = { .dgid = entry.gid, .sgid_index = (uint8_t)index, .hop_limit = 1 },
		.is_global = 1,
		.port_num = PORT,
	};
	return true;
}

struct ibv_qp_attr as_stranger(const struct node *node, struct ibv_qp_attr attr)
{
	if (on_udp()) /* GID 0 is not the loopback address, which is the default */
		assert_true(route_through(node->context, 0, &attr.ah_attr));
	return attr;
}

struct address node_address(const struct node *node)
{
	uint32_t srq_number = 0;

	if (node->type == IBV_QPT_XRC_RECV)
		assert_ok(ibv_get_srq_num(node->srq, &srq_number));
	return (struct address){ (uintptr_t)node->bytes, node->mr->rkey, node->qp->qp_num,
				 srq_number };
}

void node_connect(struct node *node, struct address remote, struct ibv_qp_attr attr)
{
	node->remote = remote;
	attr.dest_qp_num = remote.qp_number;
	qp_advance(node->qp, attr, IBV_QPS_RTS);
	if (node->type != IBV_QPT_UD)
		return;
	if (!attr.ah_attr.is_global)
		assert_true(route_through(node->context, 0, &attr.ah_attr));
	if (node->ah)
		assert_ok(verbs->destroy_ah(node->ah));
	node->ah = made(verbs->create_ah(node->pd, &attr.ah_attr));
}

void node_connect_to_peer(struct node *node, struct peer *peer)
{
	struct address mine = node_address(node), theirs;

	peer_exchange(peer, &mine, &theirs, sizeof(mine));
	node_connect(node, theirs, connection_defaults());
	peer_meet(peer);
}

void nodes_connect(struct node *a, struct node *b, struct ibv_qp_attr attr)
{
	node_connect(a, node_address(b), attr);
	node_connect(b, node_address(a), attr);
}

void pair_open_apart(struct node *a, struct node *b, size_t size)
{
	node_open(a, size);
	node_open(b, size);
}

void pair_open(struct node *a, struct node *b, size_t size)
{
	pair_open_as(a, b, IBV_QPT_RC, size);
}

void pair_open_as(struct node *a, struct node *b, enum ibv_qp_type type, size_t size)
{
	node_open_as(a, type, size);
	node_open_as(b, type, size);
	nodes_connect(a, b, connection_defaults());
}

void pair_close(struct node *a, struct node *b)
{
	node_close(a);
	node_close(b);
}
