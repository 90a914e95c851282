#include "fabric/completion/cq.h"

#include "fabric/transfer/operation.h"
#include "util/bytes.h"

#include <sched.h>
#include <stdio.h>
#include <string.h>

enum {
	/* A queue that is never empty still polls this often. */
	READS_PER_POLL = 16,
	/* MPI_Send() spins on the queue and never yields, though its peer may need this core. */
	EMPTY_READS_PER_YIELD = 1024,
};

static struct cq *cq_of(struct fid_cq *fid)
{
	return container_of(fid, struct cq, fid);
}

static ALWAYS_INLINE ssize_t take(struct cq *cq, char *entries, size_t count, fi_addr_t *sources)
{
	struct operation *op;
	size_t taken = 0;

	while ((op = list_first(&cq->finished, struct operation, node)) && likely(!op->error) &&
	       taken < count) {
		copy_bytes(entries, &op->entry, cq->entry_size); /* each format starts the next */
		entries += cq->entry_size;
		if (sources)
			sources[taken] = op->addr;
		taken++;
		list_remove(&cq->finished, &op->node);
		operation_free(cq->waiter.domain, op);
	}
	if (taken > 0)
		return (ssize_t)taken;
	if (!op)
		return -FI_EAGAIN;
	return op->error ? -FI_EAVAIL : 0;
}

static HOT_PATH NOINLINE ssize_t poll_and_take(struct cq *cq, void *entries, size_t count,
					       fi_addr_t *sources)
{
	struct lock_seat *seat = biased_lock_acquire(&cq->waiter.domain->lock);
	const bool polls = list_empty(&cq->finished) || ++cq->reads % READS_PER_POLL == 0;

	if (polls)
		waiter_progress(&cq->waiter);

	const ssize_t taken = take(cq, entries, count, sources);

	cq->empty_reads = taken == -FI_EAGAIN ? cq->empty_reads + 1 : 0;
	if (polls && taken > 0 && (size_t)taken < count && list_empty(&cq->finished))
		store_relaxed(&cq->just_emptied, true);

	const bool yields = cq->empty_reads % EMPTY_READS_PER_YIELD == EMPTY_READS_PER_YIELD - 1;

	biased_lock_release(&cq->waiter.domain->lock, seat);
	if (unlikely(yields))
		sched_yield();
	return taken;
}

/*
 * MPI reads until it gets -FI_EAGAIN, and only then lets its program go on. That last read makes
 * no poll, which over TCP would put a system call between a message and the reply to it.
 */
static ssize_t cq_read_from(struct fid_cq *fid, void *entries, size_t count, fi_addr_t *sources)
{
	struct cq *cq = cq_of(fid);

	if (!load_relaxed(&cq->just_emptied))
		return poll_and_take(cq, entries, count, sources);
	store_relaxed(&cq->just_emptied, false);
	return -FI_EAGAIN;
}

static ssize_t cq_read(struct fid_cq *fid, void *entries, size_t count)
{
	return cq_read_from(fid, entries, count, NULL);
}

/* Without a sentence, fi_cq_strerror() gives libfabric's words for the error. */
static void give_sentence(struct cq *cq, const char *sentence, struct fi_cq_err_entry *entry)
{
	const bool has_size = cq->waiter.domain->fabric->fid.api_version >= FI_VERSION(1, 5);
	size_t room = has_size && entry->err_data ? entry->err_data_size : 0;

	if (!sentence) {
		entry->err_data = NULL;
		if (has_size)
			entry->err_data_size = 0;
		return;
	}
	/* A program that passes its entry in again has our buffer in it, not one of its own. */
	if (room == 0 || entry->err_data == cq->sentence) {
		entry->err_data = cq->sentence;
		room = sizeof(cq->sentence);
	}
	snprintf(entry->err_data, room, "%s", sentence);
	if (has_size)
		entry->err_data_size = strlen(entry->err_data) + 1;
}

static ssize_t cq_read_error(struct fid_cq *fid, struct fi_cq_err_entry *entry,
			     UNUSED uint64_t flags)
{
	struct cq *cq = cq_of(fid);
	DOMAIN_LOCK(cq->waiter.domain);
	struct operation *op = list_first(&cq->finished, struct operation, node);

	if (!op || !op->error)
		return -FI_EAGAIN;
	memcpy(entry, &op->entry, sizeof(op->entry));
	entry->olen = op->overflow;
	entry->err = entry->prov_errno = op->error;
	give_sentence(cq, op->bounce, entry);
	list_remove(&cq->finished, &op->node);
	operation_free(cq->waiter.domain, op);
	return 1;
}

