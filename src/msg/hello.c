/* What both ends of a new connection say first. */
#include "msg/endpoint.h"
#include "msg/line.h"

#include <unistd.h>

struct record hello_make(const struct conn *conn, enum record_type type)
{
	const struct adv_ep *ep = conn->ep;
	struct record record = {
		.type = type,
		.hello = { .incarnation = ep->incarnation,
			   .peer_incarnation = conn->incarnation,
			   .token = conn->token,
			   .flags = (ep->tune.checksum ? HELLO_CHECKSUM : 0U) |
				    (conn->symmetric ? HELLO_SYMMETRIC : 0U),
			   .user_id = geteuid(),
			   .depth = (uint32_t)ep->tune.depth,
			   .eager = (uint32_t)ep->tune.eager,
			   .fragments = (uint32_t)ep->tune.fragments,
			   .nic_count = (uint8_t)ep->nics.count },
	};

	for (uint32_t i = 0; i < ep->nics.count; i++)
		record.hello.nics[i] = ep->nics.nics[i].reach;
	memcpy(record.hello.address, ep->address, sizeof(ep->address));
	return record;
}

bool hello_reaches(const struct reach *ours, const struct reach *theirs)
{
	return ours->software == theirs->software && ours->domain == theirs->domain;
}
