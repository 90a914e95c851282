/* The twin of `adverb bench` on UCP's tag API: the same loops, buffers, warm-up and rounds. */
#include <err.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <ucp/api/ucp.h>
#include <unistd.h>

#include "cli/bench/pace.h"
#include "cli/bench/traffic.h"
#include "pair.h"
#include "util/clock.h"
#include "util/words.h"

enum { TAG_DATA = 1, TAG_CONTROL, ADDRESS_MAX = 4096 };
enum test { LATENCY, STREAM, MIXED };

static enum test test;
static ucp_worker_h worker;
static ucp_ep_h ep;
static struct traffic all_traffic;

static void check(ucs_status_t status, const char *what)
{
	if (unlikely(status != UCS_OK))
		errx(EXIT_FAILURE, "%s: %s", what, ucs_status_string(status));
}

static void connect_ends(const struct pair *pair)
{
	static char ours[ADDRESS_MAX], theirs[ADDRESS_MAX];
	const ucp_params_t features = { .field_mask = UCP_PARAM_FIELD_FEATURES,
					.features = UCP_FEATURE_TAG };
	const ucp_worker_params_t one_thread = { .field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
						 .thread_mode = UCS_THREAD_MODE_SINGLE };
	const ucp_ep_params_t remote = { .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
					 .address = (ucp_address_t *)theirs };
	ucp_context_h context;
	ucp_address_t *address;
	size_t length;

	check(ucp_init(&features, NULL, &context), "ucp_init");
	check(ucp_worker_create(context, &one_thread, &worker), "ucp_worker_create");
	check(ucp_worker_get_address(worker, &address, &length), "ucp_worker_get_address");
	if (length > sizeof(ours))
		errx(EXIT_FAILURE, "UCX's address has %zu bytes", length);
	memcpy(ours, address, length);
	pair_exchange(pair, ours, theirs, sizeof(ours));
	check(ucp_ep_create(worker, &remote, &ep), "ucp_ep_create");
}

static void sent(void *request, ucs_status_t status, void *pooled)
{
	check(status, "a send");
	ucp_request_free(request);
	traffic_complete(&all_traffic, pooled, 0);
}

static void received(void *request, ucs_status_t status, const ucp_tag_recv_info_t *info,
		     void *pooled)
{
	check(status, "a receive");
	traffic_complete(&all_traffic, pooled, info->length);
	ucp_request_free(request);
}

static inline void post_send(ucp_tag_t tag, const void *bytes, size_t size, void *pooled)
{
	ucp_request_param_t how; /* not cleared: the mask says which fields count */

	/* ucx_perftest gives a stream the same hint. */
	how.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA |
			   (test == STREAM ? UCP_OP_ATTR_FLAG_MULTI_SEND : 0);
	how.cb.send = sent;
	how.user_data = pooled;

	ucs_status_ptr_t request = ucp_tag_send_nbx(ep, bytes, size, tag, &how);

	if (!request)
		traffic_complete(&all_traffic, pooled, 0);
	else if (UCS_PTR_IS_ERR(request))
		check(UCS_PTR_STATUS(request), "ucp_tag_send_nbx");
}

static inline void post_receive(ucp_tag_t tag, void *bytes, size_t size, void *pooled)
{
	ucp_request_param_t how;

	how.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA |
			   UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
	how.cb.recv = received;
	how.user_data = pooled;

	ucs_status_ptr_t request = ucp_tag_recv_nbx(worker, bytes, size, tag, UINT64_MAX, &how);

	if (UCS_PTR_IS_ERR(request))
		check(UCS_PTR_STATUS(request), "ucp_tag_recv_nbx");
}

static inline void traffic_send(struct traffic *traffic, const void *bytes, size_t size,
				void *pooled)
{
	(void)traffic;
	post_send(TAG_DATA, bytes, size, pooled);
}

