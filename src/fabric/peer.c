#include "fabric/peer.h"

#include "fabric/av.h"
#include "fabric/transfer/control.h"
#include "util/random.h"

#include <string.h>

#define SELF_TIMEOUT (30 * ADV_SEC)

/* Makes `index` valid in an array whose new elements are zero. Returns NULL without memory. */
static void *grow(void *array, size_t *count, size_t index, size_t size)
{
	if (index < *count)
		return array;

	const size_t larger = 2 * index + 16;
	char *grown = reallocarray(array, larger, size);

	if (!grown)
		return fail_null(FI_ENOMEM, "no memory for %zu peers", larger);
	memset(grown + *count * size, 0, (larger - *count) * size);
	*count = larger;
	return grown;
}

/* Only a cache: without memory, peer_source() searches. */
static void remember_source(struct peers *peers, adv_peer handle, fi_addr_t addr)
{
	struct source *sources = grow(peers->by_index, &peers->index_count, ADV_PEER_INDEX(handle),
				      sizeof(*sources));

	if (sources) {
		sources[ADV_PEER_INDEX(handle)] = (struct source){ handle, addr, peers->additions };
		peers->by_index = sources;
	}
}

static void set_handles(struct endpoint *ep, fi_addr_t addr, adv_peer to, adv_peer from)
{
	ep->peers.by_addr[addr].to = to;
	ep->peers.by_addr[addr].from = from;
	remember_source(&ep->peers, from, addr);
}

static void set_failure(struct peer *peer, int error, const char *sentence)
{
	free(peer->sentence);
	peer->error = error;
	peer->sentence = strdup(sentence);
}

static bool is_own(const struct endpoint *ep, const struct name *name)
{
	return memcmp(name, &ep->name, sizeof(*name)) == 0;
}

/* Messages to oneself arrive from a second handle, which only a first message reveals. */
static int connect_to_self(struct endpoint *ep)
{
	const struct adv_op_opts opts = { .size = sizeof(opts),
					  .flags = ADV_WAITED,
					  .deadline = adv_now() + SELF_TIMEOUT };
	const uint64_t tag = control_tag(CONTROL_SELF, random_u64());
	struct adv_event event;
	adv_peer to;
	int64_t ret = adv_connect_blob(ep->adv, ep->name.bytes, ep->name.length, NULL, &to);

	if (ret == 0)
		ret = adv_send(ep->adv, to, tag, NULL, 0, NULL, NULL);
	if (ret == 0)
		ret = adv_wait(ep->adv, adv_recv(ep->adv, ADV_ANY_PEER, tag, NULL, 0, NULL, &opts),
			       &event);
	if (ret)
		return (int)from_library(ret);
	ep->self = (struct peer){ .to = to, .from = event.peer };
	return 0;
}

static int connect_lazily(struct endpoint *ep, fi_addr_t addr, const struct name *name)
{
	adv_peer handle;
	int ret = (int)from_library(adv_connect_blob(ep->adv, name->bytes, name->length,
						     ADV_OPTS(peer, .flags = ADV_PEER_LAZY),
						     &handle));

	if (ret == 0)
		set_handles(ep, addr, handle, handle);
	return ret;
}

int peer_add(struct endpoint *ep, fi_addr_t addr)
{
	const struct name *name = &ep->av->names[addr];
	struct peer *peers = grow(ep->peers.by_addr, &ep->peers.count, addr, sizeof(*peers));

	if (!peers)
		return -FI_ENOMEM;
	ep->peers.by_addr = peers;
	ep->peers.additions++;
	return name->kind == NAME_BLOB && !is_own(ep, name) ? connect_lazily(ep, addr, name) : 0;
}

/* The connection stays: the other side may go on using it, and the name may be inserted again. */
void peer_remove(struct endpoint *ep, fi_addr_t addr)
{
	if (addr >= ep->peers.count)
		return;

	struct peer *peer = &ep->peers.by_addr[addr];

	if (peer->asked)
		adv_disconnect(ep->adv, peer->asked, 0);
	free(peer->sentence);
	*peer = (struct peer){ 0 };
}

void peers_free(struct peers *peers)
{
	for (size_t i = 0; i < peers->count; i++)
		free(peers->by_addr[i].sentence);
	free(peers->by_addr);
	free(peers->by_index);
}

static int take_name(struct endpoint *ep, fi_addr_t addr, const struct name *name)
{
	if (name->kind != NAME_BLOB || name->length > sizeof(name->bytes))
		return fail(EPROTO, "the peer has answered with something other than its name");
	if (!is_own(ep, name))
		return connect_lazily(ep, addr, name);
	ep->peers.by_addr[addr].is_self = true;
	return 0;
}

static void name_arrived(struct endpoint *ep, struct operation *op, const struct adv_event *event)
{
	struct peer *peer = &ep->peers.by_addr[op->addr];

	if (peer->asked == op->peer) {
		int ret = control_answer(ep, op, event, sizeof(struct name));

		if (ret == 0)
			ret = take_name(ep, op->addr, op->bounce);
		if (ret)
			set_failure(peer, ret, error_sentence());
		adv_disconnect(ep->adv, peer->asked, ADV_SEC);
		peer->asked = 0;
	}
	operation_free(ep->domain, op);
}

