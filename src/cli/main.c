#include "cli/command.h"
#include "util/words.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const struct command *const commands[] = {
	&run_command,	 &mpirun_command, &env_command,	  &status_command, &fault_command,
	&doctor_command, &cat_command,	  &bench_command, &ipoib_command,
};

static void print_help(void)
{
	puts("Usage: adverb COMMAND [ARGUMENT]...\n"
	     "RDMA on any Linux machine, with no adapter, kernel module or root.\n\n"
	     "Commands:");
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		printf("  %-10s %s\n", commands[i]->name, commands[i]->summary);
	puts("\nOptions:\n"
	     "  --help     print this text, or after a command, that command's; also 'help'\n"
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

static const struct command *find_command(const char *word)
{
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		if (word_is(word, commands[i]->name))
			return commands[i];
	}
	die(EXIT_USAGE, "unknown %s '%s'; try 'adverb --help'",
	    word[0] == '-' ? "option" : "command", word);
}

static bool asks_for_help(const char *word)
{
	return word_is(word, "help") || strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

int main(int argc, char **argv)
{
	reserve_standard_descriptors();
	if (argc < 2)
		die(EXIT_USAGE, "no command given; try 'adverb --help'");

	const char *word = argv[1];

	if (strcmp(word, "--version") == 0 || word_is(word, "version"))
		puts("adverb " ADVERB_VERSION);
	else if (!asks_for_help(word))
		return command_start(find_command(word), argc - 1, argv + 1);
	else if (argc > 2 && !asks_for_help(argv[2]))
		fputs(find_command(argv[2])->help, stdout);
	else
		print_help();
	exit_after_output();
}
