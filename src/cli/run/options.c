/* The options of `adverb run` and `adverb env`. Each sets a variable, which the device reads. */
#include "cli/command.h"
#include "cli/run/launch.h"
#include "diagnose/log.h"
#include "diagnose/settings.h"
#include "diagnose/suppression.h"
#include "util/error.h"
#include "util/words.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct launch_option {
	const char *name;
	const char *variable;
	/* Fails, described, if the value is wrong. NULL for a switch. */
	int (*check)(const char *value);
	bool needs_launcher;  /* which `adverb env` is not */
	const char *gathered; /* what `check` has made of all its values, if it may be repeated */
};

static char faults[FAULT_TEXT_MAX], suppressions[SUPPRESSIONS_TEXT_MAX];

/* An empty one is most likely an unset shell variable. */
static int check_name(const char *value)
{
	return *value ? 0 : fail(EINVAL, "the name is empty");
}

static int check_link(const char *value)
{
	return word_choose(value, (const char *const[]){ "auto", "shm", "udp", NULL });
}

static int check_udp_port(const char *value)
{
	uint64_t port;

	return word_number(value, 1, UINT16_MAX, &port);
}

static int check_log(const char *value)
{
	return word_choose(value, log_level_words);
}

static int check_devices(const char *value)
{
	uint64_t count;

	return word_number(value, 1, DEVICES_MAX, &count);
}

static int check_seed(const char *value)
{
	uint64_t seed;

	return word_number(value, 0, UINT64_MAX, &seed);
}

static int gather(char *list, size_t size, const char *separator, const char *value)
{
	const size_t used = strlen(list), room = size - used;

	if (snprintf(list + used, room, "%s%s", used ? separator : "", value) >= (int)room)
		return fail(EINVAL, "its values take more than %zu bytes", size - 1);
	return 0;
}

/* It is parsed once the number of devices is known. */
static int gather_fault(const char *value)
{
	if (value[strspn(value, " \t;")] == '\0')
		return fail(EINVAL, "the spec is empty; try 'adverb fault --help'");
	return gather(faults, sizeof(faults), ";", value);
}

static int gather_suppressions(const char *value)
{
	uint64_t kinds;

	if (value[strspn(value, " \t,")] == '\0')
		return fail(EINVAL, "the list is empty");
	if (suppressions_parse(value, "", &kinds))
		return -EINVAL;
	return gather(suppressions, sizeof(suppressions), ",", value);
}

static const struct launch_option launch_options[] = {
	{ "fabric", "ADVERB_FABRIC", .check = check_name },
	{ "link", "ADVERB_LINK", .check = check_link },
	{ "udp-port", "ADVERB_UDP_PORT", .check = check_udp_port },
	{ "devices", "ADVERB_DEVICES", .check = check_devices },
	{ "log", "ADVERB_LOG", .check = check_log },
	{ "check", "ADVERB_CHECK", .check = NULL },
	{ "suppress", SUPPRESS_VARIABLE, .check = gather_suppressions, .gathered = suppressions },
	{ "fault", "ADVERB_FAULT", .check = gather_fault, .gathered = faults },
	{ "seed", "ADVERB_SEED", .check = check_seed },
	{ "pcap", "ADVERB_PCAP", .check = check_name },
	{ "require-traffic", "ADVERB_REQUIRE_TRAFFIC", .needs_launcher = true },
};

static void take_option(const struct launch_option *option, const char *value)
{
	if (option->check && option->check(value) < 0)
		die(EXIT_USAGE, "--%s: %s", option->name, error_sentence());
	if (option->gathered)
		value = option->gathered;
	set_variable(option->variable, option->check ? value : "on");
}

void take_launch_options(int argc, char **argv, enum launch_kind kind)
{
	enum { FIRST_CODE = 256 };
	struct option options[ARRAY_SIZE(launch_options) + 2] = {
		{ "help", no_argument, NULL, 'h' },
	};
	const enum option_order order = kind == LAUNCH_RUN ? OPTIONS_FIRST : OPTIONS_ANYWHERE;
	struct fault_list list;
	size_t count = 1;

	for (size_t i = 0; i < ARRAY_SIZE(launch_options); i++) {
		const struct launch_option *option = &launch_options[i];

		if (kind == LAUNCH_ENV && option->needs_launcher)
			unsetenv(option->variable);
		else
			options[count++] =
				(struct option){ option->name,
						 option->check ? required_argument : no_argument,
						 NULL, FIRST_CODE + (int)i };
	}
	for (int code; (code = next_option(argc, argv, options, order)) != -1;)
		take_option(&launch_options[code - FIRST_CODE], optarg);
	if (*faults && fault_list_parse(faults, process_settings_devices(), &list))
		die(EXIT_USAGE, "--fault: %s", error_sentence());
	if (!variable_value("ADVERB_LOG"))
		set_variable("ADVERB_LOG", "error");
}
