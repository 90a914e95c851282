#include "msg/atomic.h"

#include "msg/endpoint.h"
#include "msg/mem.h"

void atomic_ask(struct op *op)
{
	struct conn *conn = op->conn;
	uint8_t *body = outbox_add(conn, PACKET_ATOMIC, 0, (uint64_t)op_id(op), ATOMIC_BODY);

	if (!body) {
		op_stop(op, negative_errno(), false);
		return;
	}
	atomic_request_encode(body, &op->atomic);
	op->state = OP_STARTED;
	op->transfer.asked = true;
	conn->bulk.asked++;
	outbox_push(conn);
}

static uint64_t carry_out(const struct atomic_request *request)
{
	_Atomic uint64_t *word = pointer_from(request->address);
	uint64_t old = request->expected;

	if (!request->swaps)
		return atomic_fetch_add(word, request->operand);
	atomic_compare_exchange_strong(word, &old, request->operand);
	return old;
}

const char *atomic_take_request(struct conn *conn, uint64_t id, const uint8_t *body)
{
	struct atomic_request request;
	const char *fault = atomic_request_decode(body, &request);

	if (fault || conn->state >= CONN_ENDING)
		return fault;

	const struct adv_mem *mem = mem_named(conn->ep, request.region);
	const bool allowed =
		mem &&
		mem_holds(mem, &(struct iovec){ pointer_from(request.address), ATOMIC_WORD }, 1);
	uint8_t *answer =
		outbox_add(conn, PACKET_OLD_VALUE, allowed ? 0 : PACKET_ABANDONED, id, ATOMIC_WORD);

	if (!answer) {
		conn_fail(conn, negative_errno());
		return NULL;
	}
	put_le64(answer, allowed ? carry_out(&request) : 0);
	outbox_push(conn);
	return NULL;
}

const char *atomic_take_answer(struct conn *conn, const struct packet *packet, const uint8_t *body)
{
	if (!op_was_issued(conn->ep, (adv_op)packet->tag))
		return "a reply names an operation that never existed";

	struct op *op = op_find(conn->ep, (adv_op)packet->tag);
	const bool refused = packet->flags & PACKET_ABANDONED;

	if (!op || op->state == OP_DONE) /* the answer has crossed our cancel */
		return NULL;
	if (op->state != OP_STARTED || op->conn != conn || !op->transfer.asked)
		return "a reply names an operation that does not expect it";
	if (!refused) {
		op->event.body.old = get_le64(body);
		op->event.body.len = ATOMIC_WORD;
	}
	op_finish(conn->ep, op, refused ? -EACCES : 0);
	bulk_push(conn);
	return NULL;
}
