#include "preload/netlink/message.h"

#include <stdlib.h>
#include <string.h>

static size_t aligned(size_t size)
{
	return (size + NLMSG_ALIGNTO - 1) / NLMSG_ALIGNTO * NLMSG_ALIGNTO;
}

/* The attribute's value, if it has at least `size` bytes. */
static const void *find(const struct nlmsghdr *request, uint16_t type, size_t size)
{
	for (size_t at = sizeof(*request); at + sizeof(struct nlattr) <= request->nlmsg_len;) {
		const struct nlattr *attribute = (const void *)((const uint8_t *)request + at);

		if (attribute->nla_len < sizeof(*attribute) ||
		    attribute->nla_len > request->nlmsg_len - at)
			break;
		if ((attribute->nla_type & NLA_TYPE_MASK) == type)
			return attribute->nla_len - sizeof(*attribute) >= size ? attribute + 1
									       : NULL;
		at += aligned(attribute->nla_len);
	}
	return NULL;
}

bool request_u32(const struct nlmsghdr *request, uint16_t type, uint32_t *value)
{
	const void *found = find(request, type, sizeof(*value));

	if (found)
		memcpy(value, found, sizeof(*value));
	return found;
}

bool request_has_text(const struct nlmsghdr *request, uint16_t type, const char *text)
{
	const void *found = find(request, type, strlen(text) + 1);

	return found && memcmp(found, text, strlen(text) + 1) == 0;
}

static bool make_room(struct reply *reply, size_t size)
{
	if (reply->is_short || size <= reply->capacity - reply->used)
		return !reply->is_short;

	const size_t capacity = 2 * (reply->used + size);
	uint8_t *bytes = realloc(reply->bytes, capacity);

	reply->is_short = !bytes;
	if (bytes) {
		reply->bytes = bytes;
		reply->capacity = capacity;
	}
	return bytes;
}

/* Appends to the last message, with padding. */
static void append(struct reply *reply, const void *value, size_t size)
{
	if (!make_room(reply, aligned(size)))
		return;
	memset(mempcpy(reply->bytes + reply->used, value, size), 0, aligned(size) - size);
	reply->used += aligned(size);
	((struct nlmsghdr *)(void *)(reply->bytes + reply->message))->nlmsg_len =
		(uint32_t)(reply->used - reply->message);
}

static void start(struct reply *reply, uint16_t type, uint16_t flags)
{
	const struct nlmsghdr header = { .nlmsg_type = type,
					 .nlmsg_flags = flags,
					 .nlmsg_seq = reply->request->nlmsg_seq,
					 .nlmsg_pid = reply->port };

	reply->message = reply->used;
	append(reply, &header, sizeof(header));
}

void reply_start(struct reply *reply)
{
	start(reply, reply->request->nlmsg_type, request_is_dump(reply->request) ? NLM_F_MULTI : 0);
}

static void put(struct reply *reply, uint16_t type, const void *value, size_t size)
{
	const struct nlattr attribute = { (uint16_t)(sizeof(attribute) + size), type };

	append(reply, &attribute, sizeof(attribute));
	append(reply, value, size);
}

void reply_u8(struct reply *reply, uint16_t type, uint8_t value)
{
	put(reply, type, &value, sizeof(value));
}

void reply_u32(struct reply *reply, uint16_t type, uint32_t value)
{
	put(reply, type, &value, sizeof(value));
}

void reply_u64(struct reply *reply, uint16_t type, uint64_t value)
{
	put(reply, type, &value, sizeof(value));
}

void reply_text(struct reply *reply, uint16_t type, const char *text)
{
	put(reply, type, text, strlen(text) + 1);
}

size_t reply_open_nest(struct reply *reply, uint16_t type)
{
	const size_t nest = reply->used;

	put(reply, type, "", 0);
	return nest;
}

void reply_close_nest(struct reply *reply, size_t nest)
{
	if (!reply->is_short)
		((struct nlattr *)(void *)(reply->bytes + nest))->nla_len =
			(uint16_t)(reply->used - nest);
}

void reply_conclude(struct reply *reply, int error)
{
	const struct nlmsgerr outcome = { -error, *reply->request };

	if (error == 0 && request_is_dump(reply->request)) {
		start(reply, NLMSG_DONE, NLM_F_MULTI);
		append(reply, &error, sizeof(error));
	} else if (error || reply->request->nlmsg_flags & NLM_F_ACK) {
		start(reply, NLMSG_ERROR, NLM_F_CAPPED);
		append(reply, &outcome, sizeof(outcome));
	}
}
