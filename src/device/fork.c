#include "device/fork.h"

#include "util/fd.h"

#define EXIT_PATIENCE (100 * MILLISECOND)

static pthread_once_t handlers_once = PTHREAD_ONCE_INIT;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct list contexts;

static int refuse_poll(struct ibv_cq *cq, int wanted, struct ibv_wc *wc)
{
	(void)cq, (void)wanted, (void)wc;
	return -EIO;
}

static int refuse_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr)
{
	(void)qp;
	*bad_wr = wr;
	return EIO;
}

static int refuse_receive(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
	(void)qp;
	*bad_wr = wr;
	return EIO;
}

static int refuse_shared_receive(struct ibv_srq *srq, struct ibv_recv_wr *wr,
				 struct ibv_recv_wr **bad_wr)
{
	(void)srq;
	return refuse_receive(NULL, wr, bad_wr);
}

/* No context is in the middle of a change when the child's copy is taken. */
static void before_fork(void)
{
	pthread_mutex_lock(&mutex);
	list_for_each(struct context, context, &contexts, in_process)
		context->seat = biased_lock_acquire(&context->lock);
}

static void in_parent(void)
{
	list_for_each(struct context, context, &contexts, in_process)
		biased_lock_release(&context->lock, context->seat);
	pthread_mutex_unlock(&mutex);
}

static void in_child(void)
{
	list_for_each(struct context, context, &contexts, in_process) {
		struct ibv_context_ops *ops = &context->verbs.context.ops;

		context->inherited = true;
		ops->poll_cq = refuse_poll;
		ops->post_send = refuse_send;
		ops->post_recv = refuse_receive;
		ops->post_srq_recv = refuse_shared_receive;
		link_detach_child(context->link);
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
		while (link_keeps_some(context->link) && clock_now() < deadline) {
			eventfd_signal(context->engine.wake_fd);
			nanosleep(&nap, NULL);
		}
	}
	pthread_mutex_unlock(&mutex);
}

void fork_prepare_handlers(void)
{
	pthread_once(&handlers_once, install_handlers);
}

void fork_track(struct context *context)
{
	pthread_mutex_lock(&mutex);
	list_append(&contexts, &context->in_process);
	pthread_mutex_unlock(&mutex);
}

void fork_untrack(struct context *context)
{
	pthread_mutex_lock(&mutex);
	list_remove(&contexts, &context->in_process);
	pthread_mutex_unlock(&mutex);
}
