/* The calls of adverb.h that open, tune and close an endpoint. */
#include "msg/api/endpoint.h"

#include "msg/api/post.h"
#include "msg/api/status.h"
#include "msg/api/turn.h"
#include "util/random.h"

#include <stdlib.h>

enum {
	DEFAULT_MAX_OPS = 1 << 16,
	MAX_OPS_LIMIT = 1 << 24,
	DEFAULT_MAX_PEERS = 4096,
	DEFAULT_MAX_HELD = 64 * MIB,
};

EXPORT uint32_t adv_version(void)
{
	return ADVERB_VERSION_NUMBER;
}

EXPORT int64_t adv_now(void)
{
	return clock_now();
}

static int check_options(const struct adv_ep_opts *options, const char *listen)
{
	if (options->max_ops > MAX_OPS_LIMIT)
		return fail(EINVAL, "max_ops is over the limit of %d", MAX_OPS_LIMIT);
	if (options->max_peers > TOKEN_INDEX_MASK + 1)
		return fail(EINVAL, "max_peers is over the limit of %d", TOKEN_INDEX_MASK + 1);
	if (options->peer_timeout < ADV_FOREVER)
		return fail(EINVAL, "peer_timeout cannot be negative, but for ADV_FOREVER");
	if (options->flags & ADV_EP_SHARE_PORT && !listen)
		return fail(EINVAL, "ADV_EP_SHARE_PORT needs an address to listen on");
	return 0;
}

static int start(struct adv_ep *ep, const char *listen, const struct adv_ep_opts *options)
{
	const struct core_limits limits = {
		options->max_ops ? options->max_ops : DEFAULT_MAX_OPS,
		options->max_peers ? options->max_peers : DEFAULT_MAX_PEERS,
		options->max_held ? options->max_held : DEFAULT_MAX_HELD,
	};
	const struct connector_options connecting = { listen, options->device,
						      options->flags & ADV_EP_SHARE_PORT };
	int ret = sleep_open(ep);

	ep->is_locked = options->flags & ADV_EP_LOCKED;
	if (ret == 0)
		ret = tune_read(&ep->loop.tune, options->tune);
	if (options->peer_timeout)
		ep->loop.tune.peer_timeout = options->peer_timeout;
	if (ret == 0)
		ret = core_init(&ep->core, &ep->loop, max_u64(random_u64(), 1), &limits);
	if (ret == 0)
		ret = connector_init(&ep->connector, &ep->core, &connecting);
	if (ret == 0)
		ret = status_start(ep);
	if (ret)
		return ret;

	const struct call call = call_begin(ep);

	return (int)call_end(&call, progress_thread_retune(ep));
}

/* Every connection has ended, and the progress thread too. */
static void free_endpoint(struct adv_ep *ep)
{
	status_stop(ep);
	connector_free(&ep->connector);
	core_free(&ep->core);
	transports_close(&ep->connector.transports);
	sleep_close(ep);
	posters_free(ep);
	biased_lock_destroy(&ep->lock);
	free(ep);
}

EXPORT int adv_open(const char *listen, const struct adv_ep_opts *opts, struct adv_ep **ep)
{
	struct adv_ep_opts options;
	int ret = options_read(opts, &options, sizeof(options), ADV_EP_LOCKED | ADV_EP_SHARE_PORT);

	if (ret == 0)
		ret = check_options(&options, listen);
	if (ret)
		return ret;
	if (!ep)
		return fail(EINVAL, "opening needs a place for the endpoint");

	struct adv_ep *made = calloc(1, sizeof(*made));

	if (!made)
		return fail(ENOMEM, "no memory for an endpoint");

	const int cancellation = cancellation_disable();

	biased_lock_init(&made->lock);
	ret = start(made, listen, &options);
	if (ret)
		free_endpoint(made);
	else
		*ep = made;
	cancellation_restore(cancellation);
	return ret;
}

static bool all_have_ended(struct adv_ep *ep, struct wait *wait)
{
	(void)wait;
	return ep->connector.open_count == 0;
}

static int end_connections(struct adv_ep *ep, int64_t linger)
{
	struct call call = call_begin_quick(ep);
	struct wait wait = { all_have_ended, NULL, ADV_FOREVER };

	sleep_disarm(ep);
	ep->connector.is_closing = true;
	turn_take_thoroughly(ep); /* acknowledgements and goodbyes that are here already count */
	connector_close(&ep->connector, linger);
	while (sleep_until_over(&call, &wait))
		continue;
	return (int)call_end(&call, connector_report_losses(&ep->connector));
}

EXPORT int adv_close(struct adv_ep *ep, int64_t linger)
{
	if (!ep)
		return 0;

	const int cancellation = cancellation_disable();

	progress_thread_stop(ep);

	const int ret = end_connections(ep, linger);

	free_endpoint(ep);
	cancellation_restore(cancellation);
	return ret;
}

static int retune(struct adv_ep *ep, const char *settings)
{
	const struct tune before = ep->loop.tune;
	int ret = tune_change(&ep->loop.tune, settings);

	if (ret == 0)
		ret = progress_thread_retune(ep);
	if (ret) {
		ep->loop.tune = before;
		return ret;
	}
	connector_retune(&ep->connector);
	core_service(&ep->core, true); /* the thread may have been about to send a bundle */
	return 0;
}

EXPORT int adv_tune(struct adv_ep *ep, const char *settings)
{
	const struct call call = call_begin(ep);

	return (int)call_end(&call, retune(ep, settings));
}
