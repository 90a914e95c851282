// Prints the version, and how many peers an endpoint with max_peers = 8 takes.
#include <adverb.h>
#include <cstdio>

static_assert(sizeof(adv_event) == 64 || sizeof(void *) != 8);
static_assert(ADV_PEER_INDEX(ADV_ALL_PEERS) == UINT32_MAX);
#if ADVERB_VERSION_NUMBER < 0x100
#error "the preprocessor cannot compare versions"
#endif

static int open_for(uint32_t peers, adv_ep **ep)
{
#if __cplusplus >= 202002L
	return adv_open("127.0.0.1:0", ADV_OPTS(ep, .max_peers = peers), ep);
#else
	adv_ep_opts options{};

	options.size = sizeof(options);
	options.max_peers = peers;
	return adv_open("127.0.0.1:0", &options, ep);
#endif
}

int main()
{
	adv_ep *ep = nullptr;
	adv_peer peer = ADV_ANY_PEER;
	adv_peer_opts lazy{};
	char address[ADV_ADDR_MAX];
	int peers = 0;

	lazy.size = sizeof(lazy);
	lazy.flags = ADV_PEER_LAZY;
	if (adv_version() != ADVERB_VERSION_NUMBER || open_for(8, &ep) < 0 ||
	    adv_address(ep, address, sizeof(address)) < 0)
		return 1;
	while (adv_connect(ep, address, &lazy, &peer) == 0)
		peers++;
	std::printf("%d.%d.%d has room for %d peers\n", ADVERB_VERSION_MAJOR, ADVERB_VERSION_MINOR,
		    ADVERB_VERSION_PATCH, peers);
	return adv_close(ep, 0) < 0;
}
