/* IPoIB's decoders, and what it makes of the packets that they accept. */
#include "ipoib/core/discovery.h"
#include "ipoib/core/ip.h"
#include "script.h"

static void try_discovery(const uint8_t *frame, size_t size)
{
	uint8_t again[DISCOVERY_FRAME_MAX];
	struct discovery message, twin;

	if (discovery_decode(frame, size, &message) != DISCOVERY_VALID || !message.has_link)
		return;
	check(discovery_decode(again, discovery_encode(again, &message, NULL), &twin) ==
	      DISCOVERY_VALID);
	check(ip_equals(&twin.sender, &message.sender) &&
	      link_address_compare(&twin.link, &message.link) == 0);
}

/* A fuzzer would seldom find the checksum. */
static void try_sealed(const uint8_t *message, size_t size)
{
	const size_t length = FRAME_HEADER + IPV6_HEADER + size;
	uint8_t *frame = size >= 4 && size <= UINT16_MAX ? malloc(length) : NULL;

	if (!frame)
		return;
	frame_encode(frame, FRAME_IPV6);
	memcpy(frame + FRAME_HEADER + IPV6_HEADER, message, size);
	icmpv6_seal(frame + FRAME_HEADER, &(struct ip_address){ { 0xfd } }, &ip_all_nodes,
		    (uint16_t)size);
	try_discovery(frame, length);
	free(frame);
}

static void try_packet(const uint8_t *packet, size_t size)
{
	uint8_t error[TOO_BIG_MAX], fragment[IPV4_LEAST_MTU];
	struct ip_summary ip, part;
	uint32_t offset = 0;
	size_t length;

	if (!ip_summarise(packet, size, &ip))
		return;
	length = ip_too_big(packet, IPV4_LEAST_MTU, error);
	check(length <= sizeof(error));
	while (ip.may_fragment &&
	       (length = ip_fragment(packet, sizeof(fragment), &offset, fragment)))
		check(ip_summarise(fragment, length, &part) && part.length == length);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct terms terms;

	try_discovery(data, size);
	try_sealed(data, size);
	try_packet(data, size);
	if (terms_decode(data, size, &terms))
		check(terms.receive_mtu > FRAME_HEADER);
	return 0;
}