static inline void traffic_receive(struct traffic *traffic, void *bytes, size_t size, void *pooled)
{
	(void)traffic;
	post_receive(TAG_DATA, bytes, size, pooled);
}

static inline void traffic_poll(struct traffic *traffic)
{
	(void)traffic;
	ucp_worker_progress(worker);
}

/* Both ends wait for each other here. Returns the leader's number. */
static uint64_t meet(uint64_t number)
{
	for (int turn = 0; turn < 2; turn++) {
		all_traffic.pending++;
		if (all_traffic.leads == (turn == 0))
			post_send(TAG_CONTROL, &number, sizeof(number), NULL);
		else
			post_receive(TAG_CONTROL, &number, sizeof(number), NULL);
		settle_to(&all_traffic, 0);
	}
	return number;
}

HOT_PATH static int64_t time_round(uint64_t count)
{
	const int64_t start = clock_now();

	if (test == LATENCY)
		traffic_ping_pong(&all_traffic, count);
	else if (test == STREAM)
		traffic_stream(&all_traffic, count);
	else
		traffic_mixed(&all_traffic, count);

	const int64_t stop = clock_now();

	meet(0);
	if (all_traffic.is_damaged)
		errx(EXIT_FAILURE, "a message arrived with parts of another in it");
	return (test == STREAM ? clock_now() : stop) - start;
}

static void lead_round(void *unused, uint64_t count)
{
	(void)unused;
	time_round(meet(count));
}

static void lead(int64_t duration)
{
	const uint64_t count = pace_warm_up(lead_round, NULL, UINT64_MAX, duration);
	const double seconds = (double)time_round(meet(count)) / SECOND;
	const double rate = (double)count * (test == LATENCY ? 2 : 1) / seconds;

	meet(0);
	printf("{\"version\": \"%s\", \"latency_us\": %f, \"messages_per_second\": %f, "
	       "\"bytes_per_second\": %f}\n",
	       ucp_get_version_string(), 1e6 / rate, rate,
	       rate * (double)(test == MIXED ? MIXED_REPLY_MEAN : all_traffic.size));
}

static uint8_t *make_buffer(size_t length)
{
	void *bytes;

	if (posix_memalign(&bytes, (size_t)getpagesize(), length))
		errx(EXIT_FAILURE, "no memory for %zu bytes", length);
	return memset(bytes, 0xa5, length);
}

static void make_buffers(size_t size, bool is_fresh)
{
	static struct pool to_send, to_receive;

	if (is_fresh) {
		pool_init(all_traffic.to_send = &to_send, make_buffer(pool_length(size)), size);
		pool_init(all_traffic.to_receive = &to_receive, make_buffer(pool_length(size)),
			  size);
	} else {
		all_traffic.out = make_buffer(size);
		all_traffic.in = make_buffer(size);
	}
}

int main(int argc, char **argv)
{
	static const char *const tests[] = { "latency", "stream", "mixed", NULL };
	const int chosen = argc == 7 || argc == 8 ? word_choose(argv[3], tests) : -1;

	if (chosen < 0)
		errx(EXIT_FAILURE, "usage: ucx CPU CPU latency|stream|mixed SIZE fresh|plain "
				   "MILLISECONDS [NAMESPACE]");
	test = (enum test)chosen;
	all_traffic.size = test == MIXED ? MIXED_REPLY_MAX : number_argument(argv[4], GIB);

	const int64_t duration = number_argument(argv[6], UINT_MAX) * MILLISECOND;
	const struct pair pair = pair_start(argv + 1);

	all_traffic.leads = pair.leads;
	if (argc == 8 && !pair.leads)
		enter_network(argv[7]);
	connect_ends(&pair);
	make_buffers(all_traffic.size, test == MIXED || word_is(argv[5], "fresh"));
	if (pair.leads)
		lead(duration);
	for (uint64_t count; !pair.leads && (count = meet(0)) > 0;)
		time_round(count);
	pair_finish(&pair);
	return EXIT_SUCCESS;
}
