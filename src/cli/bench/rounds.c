#include "cli/bench/rounds.h"

#include "cli/bench/loops.h"
#include "cli/bench/pace.h"
#include "util/number.h"

/* Returns the time that the transfers took, without filling and checking. */
static int64_t lead_round(struct end *end, uint64_t count)
{
	struct session *session = end->session;

	end_fill_outbox(end, count);
	session_tell_number(session, CONTROL_BEGIN, count);
	session_await(session, CONTROL_BEGIN, NULL, 0);

	int64_t start = adv_now();

	loop_run(end, count);

	int64_t stop = adv_now();

	session_tell(session, CONTROL_END, NULL, 0);
	session_await(session, CONTROL_END, NULL, 0);
	/* A stream has ended only when the other end says that it has everything. */
	if (end->plan.test == TEST_STREAM)
		stop = adv_now();
	end_check_inbox(end, count);
	return stop - start;
}

static void follow_round(struct end *end, uint64_t count)
{
	struct session *session = end->session;

	if (count > end->round_max)
		session_fail(session, "a round was asked for that is longer than the buffers");
	end_fill_outbox(end, count);
	session_tell(session, CONTROL_BEGIN, NULL, 0);
	loop_run(end, count);
	session_await(session, CONTROL_END, NULL, 0);
	session_tell(session, CONTROL_END, NULL, 0);
	end_check_inbox(end, count);
}

static int64_t lead_iterations(struct end *end, uint64_t iterations)
{
	int64_t nanoseconds = 0;

	while (iterations > 0) {
		uint64_t count = min_u64(iterations, end->round_max);

		nanoseconds += lead_round(end, count);
		iterations -= count;
	}
	return nanoseconds;
}

static void warm_up_round(void *end, uint64_t count)
{
	lead_iterations(end, count);
}

struct result rounds_lead(struct session *session, const struct plan *plan, uint64_t iterations,
			  int64_t duration)
{
	struct end end;

	plan_tell(session, plan);
	end_open(&end, session, plan, LEADER);
	session->spins = true;

	uint64_t fitting =
		pace_warm_up(warm_up_round, &end, iterations ? iterations : UINT64_MAX, duration);
	struct result result = { .iterations = iterations ? iterations : fitting };

	result.nanoseconds = lead_iterations(&end, result.iterations);
	result.peer.size = sizeof(result.peer);
	session_check(session, adv_peer_query(session->ep, session->peer, &result.peer));
	session_tell_number(session, CONTROL_BEGIN, 0);
	session_await(session, CONTROL_GOODBYE, NULL, 0);
	end_close(&end);
	return result;
}

void rounds_follow(struct session *session)
{
	struct plan plan = plan_await(session);
	struct end end;
	uint64_t count;

	end_open(&end, session, &plan, FOLLOWER);
	session->spins = true;
	while ((count = session_await_number(session, CONTROL_BEGIN)) > 0)
		follow_round(&end, count);
	session_tell(session, CONTROL_GOODBYE, NULL, 0);
	end_close(&end);
}
