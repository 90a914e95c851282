/* What both ends of a new connection say first, and which devices they choose. */
#include "msg/endpoint.h"
#include "msg/line.h"

#include <unistd.h>

struct record hello_make(struct conn *conn, enum record_type type)
{
	const struct adv_ep *ep = conn->ep;
	const struct socket_ends ends = gids_of_socket(conn->line->watch.fd);
	struct record record = {
		.type = type,
		.hello = { .incarnation = ep->incarnation,
			   .peer_incarnation = conn->incarnation,
			   .token = conn->token,
			   .flags = (ep->tune.checksum ? HELLO_CHECKSUM : 0U) |
				    (conn->symmetric ? HELLO_SYMMETRIC : 0U) |
				    (conn->nic ? HELLO_RESUME : 0U) |
				    (ep->tune.sharing == SHARING_XRC ? HELLO_SHARING : 0U),
			   .peer_token = conn->peer_token,
			   .attempt = conn->dial.attempt,
			   .version = WIRE_VERSION,
			   .user_id = geteuid(),
			   .depth = (uint32_t)ep->tune.depth,
			   .eager = (uint32_t)ep->tune.eager,
			   .fragments = (uint32_t)ep->tune.fragments,
			   .nic_count = (uint8_t)ep->nics.count },
	};

	if (!conn->nic)
		conn->checksum_agreed = ep->tune.checksum;
	for (uint32_t i = 0; i < ep->nics.count; i++) {
		record.hello.nics[i] = path_advertise(&ep->nics.nics[i], &ends);
		record.hello.xrc_domains[i] = ep->nics.nics[i].xrc.identity;
	}
	memcpy(record.hello.address, ep->address, sizeof(ep->address));
	return record;
}

static enum path_kind merit(enum path_kind kind)
{
	return kind == PATH_SHARED_MEMORY ? PATH_ADAPTERS : kind;
}

/* Of equally good pairs, the first in the dialler's order. */
enum farewell hello_choose(const struct line *line, const struct hello *hello,
			   struct choice *choice)
{
	const struct nic_set *set = &line->ep->nics;
	const struct socket_ends ends = gids_of_socket(line->watch.fd);
	enum farewell refusal = FAREWELL_UNREACHABLE;

	choice->path.kind = PATH_NONE;
	for (uint8_t theirs = 0; theirs < hello->nic_count; theirs++) {
		for (uint32_t ours = 0; ours < set->count; ours++) {
			const struct path path =
				path_find(&set->nics[ours], &ends, &hello->nics[theirs]);

			if (path.kind == PATH_SHARED_MEMORY && hello->user_id != geteuid())
				refusal = FAREWELL_OTHER_USER;
			else if (merit(path.kind) > merit(choice->path.kind))
				*choice = (struct choice){ theirs, (uint8_t)ours, path };
		}
	}
	return choice->path.kind == PATH_NONE ? refusal : FAREWELL_ORDERLY;
}