struct blocking_read {
	struct cq *cq;
	void *entries;
	size_t count;
	fi_addr_t *sources;
};

static ssize_t try_read(void *argument)
{
	const struct blocking_read *read = argument;
	const ssize_t taken = take(read->cq, read->entries, read->count, read->sources);

	if (taken != -FI_EAGAIN || !read->cq->interrupted)
		return taken;
	read->cq->interrupted = false;
	return -FI_EINTR;
}

/* A threshold is only a hint, so `condition` is ignored. */
static ssize_t cq_wait_from(struct fid_cq *fid, void *entries, size_t count, fi_addr_t *sources,
			    UNUSED const void *condition, int timeout)
{
	struct blocking_read read = { cq_of(fid), entries, count, NULL };

	read.sources = sources;

	const ssize_t taken = waiter_wait(&read.cq->waiter, timeout, try_read, &read);

	return taken == -FI_ETIMEDOUT || taken == -FI_EINTR ? -FI_EAGAIN : taken;
}

static ssize_t cq_wait(struct fid_cq *fid, void *entries, size_t count, const void *condition,
		       int timeout)
{
	return cq_wait_from(fid, entries, count, NULL, condition, timeout);
}

static int cq_signal(struct fid_cq *fid)
{
	struct cq *cq = cq_of(fid);
	DOMAIN_LOCK(cq->waiter.domain);

	cq->interrupted = true;
	waiter_changed(&cq->waiter);
	return 0;
}

int cq_try_wait(struct cq *cq)
{
	DOMAIN_LOCK(cq->waiter.domain);
	const bool has_news = !list_empty(&cq->finished) || cq->interrupted;

	cq->interrupted = false;
	return has_news ? -FI_EAGAIN : waiter_arm(&cq->waiter);
}

static const char *cq_strerror(UNUSED struct fid_cq *fid, int prov_errno, const void *err_data,
			       char *buf, size_t len)
{
	return error_text(prov_errno, err_data, buf, len);
}

static int cq_control(struct fid *fid, int command, void *argument)
{
	return waiter_control(&container_of(fid, struct cq, fid.fid)->waiter, command, argument);
}

static int cq_close(struct fid *fid)
{
	struct cq *cq = container_of(fid, struct cq, fid.fid);
	DOMAIN_LOCK(cq->waiter.domain);
	int ret = waiter_close(&cq->waiter);

	if (ret)
		return logged(ret);
	operations_free(cq->waiter.domain, &cq->finished);
	free(cq);
	return 0;
}

static struct fi_ops fid_ops = FID_OPS(cq_close, UNSUPPORTED, cq_control);
static struct fi_ops_cq cq_ops = {
	.size = sizeof(cq_ops),
	.read = cq_read,
	.readfrom = cq_read_from,
	.readerr = cq_read_error,
	.sread = cq_wait,
	.sreadfrom = cq_wait_from,
	.signal = cq_signal,
	.strerror = cq_strerror,
};

int cq_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **out, void *context)
{
	static const size_t entry_sizes[] = {
		[FI_CQ_FORMAT_UNSPEC] = sizeof(struct fi_cq_entry),
		[FI_CQ_FORMAT_CONTEXT] = sizeof(struct fi_cq_entry),
		[FI_CQ_FORMAT_MSG] = sizeof(struct fi_cq_msg_entry),
		[FI_CQ_FORMAT_DATA] = sizeof(struct fi_cq_data_entry),
		[FI_CQ_FORMAT_TAGGED] = sizeof(struct fi_cq_tagged_entry),
	};

	if (!attr || attr->format >= ARRAY_SIZE(entry_sizes))
		return logged(fail(FI_EINVAL, "no completion queue has that format"));
	if (attr->flags & ~FI_AFFINITY)
		return -FI_EBADFLAGS;

	struct cq *cq = calloc(1, sizeof(*cq));

	if (!cq)
		return -FI_ENOMEM;

	int ret = waiter_init(&cq->waiter, domain, attr->wait_obj);

	if (ret) {
		free(cq);
		return logged(ret);
	}
	cq->fid = (struct fid_cq){ { FI_CLASS_CQ, context, &fid_ops }, &cq_ops };
	cq->entry_size = entry_sizes[attr->format];
	*out = &cq->fid;
	return 0;
}
