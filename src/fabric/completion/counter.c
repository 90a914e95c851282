#include "fabric/completion/counter.h"

static struct counter *counter_of(struct fid_cntr *fid)
{
	return container_of(fid, struct counter, fid);
}

static uint64_t read_field(struct counter *counter, const uint64_t *field)
{
	DOMAIN_LOCK(counter->waiter.domain);

	waiter_progress(&counter->waiter);
	return *field;
}

static uint64_t read_successes(struct fid_cntr *fid)
{
	return read_field(counter_of(fid), &counter_of(fid)->successes);
}

static uint64_t read_errors(struct fid_cntr *fid)
{
	return read_field(counter_of(fid), &counter_of(fid)->errors);
}

static int change(struct counter *counter, uint64_t *field, bool adds, uint64_t value)
{
	DOMAIN_LOCK(counter->waiter.domain);

	*field = adds ? *field + value : value;
	waiter_changed(&counter->waiter);
	return 0;
}

static int add_successes(struct fid_cntr *fid, uint64_t value)
{
	return change(counter_of(fid), &counter_of(fid)->successes, true, value);
}

static int set_successes(struct fid_cntr *fid, uint64_t value)
{
	return change(counter_of(fid), &counter_of(fid)->successes, false, value);
}

static int add_errors(struct fid_cntr *fid, uint64_t value)
{
	return change(counter_of(fid), &counter_of(fid)->errors, true, value);
}

static int set_errors(struct fid_cntr *fid, uint64_t value)
{
	return change(counter_of(fid), &counter_of(fid)->errors, false, value);
}

struct goal {
	const struct counter *counter;
	uint64_t successes, errors_before;
};

static ssize_t check_goal(void *argument)
{
	const struct goal *goal = argument;

	if (goal->counter->successes >= goal->successes)
		return 0;
	return goal->counter->errors == goal->errors_before ? -FI_EAGAIN : -FI_EAVAIL;
}

static struct goal make_goal(struct counter *counter, uint64_t threshold)
{
	DOMAIN_LOCK(counter->waiter.domain);

	return (struct goal){ counter, threshold, counter->errors };
}

static int counter_wait(struct fid_cntr *fid, uint64_t threshold, int timeout)
{
	struct goal goal = make_goal(counter_of(fid), threshold);

	return (int)waiter_wait(&counter_of(fid)->waiter, timeout, check_goal, &goal);
}

int counter_try_wait(struct counter *counter)
{
	DOMAIN_LOCK(counter->waiter.domain);
	const uint64_t seen = counter->seen;

	counter->seen = counter->successes + counter->errors;
	return seen == counter->seen ? waiter_arm(&counter->waiter) : -FI_EAGAIN;
}

static int counter_control(struct fid *fid, int command, void *argument)
{
	struct counter *counter = container_of(fid, struct counter, fid.fid);

	return waiter_control(&counter->waiter, command, argument);
}

static int counter_close(struct fid *fid)
{
	struct counter *counter = container_of(fid, struct counter, fid.fid);
	DOMAIN_LOCK(counter->waiter.domain);
	int ret = waiter_close(&counter->waiter);

	if (ret == 0)
		free(counter);
	return logged(ret);
}

static struct fi_ops fid_ops = FID_OPS(counter_close, UNSUPPORTED, counter_control);
static struct fi_ops_cntr counter_ops = {
	.size = sizeof(counter_ops),
	.read = read_successes,
	.readerr = read_errors,
	.add = add_successes,
	.set = set_successes,
	.wait = counter_wait,
	.adderr = add_errors,
	.seterr = set_errors,
};

int counter_open(struct fid_domain *domain, struct fi_cntr_attr *attr, struct fid_cntr **out,
		 void *context)
{
	if (attr && attr->flags)
		return -FI_EBADFLAGS;
	if (attr && attr->events != FI_CNTR_EVENTS_COMP)
		return logged(fail(FI_ENOSYS, "a counter counts only completions"));

	struct counter *counter = calloc(1, sizeof(*counter));

	if (!counter)
		return -FI_ENOMEM;

	int ret = waiter_init(&counter->waiter, domain, attr ? attr->wait_obj : FI_WAIT_NONE);

	if (ret) {
		free(counter);
		return logged(ret);
	}
	counter->fid = (struct fid_cntr){ { FI_CLASS_CNTR, context, &fid_ops }, &counter_ops };
	*out = &counter->fid;
	return 0;
}
