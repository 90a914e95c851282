#include "cli/command.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const struct command *const commands[] = {
	&run_command,	 &env_command, &status_command, &fault_command,
	&doctor_command, &cat_command, &bench_command,	&ipoib_command,
};

static void print_help(void)
{
	puts("Usage: adverb COMMAND [ARGUMENT]...\n"
	     "RDMA on any Linux machine, with no adapter, kernel module or root.\n\n"
	     "Commands:");
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		printf("  %-10s %s\n", commands[i]->name, commands[i]->summary);
	puts("\nOptions:\n"
	     "  --help     print this text, or after a command, that command's\n"
	     "  --version  print the version");
}

/*
 * A closed standard descriptor would be reused for a socket, which would then get our output.
 * Its stand-in is opened the wrong way round, so using it still fails.
 */
static void reserve_standard_descriptors(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
		if (fcntl(fd, F_GETFD) < 0 &&
		    open("/dev/null", (fd == STDIN_FILENO ? O_WRONLY : O_RDONLY) | O_CLOEXEC) < 0)
			die(EXIT_FAILURE, "cannot open /dev/null: %m");
	}
}

int main(int argc, char **argv)
{
	reserve_standard_descriptors();
	if (argc < 2)
		die(EXIT_USAGE, "no command given; try 'adverb --help'");

	const char *word = argv[1];

	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		if (strcmp(word, commands[i]->name) == 0)
			return command_start(commands[i], argc - 1, argv + 1);
	}
	if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0)
		print_help();
	else if (strcmp(word, "--version") == 0)
		puts("adverb " ADVERB_VERSION);
	else
		die(EXIT_USAGE, "unknown %s '%s'; try 'adverb --help'",
		    word[0] == '-' ? "option" : "command", word);
	exit_after_output();
}
