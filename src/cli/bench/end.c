#include "cli/bench/end.h"

#include "cli/bench/pattern.h"
#include "util/number.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A verified round: enough messages to fill every queue, within a bounded box. */
enum { VERIFIED_MESSAGES_MAX = 4096, VERIFIED_BYTES_MAX = 16 * MIB };
enum { BATCHES_IN_A_BOX = 16 };

static void box_open(struct box *box, const struct end *end, size_t length, uint32_t access)
{
	struct session *session = end->session;
	void *bytes;

	if (end->plan.shared_memory) {
		session_check(session,
			      adv_mem_alloc(session->ep, length, access, &bytes, &box->mem));
	} else {
		if (posix_memalign(&bytes, (size_t)getpagesize(), length) != 0)
			session_fail(session, "no memory for a buffer of %zu bytes", length);
		if (end->plan.operation != OPERATION_SEND)
			session_check(session, adv_mem_register(session->ep, bytes, length, access,
								&box->mem));
	}
	/* Untouched pages all map one page of zeros, which would flatter every copy. */
	if (!end->plan.verify)
		memset(bytes, 0xa5, length);
	box->bytes = bytes;
	if (end->plan.fresh)
		pool_init(&box->pool, bytes, end->plan.size);
}

static void exchange_keys(struct end *end)
{
	const struct box *exposed =
		end->plan.operation == OPERATION_PUT ? &end->inbox : &end->outbox;
	struct adv_key key = { 0 };

	if (exposed->mem)
		session_check(end->session, adv_mem_key(exposed->mem, &key));
	session_tell(end->session, CONTROL_KEY, &key, sizeof(key));
	session_await(end->session, CONTROL_KEY, &end->remote, sizeof(end->remote));
}

/* Allocation would succeed, and the kernel would then kill something to make room. */
static void refuse_huge_size(const struct end *end)
{
	uint64_t memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)getpagesize();
	const uint64_t size = plan_operation_bytes(&end->plan);
	unsigned buffers = end->plan.test == TEST_STREAM ? 2 : 4; /* at both ends */

	if (end->plan.fresh)
		buffers *= POOL_BUFFERS_MIN;
	if (end->plan.batch)
		buffers *= BATCHES_IN_A_BOX;
	if (size > min_u64(memory, SIZE_MAX) / buffers)
		session_fail(end->session, "%u buffers of %" PRIu64 " bytes do not fit in memory",
			     buffers, size);
}

void end_open(struct end *end, struct session *session, const struct plan *plan, enum role role)
{
	bool both_ways = plan->test != TEST_STREAM;
	bool is_source = (role == LEADER) != (plan->operation == OPERATION_GET);
	size_t length = max_u64(plan_operation_bytes(plan), 1);

	*end = (struct end){ .session = session, .plan = *plan, .role = role };
	refuse_huge_size(end);
	end->round_max = UINT64_MAX;
	if (plan->verify) {
		end->stride = length;
		end->round_max =
			min_u64(1 + (VERIFIED_BYTES_MAX - 1) / length, VERIFIED_MESSAGES_MAX);
		length *= end->round_max;
	}
	if (plan->batch) {
		const unsigned spread = plan->verify ? 1 : BATCHES_IN_A_BOX;

		end->pieces = (uint64_t)plan->batch * spread;
		length *= spread;
		end->ranges = calloc(plan->batch, sizeof(*end->ranges));
		if (!end->ranges)
			session_fail(session, "no memory for a batch");
	}
	if (plan->fresh)
		length = pool_length(plan->size);
	if (both_ways || is_source)
		box_open(&end->outbox, end, length, ADV_REMOTE_READ);
	if (both_ways || !is_source)
		box_open(&end->inbox, end, length, ADV_REMOTE_WRITE);
	if (plan->operation != OPERATION_SEND)
		exchange_keys(end);
}

void end_close(struct end *end)
{
	session_close(end->session);
	free(end->ranges);
	if (!end->plan.shared_memory) {
		free(end->outbox.bytes);
		free(end->inbox.bytes);
	}
}

static uint64_t seed_of(const struct end *end, uint64_t message, bool from_leader)
{
	return 2 * (end->moved + message) + from_leader;
}

void end_fill_outbox(const struct end *end, uint64_t count)
{
	if (!end->plan.verify || !end->outbox.bytes)
		return;
	for (uint64_t i = 0; i < count; i++)
		pattern_fill(end->outbox.bytes + i * end->stride, plan_operation_bytes(&end->plan),
			     seed_of(end, i, end->role == LEADER));
}

void end_check_inbox(struct end *end, uint64_t count)
{
	for (uint64_t i = 0; end->plan.verify && end->inbox.bytes && i < count; i++) {
		size_t good = pattern_match(end->inbox.bytes + i * end->stride,
					    plan_operation_bytes(&end->plan),
					    seed_of(end, i, end->role != LEADER));

		if (good < plan_operation_bytes(&end->plan))
			session_fail(end->session, "message %" PRIu64 " is wrong at byte %zu",
				     end->moved + i, good);
	}
	end->moved += count;
}
