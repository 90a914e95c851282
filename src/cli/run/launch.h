/* The parts of `adverb run` and `adverb env`. Each exits if it cannot do its job. */
#pragma once

#include <stdbool.h>

#define DEVICE_OPTIONS_HELP \
	"  --fabric NAME      reach only processes that give the same NAME\n" \
	"  --link LINK        auto; shm, which opens no UDP port; or udp, for RoCEv2 even\n" \
	"                     on one host\n" \
	"  --udp-port N       the port of RoCEv2, if it is not 4791\n" \
	"  --devices N        make adverb0 to adverbN-1, up to 16\n" \
	"  --log LEVEL        off; error, the default, to explain each failure; or trace\n" \
	"  --check            report mistakes that pass by luck, and fail if there are any\n" \
	"  --suppress LIST    findings to pass over, such as leak,cq-size:PROGRAM\n" \
	"  --fault SPEC       inject a fault, such as loss=2%; see 'adverb fault --help'\n" \
	"  --seed N           repeat the random faults of an earlier run\n" \
	"  --pcap FILE        write all traffic to FILE, as RoCEv2 for Wireshark\n"

/* The last three are as env(1) and the shells have them. */
enum {
	EXIT_NO_TRAFFIC = 123,
	EXIT_LAUNCHER_FAILED = 125,
	EXIT_CANNOT_EXECUTE = 126,
	EXIT_NOT_FOUND = 127,
};

void set_variable(const char *name, const char *value);

enum launch_kind { LAUNCH_RUN, LAUNCH_ENV };

/* Checks the options and sets their variables. Leaves optind at the first other argument. */
void take_launch_options(int argc, char **argv, enum launch_kind kind);
/*
 * Checks the ADVERB_* variables, starts the capture file and chooses a seed. Returns whether the
 * program's processes may have something to tell the launcher.
 */
bool settle_variables(void);

/* Adds the preload, and what other software needs with it. Returns the names that it set, then
 * NULL. */
const char *const *prepare_environment(void);

/* Says so if `program`, a name for execvp(), will ignore the preload. */
void warn_if_unreachable(const char *program);

/*
 * Forks, and returns in the child. The parent stands in for it: it passes signals on and ends as
 * the child does, but where that succeeds it fails for findings, a broken capture or no traffic.
 */
void supervise(const char *program, bool require_traffic);
