#include "cm/host/ports.h"

#include "cm/address.h"
#include "cm/manager.h"
#include "util/error.h"
#include "util/fd.h"
#include "util/random.h"

#include <stdlib.h>

enum {
	SEATS = 33, /* the exclusive one, and those for sharers */
	CLAIM_ATTEMPTS = 4,
	BLOCK_SIZE = 64,
	BLOCK_COUNT = (UINT16_MAX + 1 - FIRST_SOURCE_PORT) / BLOCK_SIZE,
};

#define LONGEST_BACK_OFF (200 * MICROSECOND)

struct port_block {
	struct list_node in_manager;
	int fd;
	uint16_t first;
	uint64_t used;
};

/* A search for claims that clash with one just made. */
struct survey {
	int probe;
	unsigned seats; /* those below this count */
	const struct service *own;
	unsigned own_seat;
};

/* Connecting to a datagram socket shows that it exists, and does not disturb its owner. */
static bool claimed(const struct survey *survey, const struct service *service)
{
	for (unsigned seat = 0; seat < survey->seats; seat++) {
		struct name name = name_of_claim(service, seat);

		if ((service != survey->own || seat != survey->own_seat) &&
		    connect(survey->probe, &name.any, name.length) == 0)
			return true;
	}
	return false;
}

static bool overlap(const struct service *service, const struct service *wildcard)
{
	if (service->reach == REACH_ONE_ADDRESS)
		return service_reaches(wildcard, &service->gid);
	return service->reach == REACH_ALL || wildcard->reach == REACH_ALL;
}

static int find_clash(const struct survey *survey)
{
	const struct service *own = survey->own;
	struct service other = { .id = own->id };

	if (claimed(survey, own))
		return own->reach == REACH_ONE_ADDRESS ? -EADDRINUSE : -EADDRNOTAVAIL;
	for (other.reach = REACH_ALL_IPV4; other.reach < REACH_COUNT; other.reach++)
		if (other.reach != own->reach && overlap(own, &other) && claimed(survey, &other))
			return -EADDRNOTAVAIL;
	if (own->reach == REACH_ONE_ADDRESS)
		return 0;
	other.reach = REACH_ONE_ADDRESS;
	for (uint32_t i = 0, end = gids_end(&manager->gids); i < end; i++) {
		struct ibv_gid_entry entry;

		if (!gids_get(&manager->gids, i, &entry))
			continue;
		other.gid = entry.gid;
		if (service_reaches(own, &other.gid) && claimed(survey, &other))
			return -EADDRNOTAVAIL;
	}
	return 0;
}

static int take_seat(const struct service *service, enum sharing sharing, unsigned *seat)
{
	unsigned end = sharing == SHARE_NEVER ? 1 : SEATS;

	for (*seat = sharing == SHARE_NEVER ? 0 : 1; *seat < end; ++*seat) {
		struct name name = name_of_claim(service, *seat);
		int fd = local_bind(&name, SOCK_DGRAM);

		if (fd != -EADDRINUSE)
			return fd;
	}
	return service->reach == REACH_ONE_ADDRESS ? -EADDRINUSE : -EADDRNOTAVAIL;
}

/*
 * Taking a name before looking for the others means that two racing claims never both succeed.
 * Both may fail, so each backs off and tries again.
 */
int port_claim(const struct service *service, enum sharing sharing)
{
	struct survey survey = { .probe = local_open(SOCK_DGRAM),
				 .seats = sharing == SHARE_NOW ? 1 : SEATS,
				 .own = service };
	int ret = survey.probe;

	for (int attempt = 0; survey.probe >= 0 && attempt < CLAIM_ATTEMPTS; attempt++) {
		int fd = take_seat(service, sharing, &survey.own_seat);
		int clash = fd < 0 ? 0 : find_clash(&survey);

		ret = clash ? clash : fd;
		if (!clash)
			break;
		fd_close(&fd);

		const struct timespec nap =
			clock_timespec((int64_t)(random_u64() % LONGEST_BACK_OFF));

		nanosleep(&nap, NULL);
	}
	fd_close(&survey.probe);
	return ret;
}

static struct port_block *claim_block(void)
{
	struct port_block *block = calloc(1, sizeof(*block));
	uint64_t start = random_u64() % BLOCK_COUNT;

	for (unsigned i = 0; block && i < BLOCK_COUNT; i++) {
		block->first =
			(uint16_t)(FIRST_SOURCE_PORT + (start + i) % BLOCK_COUNT * BLOCK_SIZE);

		struct name name = name_of_port_block(block->first);

		block->fd = local_bind(&name, SOCK_DGRAM);
		if (block->fd >= 0) {
			list_append(&manager->port_blocks, &block->in_manager);
			return block;
		}
		if (block->fd != -EADDRINUSE)
			break;
	}
	free(block);
	return NULL;
}

/* Picks at random, so that a port is seldom that of the connection just closed. */
static uint16_t take_from(struct port_block *block)
{
	uint64_t place = random_u64() % BLOCK_SIZE;

	while (block->used >> place & 1)
		place = (place + 1) % BLOCK_SIZE;
	block->used |= UINT64_C(1) << place;
	return (uint16_t)(block->first + place);
}

uint16_t source_port_take(void)
{
	list_for_each(struct port_block, block, &manager->port_blocks, in_manager)
		if (block->used != UINT64_MAX)
			return take_from(block);

	struct port_block *block = claim_block();

	return block ? take_from(block) : 0;
}

void source_port_return(uint16_t port)
{
	list_for_each(struct port_block, block, &manager->port_blocks, in_manager) {
		if (block->first != port - port % BLOCK_SIZE)
			continue;
		block->used &= ~(UINT64_C(1) << port % BLOCK_SIZE);
		if (block->used == 0) {
			list_remove(&manager->port_blocks, &block->in_manager);
			fd_close(&block->fd);
			free(block);
		}
		return;
	}
}
