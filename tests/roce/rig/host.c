#include "roce/rig/host.h"

#include "link/common/settings.h"

#include <arpa/inet.h>

enum { FIRST_SOURCE_PORT = 50000 };

/* Each host has a PD and a region of its own here. */
static struct rights rights;

union ibv_gid host_address(uint32_t number, bool ipv6)
{
	if (ipv6)
		return (union ibv_gid){ .raw = { 0xfd, [15] = (uint8_t)(number + 1) } };
	return gid_from_ipv4((struct in_addr){ htonl(0xc0000201 + number) });
}

uint32_t host_qpn(uint32_t number, uint32_t index)
{
	return (number + 1) << QPN_SLOT_SHIFT | index;
}

static int prepare(struct roce_core *core, struct ip_info *ip, uint32_t qpn)
{
	(void)qpn;
	ip->source_port = (uint16_t)(FIRST_SOURCE_PORT + core->shard->number);
	ip->port = ROCE_UDP_PORT;
	return 0;
}

void host_open(struct shard *host, struct host_options options)
{
	const uint32_t pd = options.number + 1;
	struct region *region = &rights.regions[pd];

	memset(host, 0, offsetof(struct shard, core.batch.bursts));
	host->address = host_address(options.number, options.ipv6);
	host->number = options.number;
	host->key = pd << KEY_TAG_BITS | 1;
	host->memory = options.memory;
	host->core.shard = host;
	host->core.prepare = prepare;
	host->core.window_limit = options.window_limit;
	host->core.batch.send = options.send;
	host->core.batch.segments = options.segments;
	region->pd = pd;
	region->access = ACCESS_BY_LKEY | IBV_ACCESS_LOCAL_WRITE;
	region->iova = HOST_IOVA;
	region->length = options.memory_size;
	region->base = (uintptr_t)options.memory;
	region->key = host->key;
}

void host_close(struct shard *host)
{
	struct roce_core *core = &host->core;

	for (uint32_t i = 0; i < host->qp_count; i++) {
		timer_stop(&core->timers, &host->qps[i].retry);
		core_disconnect(&host->qps[i].sq);
	}
	host->qp_count = 0;
	require(list_empty(&core->paths) && core->held_bytes == 0 && !core_keeps_some(core) &&
			timers_next(&core->timers) == NEVER,
		"the core holds on to a connection that has gone");
}

struct qp *host_connect(struct shard *host, struct qp_options options)
{
	const struct route route = { .ip = { .source = host->address, .destination = options.peer },
				     .mtu = options.mtu,
				     .remote = true };
	struct qp *qp = &host->qps[host->qp_count];

	qp->host = host;
	qp->timeout = INT64_C(4096) << 14;
	qp->sq = (struct send_queue){ .wqes = qp->wqes,
				      .stride = WQE_STRIDE,
				      .mask = QUEUE_DEPTH - 1,
				      .psn = options.psn,
				      .qpn = host_qpn(host->number, host->qp_count++),
				      .peer_qpn = options.peer_qpn,
				      .pd = host->number + 1,
				      .rights = &rights,
				      .transport = (uint8_t)options.transport,
				      .read_depth = options.read_depth };
	qp->target.route = route;
	qp->target.peer_qpn = options.peer_qpn;
	qp->target.sequence.expected = options.expected_psn;
	require(core_connect(&host->core, &qp->sq, &route, options.expected_psn) == 0,
		"cannot connect");
	return qp;
}

static void audit_qp(const struct qp *qp)
{
	const struct send_queue *sq = &qp->sq;
	const struct sending *sending = &sq->roce->sending;

	require(sending->next - sending->oldest <= sending->newest - sending->oldest,
		"PSNs are out of order");
	require(sq->next - sq->done <= qp->posted - sq->done, "positions are out of order");
	require(sending->fetches <= max_u32(sq->read_depth, 1), "%u fetches are in flight",
		sending->fetches);
	require(sending->next == sending->oldest || sending->timer.running,
		"packets are in flight with no timer");
}

