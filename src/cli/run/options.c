/* The options of `adverb run` and `adverb env`. Each sets a variable, which the device reads. */
#include "cli/command.h"
#include "cli/run/launch.h"
#include "diagnose/words.h"
#include "util/error.h"

#include <stdlib.h>

struct launch_option {
	const char *name;
	const char *variable;
	/* Fails, described, if the value is wrong. NULL for a switch. */
	int (*check)(const char *value);
	bool needs_launcher; /* which `adverb env` is not */
};

static int check_fabric(const char *value)
{
	/* Most likely an unset shell variable, which would put separate runs on one fabric. */
	if (*value == '\0')
		die(EXIT_USAGE, "the name after --fabric is empty");
	return 0;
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

static const struct launch_option launch_options[] = {
	{ "fabric", "ADVERB_FABRIC", check_fabric, false },
	{ "link", "ADVERB_LINK", check_link, false },
	{ "udp-port", "ADVERB_UDP_PORT", check_udp_port, false },
	{ "log", "ADVERB_LOG", check_log, false },
	{ "require-traffic", "ADVERB_REQUIRE_TRAFFIC", NULL, true },
};

static void take_option(const struct launch_option *option, const char *value)
{
	if (option->check && option->check(value) < 0)
		die(EXIT_USAGE, "--%s: %s", option->name, error_sentence());
	set_variable(option->variable, option->check ? value : "on");
}

void take_launch_options(int argc, char **argv, enum launch_kind kind)
{
	enum { FIRST_CODE = 256 };
	struct option options[ARRAY_SIZE(launch_options) + 2] = {
		{ "help", no_argument, NULL, 'h' },
	};
	const enum option_order order = kind == LAUNCH_RUN ? OPTIONS_FIRST : OPTIONS_ANYWHERE;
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
	if (!variable_value("ADVERB_LOG"))
		set_variable("ADVERB_LOG", "error");
}
