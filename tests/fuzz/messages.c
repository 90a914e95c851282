/* Everything that the messaging library decodes. What it accepts must be sound, and encode again.
 */
#include "msg/wire/record.h"
#include "msg/wire/ticket.h"
#include "script.h"

static void try_packet(const uint8_t *bytes, size_t size)
{
	if (packet_check(bytes, size))
		return;

	const struct packet packet = packet_peek(bytes);
	const uint8_t *body = bytes + PACKET_HEADER;
	struct large_request request;
	struct atomic_request atomic;
	struct grant grant;

	check(packet.length == size - PACKET_HEADER);
	if (packet.type == PACKET_REQUEST && !large_request_decode(body, &request))
		check(request.source.length <= INT64_MAX);
	if (packet.type == PACKET_ATOMIC && !atomic_request_decode(body, &atomic))
		check(atomic.address % ATOMIC_WORD == 0);
	if (packet.type == PACKET_GRANT && !grant_decode(body, packet.length, &grant))
		check(grant.count >= 1 && grant.count <= GRANT_EXTENTS_MAX && grant.length > 0);
}

static void try_record(const uint8_t *bytes, size_t size)
{
	uint8_t once[RECORD_MAX], twice[RECORD_MAX];
	struct record record;
	const int used = record_decode(bytes, size, &record);

	if (used <= 0)
		return;

	const size_t length = record_encode(once, &record);

	check((size_t)used <= size && record_decode(once, length, &record) == (int)length);
	check(record_encode(twice, &record) == length && memcmp(once, twice, length) == 0);
}

static void try_tickets(const uint8_t *bytes, size_t size)
{
	struct address_blob blob;
	struct remote_key remote;
	struct adv_key key;

	if (blob_decode(bytes, size, &blob))
		check(strnlen(blob.address, ADV_ADDR_MAX) < ADV_ADDR_MAX);
	script = (struct script){ bytes, size };
	read_script(&key, sizeof(key));
	if (key_decode(&key, &remote))
		check(remote.address + remote.length >= remote.address);
}

/* Chance seldom makes a header that passes, so the input is also tried as a body. */
static void try_body(const uint8_t *bytes, size_t size)
{
	script = (struct script){ bytes, size };

	const uint8_t type = choose(PACKET_OLD_VALUE + 1);
	const size_t length = script.left;
	uint8_t *packet = malloc(PACKET_HEADER + length); /* exact, so that an overrun shows */

	check(packet);
	packet_encode(packet, &(struct packet){ .type = type, .length = (uint32_t)length });
	read_script(packet + PACKET_HEADER, length);
	try_packet(packet, PACKET_HEADER + length);
	free(packet);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	try_packet(data, size);
	try_body(data, size);
	try_record(data, size);
	try_tickets(data, size);
	return 0;
}
