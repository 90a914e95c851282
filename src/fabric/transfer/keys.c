#include "fabric/transfer/keys.h"

#include "fabric/transfer/control.h"

#include <endian.h>
#include <search.h>
#include <string.h>

enum { ANSWERS_MAX = 1 << 14 };

struct remote_key {
	adv_peer peer;
	uint64_t key;
	int status; /* -FI_EAGAIN until it is answered, and only then listed */
	char *sentence;
	struct list_node node;
	struct grant grant;
};

static int compare(const void *left, const void *right)
{
	const struct remote_key *a = left, *b = right;

	if (a->key != b->key)
		return a->key < b->key ? -1 : 1;
	return (a->peer > b->peer) - (a->peer < b->peer);
}

static void remote_key_free(void *pointer)
{
	struct remote_key *remote = pointer;

	free(remote->sentence);
	free(remote);
}

void key_cache_free(struct key_cache *cache)
{
	tdestroy(cache->tree, remote_key_free);
}

static void forget(struct key_cache *cache, struct remote_key *remote)
{
	if (remote->status != -FI_EAGAIN) {
		list_remove(&cache->answers, &remote->node);
		cache->answer_count--;
	}
	tdelete(remote, &cache->tree, compare);
	remote_key_free(remote);
}

static void answered(struct endpoint *ep, struct operation *op, const struct adv_event *event)
{
	struct key_cache *cache = &ep->keys;
	struct remote_key *remote = op->entry.buf;

	remote->status = control_answer(ep, op, event, sizeof(remote->grant));
	if (remote->status)
		remote->sentence = strdup(error_sentence());
	else
		memcpy(&remote->grant, op->bounce, sizeof(remote->grant));
	operation_free(ep->domain, op);
	if (cache->answer_count == ANSWERS_MAX)
		forget(cache, list_first(&cache->answers, struct remote_key, node));
	list_append(&cache->answers, &remote->node);
	cache->answer_count++;
}

static COLD int ask(struct endpoint *ep, adv_peer peer, uint64_t key)
{
	struct remote_key *remote = malloc(sizeof(*remote));
	struct operation *op;

	if (remote)
		*remote = (struct remote_key){ .peer = peer, .key = key, .status = -FI_EAGAIN };
	if (!remote || !tsearch(remote, &ep->keys.tree, compare)) {
		free(remote);
		return fail(FI_ENOMEM, "no memory for a peer's key");
	}

	int ret = control_ask(ep, peer, CONTROL_ASK_KEY, key, answered, &op);

	if (ret) {
		forget(&ep->keys, remote);
		return ret;
	}
	op->entry.buf = remote;
	return -FI_EAGAIN;
}

/* A refusal serves one operation: its cause may pass. */
static COLD int use_refusal(struct key_cache *cache, struct remote_key *remote)
{
	int ret = fail(-remote->status, "cannot use the key %#llx: %s",
		       (unsigned long long)remote->key,
		       remote->sentence ? remote->sentence : "the peer has refused");

	forget(cache, remote);
	return ret;
}

int key_find_target(struct endpoint *ep, fi_addr_t addr, uint64_t key, uint64_t address,
		    uint32_t access, struct target *target)
{
	struct key_cache *cache = &ep->keys;
	struct remote_key wanted;
	int ret = endpoint_reach(ep, addr);

	if (ret)
		return ret;
	wanted.peer = ep->peers.by_addr[addr].to;
	wanted.key = key;

	struct remote_key **found = tfind(&wanted, &cache->tree, compare);

	if (!found)
		return ask(ep, wanted.peer, key);

	struct remote_key *remote = *found;

	if (remote->status)
		return remote->status == -FI_EAGAIN ? -FI_EAGAIN : use_refusal(cache, remote);
	list_remove(&cache->answers, &remote->node);
	list_append(&cache->answers, &remote->node);

	const uint64_t lacking = access & ~le64toh(remote->grant.access);

	if (lacking)
		return fail(FI_EACCES, "the region of the key %#llx does not allow %s",
			    (unsigned long long)key,
			    lacking & ADV_REMOTE_READ ? "FI_REMOTE_READ" : "FI_REMOTE_WRITE");
	*target = (struct target){ wanted.peer, &remote->grant.key,
				   address - le64toh(remote->grant.base) };
	return 0;
}
