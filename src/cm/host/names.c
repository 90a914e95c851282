#include "cm/host/names.h"

#include "cm/address.h"
#include "cm/manager.h"
#include "util/error.h"
#include "util/fd.h"
#include "util/random.h"

#include <inttypes.h>
#include <stdio.h>

bool service_reaches(const struct service *service, const union ibv_gid *gid)
{
	if (service->reach == REACH_ONE_ADDRESS)
		return gid_equals(&service->gid, gid);
	return service->reach == REACH_ALL ||
	       service->reach == (gid_is_ipv4(gid) ? REACH_ALL_IPV4 : REACH_ALL_IPV6);
}

/* Beside the longest fabric name, 32 bytes are left. */
static struct name make_name(const char *kind, uint64_t number, const char *place)
{
	return local_name("adverb/%s/cm/%s/%" PRIx64 "/%s", manager->settings.fabric, kind, number,
			  place);
}

static struct name name_service(const char *kind, const struct service *service)
{
	static const char *const wildcards[REACH_COUNT] = {
		[REACH_ALL_IPV4] = "ipv4", [REACH_ALL_IPV6] = "ipv6", [REACH_ALL] = "all"
	};
	union ibv_gid gid = listed_form(&service->gid);
	char digest[11];

	if (service->reach != REACH_ONE_ADDRESS)
		return make_name(kind, service->id, wildcards[service->reach]);
	snprintf(digest, sizeof(digest), "%010" PRIx64,
		 digest_add(DIGEST_START, gid.raw, sizeof(gid.raw)) & 0xffffffffff);
	return make_name(kind, service->id, digest);
}

struct name name_of_local_listener(enum local_listener_kind kind, const struct service *service)
{
	char udp_port[5];

	if (kind != LOCAL_LISTENER_FOR_REQUESTS)
		return name_service(kind == LOCAL_LISTENER_FOR_CALLS ? "in" : "id", service);
	snprintf(udp_port, sizeof(udp_port), "%04x", manager->settings.udp_port);
	return name_service(udp_port, service);
}

struct name name_of_claim(const struct service *service, unsigned seat)
{
	char kind[3];

	snprintf(kind, sizeof(kind), "%02x", seat & UINT8_MAX);
	return name_service(kind, service);
}

struct name name_of_port_block(uint16_t first)
{
	return make_name("out", first, "all");
}
