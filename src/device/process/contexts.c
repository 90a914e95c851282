#include "device/process/contexts.h"

#include "device/check/check.h"
#include "device/context/async.h"
#include "device/context/open.h"
#include "device/memory/mr.h"
#include "device/process/port_counters.h"
#include "diagnose/fault/delay_line.h"
#include "diagnose/finding.h"
#include "diagnose/outcome.h"
#include "util/fd.h"

#define EXIT_PATIENCE (100 * MILLISECOND)

static pthread_once_t handlers_once = PTHREAD_ONCE_INIT;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct list contexts;

static int refuse(enum call call)
{
	return outcome_status(call, -context_refuse_inherited(), "%s", "");
}

static int refuse_poll(struct ibv_cq *cq, int wanted, struct ibv_wc *wc)
{
	(void)cq, (void)wanted, (void)wc;
	return -refuse(CALL_ibv_poll_cq);
}

static int refuse_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr)
{
	(void)qp;
	*bad_wr = wr;
	return refuse(CALL_ibv_post_send);
}

static int refuse_receive(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
	(void)qp;
	*bad_wr = wr;
	return refuse(CALL_ibv_post_recv);
}

static int refuse_shared_receive(struct ibv_srq *srq, struct ibv_recv_wr *wr,
				 struct ibv_recv_wr **bad_wr)
{
	(void)srq;
	*bad_wr = wr;
	return refuse(CALL_ibv_post_srq_recv);
}

/* No context is in the middle of a change when the child's copy is taken. */
static void before_fork(void)
{
	pthread_mutex_lock(&mutex);
	list_for_each(struct context, context, &contexts, in_process)
		context_enter(context);
}

static void in_parent(void)
{
	/* Unlock in reverse, so that the first context restores the thread's cancel state. */
	for (struct list_node *node = contexts.last; node; node = node->prev)
		context_leave(container_of(node, struct context, in_process));
	pthread_mutex_unlock(&mutex);
}

static void in_child(void)
{
	list_for_each(struct context, context, &contexts, in_process) {
		struct ibv_context_ops *ops = &context->verbs.context.ops;

		context->inherited = true;
		context->reopen_mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
		if (context_is_bare(context))
			continue;
		ops->poll_cq = refuse_poll;
		ops->post_send = refuse_send;
		ops->post_recv = refuse_receive;
		ops->post_srq_recv = refuse_shared_receive;
		mr_detach_child(context);
	}
	in_parent();
	contexts = (struct list){ 0 };
}

/*
 * Our handlers must both run before the descriptors': theirs is the inner lock, and a child needs
 * the segments' descriptors open. Those for the child run in the order of installation, those that
 * prepare in reverse.
 */
static void install_handlers(void)
{
	pthread_atfork(NULL, NULL, in_child);
	fd_prepare_for_fork();
	pthread_atfork(before_fork, in_parent, NULL);
}

/* A program may exit as soon as it has a message, whose acknowledgement has been kept back. */
__attribute__((destructor)) static void before_exit(void)
{
	const struct timespec nap = clock_timespec(100 * MICROSECOND);
	const int64_t deadline = clock_after(EXIT_PATIENCE);

	if (pthread_mutex_trylock(&mutex))
		return;
	list_for_each(struct context, context, &contexts, in_process) {
		for (uint32_t i = 0; i < context->shard_count; i++) {
			const struct shard *shard = context->shards[i];

			while (link_keeps_some(shard->link) && clock_now() < deadline) {
				eventfd_signal(shard->engine.wake_fd);
				nanosleep(&nap, NULL);
			}
		}
	}
	while (!list_empty(&contexts) && delay_lines_hold_some() && clock_now() < deadline)
		nanosleep(&nap, NULL);

	const bool some_are_open = !list_empty(&contexts);

	pthread_mutex_unlock(&mutex);
	if (some_are_open)
		port_counters_add_at_exit();
}

static bool check_context_at_exit(struct context *context, void *unused)
{
	(void)unused;
	check_leftovers(context, "exit");
	return true;
}

/* Runs after this library's other destructors, since it may end the process. */
__attribute__((destructor(101))) static void check_at_exit(void)
{
	if (!instrument_is_on(INSTRUMENT_CHECK))
		return;
	contexts_visit(check_context_at_exit, NULL);
	findings_conclude();
}

void contexts_prepare_for_fork(void)
{
	pthread_once(&handlers_once, install_handlers);
}

void contexts_add(struct context *context)
{
	gids_follow(&context->gids, async_raise_gid_change);
	pthread_mutex_lock(&mutex);
	list_append(&contexts, &context->in_process);
	async_raise_port_change(context); /* if there has been one since it was made */
	pthread_mutex_unlock(&mutex);
}

void contexts_remove(struct context *context)
{
	pthread_mutex_lock(&mutex);
	list_remove(&contexts, &context->in_process);
	pthread_mutex_unlock(&mutex);
}

bool contexts_visit(bool (*visit)(struct context *context, void *argument), void *argument)
{
	bool any = false;

	pthread_mutex_lock(&mutex);
	list_for_each(struct context, context, &contexts, in_process) {
		context_enter(context);
		any |= visit(context, argument);
		context_leave(context);
	}
	pthread_mutex_unlock(&mutex);
	return any;
}
