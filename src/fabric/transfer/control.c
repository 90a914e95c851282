#include "fabric/transfer/control.h"

#include "fabric/region.h"

#include <string.h>

int control_serve(struct endpoint *ep)
{
	const adv_op id =
		from_library(adv_serve(ep->adv, ADV_ANY_PEER, control_tag(CONTROL_ASK_NAME, 0),
				       NULL, ADV_OPTS(op, .ignore = CONTROL_SERVED_BITS)));

	return id < 0 ? (int)id : 0;
}

static adv_op send_control(struct endpoint *ep, adv_peer to, uint64_t tag, uint64_t word,
			   struct iovec payload, struct operation *op)
{
	return from_library(adv_sendv(ep->adv, to, tag, &payload, 1, op,
				      ADV_OPTS(op, .flags = ADV_QUEUE | ADV_IMM, .imm = word)));
}

static void answer_sent(struct endpoint *ep, struct operation *op,
			UNUSED const struct adv_event *event)
{
	operation_free(ep->domain, op);
}

/* With an `error`, its sentence is sent in place of `payload`. */
static void answer(struct endpoint *ep, const struct adv_event *question, int error,
		   struct iovec payload)
{
	const uint64_t tag = control_tag(CONTROL_ANSWER, question->tag);

	if (error)
		payload = (struct iovec){ (void *)error_sentence(),
					  strnlen(error_sentence(), SENTENCE_MAX) };

	struct operation *op = operation_new(ep, SENDING, 0, NULL, 0);
	adv_op id = 0;

	if (op && operation_copy_in(ep, op, &payload, 1, &payload) == 0)
		id = send_control(ep, question->peer, tag, (unsigned)-error, payload, op);
	else
		send_control(ep, question->peer, tag, FI_ENOMEM, (struct iovec){ 0 }, NULL);
	if (id > 0)
		operation_await(ep, op, id, answer_sent);
	else if (op)
		operation_free(ep->domain, op);
}

static void report_write(struct endpoint *ep, const struct adv_event *event, uint64_t kind,
			 uint64_t data)
{
	struct operation *op = operation_new(
		ep, RECEIVING, kind | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA, NULL, FI_COMPLETION);

	if (!op) { /* the entry cannot be lost in silence */
		log_failure(-FI_ENOMEM);
		adv_disconnect(ep->adv, event->peer, 0);
		return;
	}
	op->entry.len = event->tag & CONTROL_NUMBER_BITS;
	op->entry.data = data;
	if (ep->caps & FI_SOURCE)
		op->addr = peer_source(ep, event->peer);
	operation_report(ep, op);
}

void control_take(struct endpoint *ep, const struct adv_event *event)
{
	struct grant grant;
	uint64_t word = 0;

	adv_msg_imm(ep->adv, event->msg, &word);
	adv_msg_free(ep->adv, event->msg);
	switch (event->tag >> CONTROL_SHIFT) {
	case CONTROL_ASK_NAME:
		answer(ep, event, 0, (struct iovec){ &ep->name, sizeof(ep->name) });
		break;
	case CONTROL_ASK_KEY:
		answer(ep, event, region_grant(ep, word, &grant),
		       (struct iovec){ &grant, sizeof(grant) });
		break;
	case CONTROL_WRITTEN:
		report_write(ep, event, FI_RMA, word);
		break;
	default:
		report_write(ep, event, FI_ATOMIC, word);
	}
}

int control_ask(struct endpoint *ep, adv_peer peer, enum control_kind kind, uint64_t argument,
		done_function *done, struct operation **out)
{
	const uint64_t number = ++ep->questions;
	struct operation *op = operation_new(ep, RECEIVING, 0, NULL, 0);

	if (!op)
		return -FI_ENOMEM;

	adv_op id = operation_add_bounce(ep, op);

	if (id == 0)
		id = send_control(ep, peer, control_tag(kind, number), argument,
				  (struct iovec){ 0 }, NULL);
	if (id >= 0)
		id = from_library(adv_recv(ep->adv, peer, control_tag(CONTROL_ANSWER, number),
					   op->bounce, SENTENCE_MAX, op, NULL));
	if (id < 0) {
		operation_free(ep->domain, op);
		return (int)id;
	}
	op->peer = peer;
	operation_await(ep, op, id, done);
	*out = op;
	return 0;
}

int control_answer(struct endpoint *ep, const struct operation *op, const struct adv_event *event,
		   size_t length)
{
	if (event->status)
		return fail(-event->status, "%s", adv_explain(ep->adv, event));
	if (event->flags & ADV_HAS_IMM && event->imm)
		return fail(event->imm == FI_EACCES ? FI_EACCES : FI_EREMOTEIO,
			    "the peer has refused: %.*s", (int)event->len,
			    (const char *)op->bounce);
	if (event->len != length)
		return fail(EPROTO, "the peer has answered with %llu bytes, not %zu",
			    (unsigned long long)event->len, length);
	return 0;
}

void control_written(struct endpoint *ep, struct operation *op, const struct adv_event *event)
{
	if (event->status || !(op->flags & FI_REMOTE_CQ_DATA)) {
		operation_done(ep, op, event);
		return;
	}

	const enum control_kind kind = op->entry.flags & FI_RMA ? CONTROL_WRITTEN : CONTROL_CHANGED;

	operation_continued(ep, op,
			    send_control(ep, op->peer, control_tag(kind, op->entry.len),
					 op->entry.data, (struct iovec){ 0 }, op),
			    operation_done);
}
