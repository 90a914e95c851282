#include "fabric/transfer/operation.h"

#include <stdio.h>
#include <string.h>

void operations_free(struct domain *domain, struct list *list)
{
	list_for_each(struct operation, op, list, node)
		operation_free(domain, op);
	*list = (struct list){ 0 };
}

int operation_add_bounce(struct endpoint *ep, struct operation *op)
{
	op->bounce = pool_take(&ep->domain->bounces, BOUNCE_SIZE);
	return op->bounce ? 0 : fail(FI_ENOMEM, "no memory for a bounce buffer");
}

int operation_copy_in(struct endpoint *ep, struct operation *op, const struct iovec *iov,
		      size_t count, struct iovec *copy)
{
	const size_t length = iov_length(iov, count);

	if (length > INJECT_MAX)
		return fail(FI_EINVAL, "%zu bytes are more than the inject_size of %d", length,
			    INJECT_MAX);
	if (operation_add_bounce(ep, op))
		return -FI_ENOMEM;

	char *end = op->bounce;

	for (size_t i = 0; i < count; i++) {
		if (iov[i].iov_len > 0)
			end = mempcpy(end, iov[i].iov_base, iov[i].iov_len);
	}
	*copy = (struct iovec){ op->bounce, length };
	return 0;
}

/* Most errno values are libfabric's too. */
static int fabric_error(int error)
{
	switch (-error) {
	case ERANGE:
		return -FI_EACCES;
	case ENOTCONN:
	case ESTALE:
		return -FI_ECONNRESET;
	case ENOMSG: /* to libfabric, a peek that has found nothing */
	case EPROTO:
		return -FI_EREMOTEIO;
	default:
		return error;
	}
}

void operation_fail(struct endpoint *ep, struct operation *op, int error, const char *sentence)
{
	/* MPI libraries print no sentence of a provider's, so it goes to the log as well. */
	if (error != -FI_ECANCELED)
		FI_WARN(&provider, FI_LOG_EP_DATA, "%s\n", sentence);
	counter_count(ep->counters[op->direction], false);
	if (op->bounce || operation_add_bounce(ep, op) == 0)
		snprintf(op->bounce, SENTENCE_MAX, "%s", sentence);
	op->error = -fabric_error(error);
	if (op->error != FI_ETRUNC)
		op->overflow = 0;
	op->flags |= FI_COMPLETION;
	operation_report(ep, op);
}

void operation_done(struct endpoint *ep, struct operation *op, const struct adv_event *event)
{
	if (likely(event->status == 0))
		operation_succeed(ep, op);
	else
		operation_fail(ep, op, event->status, adv_explain(ep->adv, event));
}

static bool is_callers_to_handle(int error)
{
	return error == -FI_EAGAIN || error == -FI_EINVAL || error == -FI_ENOMEM ||
	       error == -FI_EOPNOTSUPP;
}

int operation_refused(struct endpoint *ep, struct operation *op, int error)
{
	const char *cause = error == -ENOTCONN ? peer_failure(ep, op->addr) : NULL;

	if (is_callers_to_handle(error) || op->flags & NO_CONTEXT) {
		operation_free(ep->domain, op);
		return cause ? fail(FI_ECONNRESET, "%s", cause) : fabric_error(error);
	}
	operation_fail(ep, op, error, cause ? cause : error_sentence());
	return 0;
}

void operation_continued(struct endpoint *ep, struct operation *op, adv_op result,
			 done_function *done)
{
	if (result < 0)
		operation_fail(ep, op, (int)result, adv_last_error());
	else
		operation_posted(ep, op, result, done);
}

/* From both ends at once, since programs cancel in the order of posting or against it. */
static struct operation *find(const struct list *list, const void *context)
{
	struct list_node *ends[] = { list->first, list->last };

	for (; ends[0]; ends[0] = ends[0]->next, ends[1] = ends[1]->prev) {
		for (size_t i = 0; i < ARRAY_SIZE(ends); i++) {
			struct operation *op = container_of(ends[i], struct operation, node);

			if (op->entry.op_context == context)
				return op;
		}
	}
	return NULL;
}

void operation_cancel(struct endpoint *ep, void *context)
{
	struct operation *op = find(&ep->pending, context);

	/* A send may be in a later step, whose withdrawal would not take the message back. */
	if (op && op->direction == RECEIVING)
		adv_withdraw(ep->adv, op->id);
	if (op || !(op = find(&ep->behind, context)))
		return;
	list_remove(&ep->behind, &op->node);
	operation_fail(ep, op, -FI_ECANCELED, "the receive was cancelled");
}
