#include "link/common/settings.h"

#include "diagnose/witness.h"
#include "util/copy_paths.h"
#include "util/error.h"
#include "util/words.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Each shard costs a thread, and a channel to each peer that it talks to. */
enum { SHARDS_BY_DEFAULT = 4 };

static int read_fabric(struct link_settings *settings)
{
	const char *name = variable_value("ADVERB_FABRIC");

	if (name && strlen(name) > FABRIC_NAME_MAX)
		return fail(EINVAL, "ADVERB_FABRIC: the name is longer than %d bytes",
			    FABRIC_NAME_MAX);
	snprintf(settings->fabric, sizeof(settings->fabric), "%s", name ? name : "default");
	return 0;
}

static int read_copy_paths(struct link_settings *settings)
{
	struct copy_paths allowed;
	const int ret = copy_paths_read(&allowed);

	settings->use_mapped = allowed.mapped;
	settings->use_process_vm = allowed.process_vm;
	return ret;
}

static int read_link(struct link_settings *settings)
{
	static const char *const words[] = {
		[LINK_AUTO] = "auto", [LINK_SHM] = "shm", [LINK_UDP] = "udp", NULL
	};
	const char *name = variable_value("ADVERB_LINK");
	const int choice = name ? word_choose(name, words) : LINK_AUTO;
	uint64_t number = ROCE_UDP_PORT;

	if (choice < 0)
		return word_blame("ADVERB_LINK");
	if (variable_number("ADVERB_UDP_PORT", 1, UINT16_MAX, &number))
		return -EINVAL;
	settings->choice = (enum link_choice)choice;
	settings->udp_port = (uint16_t)number;
	return 0;
}

static int read_shards(struct link_settings *settings)
{
	uint64_t count = SHARDS_BY_DEFAULT;
	const int ret = variable_number("ADVERB_SHARDS", 1, SHARDS_MAX, &count);

	settings->shards = (uint32_t)count;
	return ret;
}

int link_settings_read(struct link_settings *settings)
{
	*settings = (struct link_settings){ .use_gso = true };
	if (read_fabric(settings) || read_copy_paths(settings) ||
	    witness_read(&settings->witness) || read_link(settings) || read_shards(settings) ||
	    variable_switch("ADVERB_ALLOW_PTRACE", &settings->allow_ptrace) ||
	    variable_switch("ADVERB_GSO", &settings->use_gso))
		return -EINVAL;
	return 0;
}
