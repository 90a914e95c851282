/* Checking the ADVERB_* variables: verbs has only errno to report a wrong one with. */
#include "cli/command.h"
#include "cli/run/launch.h"
#include "device/inspect.h"
#include "diagnose/capture_file.h"
#include "diagnose/settings.h"
#include "util/error.h"
#include "util/random.h"

#include <adverb/device.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#define PREFIX "ADVERB_"

static const char *const known[] = {
	"ALLOW_PTRACE", "CHECK",  "CM_TIMEOUT_MS",   "COPY",   "DEVICE",
	"DEVICES",	"FABRIC", "FAULT",	     "GSO",    "LINK",
	"LOG",		"PCAP",	  "REQUIRE_TRAFFIC", "SEED",   "SHARDS",
	"SUPPRESS",	"TUNE",	  "UDP_PORT",	     "WITNESS"
};

/* Whether they differ only in case, or by one letter that is added, missing, changed or moved. */
static bool is_typo_of(const char *name, const char *word)
{
	while (*name && strncasecmp(name, word, 1) == 0)
		name++, word++;
	if (!*name || !*word)
		return strlen(name) + strlen(word) <= 1;
	return strcasecmp(name + 1, word) == 0 || strcasecmp(name, word + 1) == 0 ||
	       strcasecmp(name + 1, word + 1) == 0 ||
	       (name[0] == word[1] && name[1] == word[0] && strcasecmp(name + 2, word + 2) == 0);
}

/* Other names are left alone: scripts have their own, such as ADVERB_HOME. */
static void refuse_typo(const char *setting)
{
	const char *meant = NULL;
	char name[32];

	snprintf(name, sizeof(name), "%.*s", (int)strcspn(setting, "="), setting);
	for (size_t i = 0; i < ARRAY_SIZE(known); i++) {
		if (strcmp(name, known[i]) == 0)
			return;
		if (is_typo_of(name, known[i]))
			meant = known[i];
	}
	if (meant)
		die(EXIT_LAUNCHER_FAILED,
		    "there is no variable " PREFIX "%s: did you mean " PREFIX "%s?", name, meant);
}

static void choose_seed(void)
{
	char digits[16];

	snprintf(digits, sizeof(digits), "%u", (unsigned)random_u64());
	set_variable("ADVERB_SEED", digits);
	say("the faults are random; --seed %s repeats them", digits);
}

/* The program may change its folder. */
static void start_capture(const char *path)
{
	char full_path[PATH_MAX];

	if (capture_file_open(path, true))
		die(EXIT_LAUNCHER_FAILED, "%s", error_sentence());
	if (realpath(path, full_path))
		set_variable("ADVERB_PCAP", full_path);
}

bool settle_variables(void)
{
	struct process_settings settings;
	struct adv_device_facts facts;

	for (char **setting = environ; *setting; setting++)
		if (strncmp(*setting, PREFIX, strlen(PREFIX)) == 0)
			refuse_typo(*setting + strlen(PREFIX));
	if (process_settings_read(&settings))
		die(EXIT_LAUNCHER_FAILED, "%s", error_sentence());
	if (adv_device_inspect(0, 0, &facts))
		die(EXIT_LAUNCHER_FAILED, "%s", adv_device_last_error());
	if (settings.capture)
		start_capture(settings.capture);
	if (!settings.has_seed && fault_list_is_random(&settings.faults))
		choose_seed();
	return settings.check || settings.capture;
}
