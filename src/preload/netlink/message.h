/*
 * Reads a netlink request and writes its answer, for nldev.c. The preload lands in every process of
 * a run, so it brings no libmnl along.
 */
#pragma once

#include <linux/netlink.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Messages, one after another. */
struct reply {
	const struct nlmsghdr *request; /* the one being answered */
	uint32_t port;			/* of its socket */
	uint8_t *bytes;
	size_t used, capacity;
	size_t message; /* where the last one starts */
	bool is_short;	/* for want of memory */
};

static inline bool request_is_dump(const struct nlmsghdr *request)
{
	return request->nlmsg_flags & NLM_F_DUMP;
}

/* False if the request has no such attribute. */
bool request_u32(const struct nlmsghdr *request, uint16_t type, uint32_t *value);
bool request_has_text(const struct nlmsghdr *request, uint16_t type, const char *text);

/* Starts a message of the request's type, for the calls below to add to. */
void reply_start(struct reply *reply);
void reply_u8(struct reply *reply, uint16_t type, uint8_t value);
void reply_u32(struct reply *reply, uint16_t type, uint32_t value);
void reply_u64(struct reply *reply, uint16_t type, uint64_t value);
void reply_text(struct reply *reply, uint16_t type, const char *text);
size_t reply_open_nest(struct reply *reply, uint16_t type);
void reply_close_nest(struct reply *reply, size_t nest);
/* Ends a dump, or acknowledges the request if it asks for that or has failed with this errno. */
void reply_conclude(struct reply *reply, int error);
