/* The environment variables that the links and the connection manager obey. */
#pragma once

#include "util/infiniband.h"
#include <stdbool.h>
#include <stdint.h>

enum { FABRIC_NAME_MAX = 64, SHARDS_MAX = 16 };

enum link_choice { LINK_AUTO, LINK_SHM, LINK_UDP };

struct link_settings {
	char fabric[FABRIC_NAME_MAX + 1];
	bool use_mapped, use_process_vm;
	bool allow_ptrace;
	uint32_t shards; /* the most that a context has */
	enum link_choice choice;
	uint16_t udp_port;
	bool use_gso;
	uint64_t witness; /* names the socket of a launcher that stays, or is 0 */
};

int link_settings_read(struct link_settings *settings);
