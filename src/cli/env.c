/* adverb env: print what `adverb run` would set, for programs that something else starts. */
#include "cli/command.h"
#include "cli/run/launch.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"

/* Quotes only where a shell needs it, so that a bare $(adverb env) works for ordinary values. */
static void print_value(const char *value)
{
	if (value[strspn(value, NAME_CHARACTERS "+,-./:=@%")] == '\0') {
		fputs(value, stdout);
		return;
	}
	putchar('\'');
	for (; *value; value++) {
		if (*value == '\'')
			fputs("'\\''", stdout);
		else
			putchar(*value);
	}
	putchar('\'');
}

static bool is_named(const char *setting, size_t length, const char *const *names)
{
	for (; *names; names++) {
		if (strlen(*names) == length && memcmp(setting, *names, length) == 0)
			return true;
	}
	return strncmp(setting, "ADVERB_", strlen("ADVERB_")) == 0;
}

/* Prints these variables and our own. */
static void print_settings(const char *const *names)
{
	const char *separator = "";

	for (char **setting = environ; *setting; setting++) {
		size_t length = strspn(*setting, NAME_CHARACTERS);

		if ((*setting)[length] == '=' && is_named(*setting, length, names)) {
			printf("%s%.*s=", separator, (int)length, *setting);
			print_value(*setting + length + 1);
			separator = " ";
		}
	}
	putchar('\n');
}

static int env_main(int argc, char **argv)
{
	take_launch_options(argc, argv, LAUNCH_ENV);
	refuse_arguments_from(optind, argc, argv);
	settle_variables();
	print_settings(prepare_environment());
	exit_after_output();
}

const struct command env_command = {
	.name = "env",
	.summary = "print the settings of 'adverb run', for ssh, srun or a pod",
	.help = "Usage: adverb env [OPTION]...\n"
		"Print the variables that 'adverb run' sets, and every ADVERB_* variable, as one\n"
		"line of NAME=VALUE words quoted for a shell.\n\n"
		"Options:\n" DEVICE_OPTIONS_HELP "\n"
		"Examples:\n"
		"  eval \"export $(adverb env)\"\n"
		"  ssh HOST \"env $(adverb env) PROGRAM\"\n",
	.run = env_main,
};
