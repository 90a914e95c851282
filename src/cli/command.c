#include "cli/command.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct command *current;
static char speaker[32] = "adverb";

int command_start(const struct command *command, int argc, char **argv)
{
	current = command;
	snprintf(speaker, sizeof(speaker), "adverb %s", command->name);
	return command->run(argc, argv);
}

int next_option(int argc, char **argv, const struct option *options, enum option_order order)
{
	int option = getopt_long(argc, argv, order == OPTIONS_FIRST ? "+:h" : ":h", options, NULL);
	const char *word = argv[optind - 1];

	if (option == 'h') {
		fputs(current->help, stdout);
		exit_after_output();
	}
	if (option == ':')
		die(EXIT_USAGE, "option '%s' needs a value", word);
	if (option != '?')
		return option;
	if (optopt && strncmp(word, "--", 2) == 0 && strchr(word, '='))
		die(EXIT_USAGE, "option '%.*s' takes no value", (int)strcspn(word, "="), word);
	if (optopt)
		die(EXIT_USAGE, "unknown option '-%c'; try '%s --help'", optopt, speaker);
	die(EXIT_USAGE, "unknown option '%s'; try '%s --help'", word, speaker);
}

PRINTF_LIKE(1, 0) static void say_list(const char *format, va_list args)
{
	char line[1024];

	vsnprintf(line, sizeof(line), format, args);
	/* It may quote the user or the peer. */
	for (char *c = line; *c; c++) {
		if (iscntrl((unsigned char)*c))
			*c = '?';
	}
	fprintf(stderr, "%s: %s\n", speaker, line);
}

void say(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	say_list(format, args);
	va_end(args);
}

void die(int status, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	say_list(format, args);
	va_end(args);
	exit(status);
}

void exit_after_output(void)
{
	if (fflush(stdout) != 0 || ferror(stdout))
		die(EXIT_FAILURE, "cannot write to standard output: %m");
	exit(EXIT_SUCCESS);
}