void host_audit(const struct shard *host)
{
	for (uint32_t i = 0; i < host->qp_count; i++)
		audit_qp(&host->qps[i]);
	list_for_each(struct path, path, &host->core.paths, node) {
		uint32_t in_flight = 0;

		for (uint32_t i = 0; i < host->qp_count; i++) {
			const struct roce_connection *each = host->qps[i].sq.roce;

			if (each->path == path)
				in_flight +=
					(each->sending.next - each->sending.oldest) * each->mtu;
		}
		require(path->in_flight == in_flight, "a path counts %u bytes in flight, not %u",
			path->in_flight, in_flight);
		require(path->window > 0 && path->window <= path->limit, "a window is %u",
			path->window);
	}
}

static struct qp *qp_of(const struct send_queue *sq)
{
	return container_of(sq, struct qp, sq);
}

static void run(struct qp *qp)
{
	qp->sq.limit = qp->posted;
	core_transmit(&qp->sq);
}

void qp_post(struct qp *qp, const struct wqe *wqe, uint64_t iova, uint32_t split)
{
	require(!qp->failed && qp->posted - qp->sq.done < QUEUE_DEPTH, "cannot post");

	struct wqe *entry = sq_wqe(&qp->sq, qp->posted++);

	memcpy(entry, wqe, sizeof(*wqe));
	entry->sge_count = WQE_SGES;
	entry->sge[0] = (struct ibv_sge){ iova, split, qp->host->key };
	entry->sge[1] = (struct ibv_sge){ iova + split, wqe->length - split, qp->host->key };
	if (!qp->retry.running)
		run(qp);
}

static void enter_error(struct qp *qp)
{
	qp->failed = true;
	core_halt(&qp->sq);
	timer_stop(&qp->host->core.timers, &qp->retry);
	qp->sq.done = qp->sq.next = qp->sq.limit = qp->posted;
}

static struct qp *qp_with_wqe(const struct send_queue *sq)
{
	require(sq->done != qp_of(sq)->posted, "an upcall is about work that is not there");
	return qp_of(sq);
}

void requester_complete(struct send_queue *sq)
{
	struct qp *qp = qp_with_wqe(sq);
	const struct wqe *wqe = sq_wqe(sq, sq->done++);

	qp->timeouts = 0;
	if (qp->hooks)
		qp->hooks->completed(qp, wqe);
}

void requester_fail(struct send_queue *sq, enum ibv_wc_status status)
{
	qp_with_wqe(sq)->status = status;
	enter_error(qp_of(sq));
}

void requester_execute(struct send_queue *sq)
{
	require(wqe_is_local(sq_wqe(sq, sq->done)), "local work runs out of turn");
	requester_complete(sq);
}

static void try_again(struct timer *timer)
{
	run(container_of(timer, struct qp, retry));
}

void requester_refused(struct send_queue *sq, enum ack_code ack)
{
	struct qp *qp = qp_with_wqe(sq);
	struct roce_core *core = &qp->host->core;

	if (ack < NAK_NO_RECEIVE) {
		requester_fail(sq, ack == NAK_INVALID	  ? IBV_WC_REM_INV_REQ_ERR
				   : ack == NAK_NO_ACCESS ? IBV_WC_REM_ACCESS_ERR
							  : IBV_WC_REM_OP_ERR);
		return;
	}
	qp->refusals++;
	core_halt(sq);
	sq->next = sq->limit = sq->done;
	sq->offset = 0;
	sq->psn = sq_wqe(sq, sq->done)->psn;
	timer_start(&core->timers, &qp->retry, core->now + RNR_DELAY, try_again);
}

int64_t requester_timeout(const struct send_queue *sq)
{
	return qp_of(sq)->timeout;
}

bool requester_timed_out(struct send_queue *sq)
{
	if (qp_with_wqe(sq)->timeouts++ < RETRY_COUNT)
		return true;
	requester_fail(sq, IBV_WC_RETRY_EXC_ERR);
	return false;
}

void requester_heard(struct send_queue *sq)
{
	qp_of(sq)->timeouts = 0;
}

static struct qp *open_qp(struct shard *host, uint32_t qpn)
{
	const uint32_t index = qpn - host_qpn(host->number, 0);

	return index < host->qp_count && !host->qps[index].failed ? &host->qps[index] : NULL;
}