/*
 * Only a blob gives two endpoints one connection whoever dials, and directed receives rely on
 * that. So whoever listens at a bare address is first asked for its blob.
 */
static int ask_for_name(struct endpoint *ep, fi_addr_t addr)
{
	struct peer *peer = &ep->peers.by_addr[addr];
	char address[ADV_ADDR_MAX];
	adv_peer asked;
	int ret = name_address(&ep->av->names[addr], address);

	if (ret == 0)
		ret = (int)from_library(adv_connect(
			ep->adv, address, ADV_OPTS(peer, .flags = ADV_PEER_PERSIST), &asked));
	if (ret)
		return ret;

	struct operation *op;

	ret = control_ask(ep, asked, CONTROL_ASK_NAME, 0, name_arrived, &op);
	if (ret) {
		adv_disconnect(ep->adv, asked, 0);
		return ret;
	}
	op->addr = addr;
	peer->asked = asked;
	return -FI_EAGAIN;
}

int peer_resolve(struct endpoint *ep, fi_addr_t addr)
{
	if (!ep->enabled)
		return fail(FI_EOPBADSTATE, "the endpoint is not enabled");

	int ret = av_check_entry(ep->av, addr);

	if (ret)
		return ret;

	const struct peer *peer = &ep->peers.by_addr[addr];

	if (peer->error)
		return fail(-peer->error, "%s",
			    peer->sentence ? peer->sentence : "no peer answers");
	if (!peer->is_self && !is_own(ep, &ep->av->names[addr]))
		return peer->asked ? -FI_EAGAIN : ask_for_name(ep, addr);
	if (!ep->self.to)
		ret = connect_to_self(ep);
	if (ret == 0)
		set_handles(ep, addr, ep->self.to, ep->self.from);
	return ret;
}

/* An entry with a bare address may be heard from before it is ever used. */
static COLD fi_addr_t search_source(struct endpoint *ep, adv_peer handle)
{
	struct adv_peer_info info = { .size = sizeof(info) };
	const bool is_known = adv_peer_query(ep->adv, handle, &info) == 0;

	for (fi_addr_t addr = 0; addr < ep->av->count; addr++) {
		const struct name *name = &ep->av->names[addr];

		if (name->kind == NAME_NONE)
			continue;
		if (ep->peers.by_addr[addr].from == handle ||
		    (is_known && name->kind == NAME_ADDRESS &&
		     strncmp(name->bytes, info.address, sizeof(name->bytes)) == 0))
			return addr;
	}
	return FI_ADDR_NOTAVAIL;
}

fi_addr_t peer_source(struct endpoint *ep, adv_peer handle)
{
	struct peers *peers = &ep->peers;

	if (likely(ADV_PEER_INDEX(handle) < peers->index_count)) {
		const struct source *source = &peers->by_index[ADV_PEER_INDEX(handle)];

		if (source->handle == handle &&
		    (source->addr == FI_ADDR_NOTAVAIL
			     ? source->additions == peers->additions
			     : peers->by_addr[source->addr].from == handle))
			return source->addr;
	}

	const fi_addr_t addr = search_source(ep, handle);

	remember_source(peers, handle, addr);
	return addr;
}

void peer_changed(struct endpoint *ep, const struct adv_event *event)
{
	struct adv_peer_info info = { .size = sizeof(info) };

	if (event->type == ADV_EV_PEER_UP) {
		if (fi_log_enabled(&provider, FI_LOG_INFO, FI_LOG_EP_CTRL) &&
		    adv_peer_query(ep->adv, event->peer, &info) == 0)
			FI_INFO(&provider, FI_LOG_EP_CTRL, "%s is reached over %s: %s\n",
				info.address, info.transport, info.why);
		return;
	}

	if (event->type == ADV_EV_PEER_STALLED) {
		if (adv_peer_query(ep->adv, event->peer, &info) == 0)
			FI_WARN(&provider, FI_LOG_EP_CTRL, "the link to %s has broken\n",
				info.address);
		return;
	}

	const char *sentence =
		event->status ? adv_explain(ep->adv, event) : "the peer has closed its endpoint";

	if (event->status)
		FI_WARN(&provider, FI_LOG_EP_CTRL, "%s\n", sentence);
	if (event->type == ADV_EV_PEER_RESTARTED)
		adv_disconnect(ep->adv, event->next, 0);

	const fi_addr_t addr = peer_source(ep, event->peer);

	if (addr != FI_ADDR_NOTAVAIL && ep->peers.by_addr[addr].from == event->peer)
		set_failure(&ep->peers.by_addr[addr], -ENOTCONN, sentence);
}

const char *peer_failure(const struct endpoint *ep, fi_addr_t addr)
{
	return addr < ep->peers.count ? ep->peers.by_addr[addr].sentence : NULL;
}
