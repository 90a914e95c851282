/* The subcommands of `adverb`, and what they share: reading options, and printing messages. */
#pragma once

#include "util/compiler.h"

#include <getopt.h>
#include <stdnoreturn.h>

enum { EXIT_USAGE = 2 };

struct command {
	const char *name;
	const char *summary;
	const char *help;
	int (*run)(int argc, char **argv); /* argv[0] is the command's name */
};

extern const struct command bench_command, cat_command, doctor_command, env_command, fault_command,
	ipoib_command, mpirun_command, run_command, status_command;

/* Runs `command`, whose name then starts every message. */
int command_start(const struct command *command, int argc, char **argv);

enum option_order {
	OPTIONS_ANYWHERE,
	OPTIONS_FIRST,
	OPTIONS_AS_NETCAT, /* anywhere, and -l ADDRESS is option 'l' */
};

/* Like getopt_long(), but it answers option 'h' and refuses bad ones itself, by exiting. */
int next_option(int argc, char **argv, const struct option *options, enum option_order order);
const char *option_name(const struct option *options, int option);
void refuse_arguments_from(int first, int argc, char **argv);

/* Each writes one line to standard error. In `format`, %m stands for the text of errno. */
PRINTF_LIKE(1, 2) void say(const char *format, ...);
PRINTF_LIKE(2, 3) noreturn void die(int status, const char *format, ...);
/* For terminals: the next line replaces this one. */
PRINTF_LIKE(1, 2) void say_in_passing(const char *format, ...);

/* Exits successfully only if all that was printed has been written. */
noreturn void exit_after_output(void);