struct send_queue *responder_open_sq(struct shard *shard, uint32_t qpn)
{
	struct qp *qp = open_qp(shard, qpn);

	return qp ? &qp->sq : NULL;
}

struct remote_target *responder_remote_target(struct shard *shard, uint32_t qpn)
{
	struct qp *qp = open_qp(shard, qpn);

	return qp && qp->sq.transport == IBV_QPT_XRC_SEND ? &qp->target : NULL;
}

struct qp *responder_find(struct shard *shard, struct destination to, enum ack_code *ack)
{
	struct qp *qp = open_qp(shard, to.qpn);

	*ack = ACK_NONE;
	require(!qp || qp->sq.transport == to.transport, "a request is of another transport");
	return qp;
}

static enum ack_code reject(struct qp *qp, enum ack_code ack)
{
	if (qp->sq.transport != IBV_QPT_UC)
		enter_error(qp);
	return ack;
}

enum ack_code responder_reject(struct qp *qp)
{
	return reject(qp, NAK_INVALID);
}

static bool uses_receive(uint8_t opcode)
{
	return opcode_is_send(opcode) || opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

static void change_word(uint8_t *bytes, uint8_t opcode, void *data)
{
	uint64_t operands[2], word;

	memcpy(operands, data, sizeof(operands));
	memcpy(&word, bytes, sizeof(word));
	memcpy(data, &word, sizeof(word));
	if (opcode == IBV_WR_ATOMIC_WRITE)
		word = operands[0];
	else if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		word += operands[0];
	else if (word == operands[0])
		word = operands[1];
	memcpy(bytes, &word, sizeof(word));
}

static bool access_memory(const struct qp *qp, const struct request *request, void *data)
{
	const struct keyed_range range = { request->address, request->total, request->rkey };
	uint64_t address;

	/* The device checks the whole range only, and relies on this. */
	require(range_fits(request->offset, request->length, request->total),
		"a fragment lies outside its message");
	if (request->total == 0)
		return true;
	if (!region_resolve(&rights, qp->sq.pd, 0, range, &address))
		return false;

	uint8_t *bytes = pointer_from(address + request->offset);

	if (request->opcode == IBV_WR_RDMA_READ)
		memcpy(data, bytes, request->length);
	else if (opcode_is_write(request->opcode))
		memcpy(bytes, data, request->length);
	else
		change_word(bytes, request->opcode, data);
	return true;
}

enum ack_code responder_place(struct qp *qp, const struct request *request, void *data)
{
	require(request->offset == qp->arrived ||
			(request->offset == 0 && qp->sq.transport == IBV_QPT_UC),
		"a fragment starts at %u, not %u", request->offset, qp->arrived);
	if (uses_receive(request->opcode) && qp->receives == 0)
		return NAK_NO_RECEIVE + RNR_TIMER_CODE;
	if (!opcode_is_send(request->opcode))
		return access_memory(qp, request, data) ? ACK_OK : reject(qp, NAK_NO_ACCESS);
	if (request->total > qp->receive_size)
		return reject(qp, NAK_INVALID);
	memcpy(qp->receive + request->offset, data, request->length);
	return ACK_OK;
}

void responder_commit(struct qp *qp, const struct request *request)
{
	qp->arrived = request->offset + request->length;
	if (qp->arrived == request->total) {
		qp->arrived = 0;
		qp->receives -= uses_receive(request->opcode);
	}
	if (qp->hooks && qp->hooks->committed)
		qp->hooks->committed(qp, request);
}

enum ack_code responder_read_again(struct qp *qp, const struct request *request, void *data)
{
	require(request->opcode == IBV_WR_RDMA_READ, "only a read is served again");
	return access_memory(qp, request, data) ? ACK_OK : NAK_NO_ACCESS;
}

/* It has one UD QP, after the others. */
bool responder_take_datagram(struct shard *shard, uint32_t qpn, uint32_t source_qpn,
			     const struct request *request, const uint8_t *data)
{
	(void)source_qpn;
	if (qpn != host_qpn(shard->number, HOST_QPS))
		return false;
	memcpy(shard->memory, data, request->length);
	return true;
}
