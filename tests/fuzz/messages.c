/* The decoders of the messaging library, each by itself. */
#include "msg/wire/frame.h"
#include "script.h"
#include "wire/soundness.h"

/* Chance seldom makes a header that passes, so the input is also tried as a body. */
static void try_body(const uint8_t *bytes, size_t size)
{
	script = (struct script){ bytes, size };

	const uint8_t type = choose(PACKET_TYPES);
	const uint32_t length = (uint32_t)script.left;
	uint8_t *frame = malloc(FRAME_HEADER + length); /* exact, so that an overrun shows */

	check(frame);
	frame_encode(frame, &(struct frame){ .packet = { .type = type, .length = length } });
	read_script(frame + FRAME_HEADER, length);
	try_frame(frame, FRAME_HEADER + length);
	free(frame);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	try_frame(data, size);
	try_body(data, size);
	try_record(data, size);
	try_key(data, size);
	try_blob(data, size);
	return 0;
}
