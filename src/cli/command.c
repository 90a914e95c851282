#include "cli/command.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdbool.h>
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
	static const char *const letters[] = {
		[OPTIONS_ANYWHERE] = ":h", [OPTIONS_FIRST] = "+:h", [OPTIONS_AS_NETCAT] = ":hl:"
	};
	int option = getopt_long(argc, argv, letters[order], options, NULL);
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

const char *option_name(const struct option *options, int option)
{
	while (options->name && options->val != option)
		options++;
	return options->name;
}

void refuse_arguments_from(int first, int argc, char **argv)
{
	if (first < argc)
		die(EXIT_USAGE, "unexpected argument '%s'; try '%s --help'", argv[first], speaker);
}

PRINTF_LIKE(2, 0) static void say_list(bool passing, const char *format, va_list args)
{
	static bool line_is_open;
	char line[2048];

	vsnprintf(line, sizeof(line), format, args);
	/* It may quote the user or the peer. */
	for (char *c = line; *c; c++) {
		if (iscntrl((unsigned char)*c))
			*c = '?';
	}
	fprintf(stderr, "%s%s: %s%s", line_is_open || passing ? "\r\033[K" : "", speaker, line,
		passing ? "" : "\n");
	line_is_open = passing;
}

void say(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	say_list(false, format, args);
	va_end(args);
}

void say_in_passing(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	say_list(true, format, args);
	va_end(args);
}

void die(int status, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	say_list(false, format, args);
	va_end(args);
	exit(status);
}

void exit_after_output(void)
{
	if (fflush(stdout) != 0 || ferror(stdout))
		die(EXIT_FAILURE, "cannot write to standard output: %m");
	exit(EXIT_SUCCESS);
}
