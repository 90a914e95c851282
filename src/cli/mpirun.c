/* adverb mpirun: run the user's own MPI launcher, with the settings that choose our provider. */
#include "cli/command.h"
#include "cli/run/launch.h"

#include <adverb.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define PROVIDER_FILE "libadverb-fi.so"

/* Each MPI ignores the other's variables. */
static const struct {
	const char *name, *value;
	bool is_default; /* the user's own value stays */
} settings[] = {
	{ "FI_PROVIDER", "adverb", false },
	{ "OMPI_MCA_pml", "cm", false },
	{ "OMPI_MCA_mtl", "ofi", false },
	/* Windows go over the provider too. Debian's settings turn off the parts that do so. */
	{ "OMPI_MCA_osc", "^ucx", true },
	{ "OMPI_MCA_btl", "^vader,sm,smcuda,tcp,openib,uct,usnic", true },
	/* Open MPI 4.1.4's "rdma" windows crash in a compare-and-swap within one host. */
	{ "OMPI_MCA_osc_rdma_priority", "5", true },
	{ "MPIR_CVAR_CH4_NETMOD", "ofi", false },
	{ "MPIR_CVAR_NOLOCAL", "1", true },
};

static void extend_provider_path(const char *folder)
{
	const char *others = getenv("FI_PROVIDER_PATH");
	char *path;

	if (asprintf(&path, "%s%s%s", others ? others : "", others && *others ? ":" : "", folder) <
	    0)
		die(EXIT_LAUNCHER_FAILED, "no memory for FI_PROVIDER_PATH");
	set_variable("FI_PROVIDER_PATH", path);
	free(path);
}

static void add_provider_folder(void)
{
	/* Beside libadverb.so: as installed, and in a build folder. */
	static const char *const places[] = { "libfabric", "src/fabric" };
	char library[PATH_MAX], path[2 * PATH_MAX];
	Dl_info loaded;

	if (!dladdr((void *)adv_version, &loaded) || !realpath(loaded.dli_fname, library))
		die(EXIT_LAUNCHER_FAILED, "cannot find the folder of libadverb.so");

	const char *folder = dirname(library);

	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		snprintf(path, sizeof(path), "%s/%s/" PROVIDER_FILE, folder, places[i]);
		if (access(path, R_OK) < 0)
			continue;
		if (strchr(path, ':'))
			die(EXIT_LAUNCHER_FAILED, "libfabric cannot load %s: its path has a colon",
			    path);
		extend_provider_path(dirname(path));
		return;
	}
	die(EXIT_LAUNCHER_FAILED,
	    "there is no %s/%s/" PROVIDER_FILE "; install libfabric-dev and build adverb again",
	    folder, places[0]);
}

static noreturn void cannot_run(const char *launcher, int error)
{
	errno = error;
	die(error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE, "cannot run '%s': %m",
	    launcher);
}

/* Its launcher is called mpirun or mpiexec like any other, so only its own word tells. */
static bool is_open_mpi(char *launcher)
{
	char option[] = "--version", answer[256] = "";
	posix_spawn_file_actions_t actions;
	int ends[2];
	pid_t pid;

	if (pipe2(ends, O_CLOEXEC) < 0)
		die(EXIT_LAUNCHER_FAILED, "cannot make a pipe: %m");
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
	posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
	posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);

	const int error = posix_spawnp(&pid, launcher, &actions, NULL,
				       (char *[]){ launcher, option, NULL }, environ);
	FILE *output = error ? NULL : fdopen(ends[0], "r");
	bool found = false;

	if (!output)
		cannot_run(launcher, error ? error : errno);
	posix_spawn_file_actions_destroy(&actions);
	close(ends[1]);
	while (fgets(answer, sizeof(answer), output))
		found |= strstr(answer, "Open MPI") || strstr(answer, "OpenRTE");
	fclose(output);
	waitpid(pid, NULL, 0);
	return found;
}

static bool has_prefix(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* To other hosts Open MPI carries only its own variables, and those named by -x. */
static char **add_exports(char **words)
{
	static char option[] = "-x";

	for (char **setting = environ; *setting; setting++) {
		if (has_prefix(*setting, "FI_") || has_prefix(*setting, "ADVERB_")) {
			*words++ = option;
			*words++ = *setting;
		}
	}
	return words;
}

/* An -x holds only for one of the programs that colons separate. */
static char **with_exports(int argc, char **argv)
{
	size_t variables = 0, programs = 1;

	while (environ[variables])
		variables++;
	for (int i = 0; i < argc; i++)
		programs += strcmp(argv[i], ":") == 0;

	char **words = calloc((size_t)argc + 2 * variables * programs + 1, sizeof(*words));
	char **end = words;

	if (!words)
		die(EXIT_LAUNCHER_FAILED, "no memory for the command");
	for (int i = 0; i < argc; i++) {
		*end++ = argv[i];
		if (i == 0 || strcmp(argv[i], ":") == 0)
			end = add_exports(end);
	}
	return words;
}

/* Only the first argument may be ours: all others are the launcher's, whatever they look like. */
static int mpirun_main(int argc, char **argv)
{
	static const struct option options[] = { { "launcher", required_argument, NULL, 'l' },
						 { "help", no_argument, NULL, 'h' },
						 { 0 } };
	char *launcher = argv[0];

	if (argc > 1 && (has_prefix(argv[1], "--launcher") || strcmp(argv[1], "--help") == 0 ||
			 strcmp(argv[1], "-h") == 0)) {
		next_option(argc, argv, options, OPTIONS_FIRST);
		launcher = optarg;
		argc -= optind - 1;
		argv += optind - 1;
	}
	if (argc < 2)
		die(EXIT_USAGE, "no program given; try 'adverb mpirun --help'");
	add_provider_folder();
	for (size_t i = 0; i < ARRAY_SIZE(settings); i++) {
		if (!settings[i].is_default || !getenv(settings[i].name))
			set_variable(settings[i].name, settings[i].value);
	}
	argv[0] = launcher;
	execvp(launcher, is_open_mpi(launcher) ? with_exports(argc, argv) : argv);
	cannot_run(launcher, errno);
}

const struct command mpirun_command = {
	.name = "mpirun",
	.summary = "run an MPI job on adverb's messaging",
	.help = "Usage: adverb mpirun [--launcher PROGRAM] ARGUMENT...\n"
		"Run the mpirun of Open MPI or MPICH with these arguments, and with the variables\n"
		"that make its ranks use adverb's libfabric provider. See fi_adverb(7).\n\n"
		"Options:\n"
		"  --launcher PROGRAM  run PROGRAM, such as mpiexec or srun, in place of mpirun\n\n"
		"Examples:\n"
		"  adverb mpirun -np 4 ./solver\n"
		"  FI_ADVERB_IFACE=eth1 adverb mpirun -np 8 --host a:4,b:4 ./solver\n",
	.run = mpirun_main,
};
