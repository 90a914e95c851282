/* What traffic within this host depends on. */
#include "cli/doctor/trials.h"
#include "device/inspect.h"
#include "diagnose/settings.h"
#include "util/barrier.h"
#include "util/copy_paths.h"
#include "util/error.h"
#include "util/file_size.h"
#include "util/number.h"
#include "util/words.h"

#include <adverb/device.h>
#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <stdnoreturn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

enum { DESCRIPTORS_PER_DEVICE_PEER = 7, DESCRIPTORS_WANTED = 4096 };

void try_device(struct diagnosis *diagnosis)
{
	struct process_settings settings;
	struct adv_device_facts facts;

	if (process_settings_read(&settings))
		conclude(diagnosis, GRADE_ERROR, "%s", error_sentence());
	else if (adv_device_inspect(0, 0, &facts))
		conclude(diagnosis, GRADE_ERROR, "%s", adv_device_last_error());
	else
		conclude(diagnosis, GRADE_OK, "adverb0 opens, with room for %d QPs",
			 facts.device.max_qp);
	if (diagnosis->grade != GRADE_OK)
		diagnosis->cure =
			"correct the variable or limit that it names; or else allow memfd_create, "
			"eventfd and abstract Unix sockets in the sandbox";
}

/* A wrong ADVERB_COPY is for try_device() to report. */
static struct copy_paths allowed_paths(void)
{
	struct copy_paths allowed;

	return copy_paths_read(&allowed) ? (struct copy_paths){ true, true } : allowed;
}

static bool is_switched_off(struct diagnosis *diagnosis, bool is_allowed)
{
	if (is_allowed)
		return false;
	conclude(diagnosis, GRADE_WARNING, "ADVERB_COPY leaves it out");
	diagnosis->cure = "unset ADVERB_COPY";
	return true;
}

void try_mapped(struct diagnosis *diagnosis)
{
	if (is_switched_off(diagnosis, allowed_paths().mapped))
		return;
	if (!file_size_is_allowed(MIB)) {
		conclude(diagnosis, GRADE_ERROR, "the limit on file size forbids shared memory");
		diagnosis->cure = "run: ulimit -f unlimited";
		return;
	}

	const int fd = memfd_create("adverb-doctor", MFD_CLOEXEC | MFD_ALLOW_SEALING);

	if (fd >= 0 && fallocate(fd, 0, 0, MIB) == 0 &&
	    fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_FUTURE_WRITE) == 0) {
		conclude(diagnosis, GRADE_OK, "sealed shared memory can be made, outside /dev/shm");
	} else {
		conclude(diagnosis, GRADE_ERROR, "sealed shared memory cannot be made: %m");
		diagnosis->cure =
			"use Linux 5.1 or later, allow memfd_create, and leave some memory free";
	}
	if (fd >= 0)
		close(fd);
}

static noreturn void be_target(int ready)
{
	bool allowed = false;

	prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
	variable_switch("ADVERB_ALLOW_PTRACE", &allowed);
	if (allowed)
		prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
	close(ready);
	for (;;)
		pause();
}

static noreturn void be_copier(pid_t target)
{
	static char byte;
	const struct iovec place = { &byte, 1 };

	prctl(PR_SET_DUMPABLE, 0, 0, 0, 0); /* a filter may kill it */
	_exit(process_vm_readv(target, &place, 1, &place, 1, 0) == 1 &&
			      process_vm_writev(target, &place, 1, &place, 1, 0) == 1
		      ? 0
		      : errno);
}

/* Between siblings, since Yama lets a parent do more. Returns 0 or an errno. */
static int copy_between_siblings(void)
{
	int ready[2], status = W_EXITCODE(EAGAIN, 0);
	char nothing;

	signal(SIGCHLD, SIG_DFL);
	if (pipe2(ready, O_CLOEXEC))
		return errno;

	const pid_t target = fork();

	if (target == 0)
		be_target(ready[1]);
	close(ready[1]);

	const pid_t copier = target > 0 && read(ready[0], &nothing, 1) == 0 ? fork() : -1;

	if (copier == 0)
		be_copier(target);
	close(ready[0]);
	if (copier > 0)
		waitpid(copier, &status, 0);
	if (target > 0 && kill(target, SIGKILL) == 0)
		waitpid(target, NULL, 0);
	return WIFEXITED(status) ? WEXITSTATUS(status) : ENOSYS;
}

static bool yama_restricts(void)
{
	FILE *setting = fopen("/proc/sys/kernel/yama/ptrace_scope", "re");
	const bool restricts = setting && fgetc(setting) != '0';

	if (setting)
		fclose(setting);
	return restricts;
}

void try_process_vm(struct diagnosis *diagnosis)
{
	if (is_switched_off(diagnosis, allowed_paths().process_vm))
		return;
	errno = copy_between_siblings();
	if (errno == 0) {
		conclude(diagnosis, GRADE_OK, "large transfers take one copy");
		return;
	}
	conclude(diagnosis, GRADE_WARNING,
		 "it is refused (%m), so large transfers take two copies");
	diagnosis->cure =
		yama_restricts()
			? "set ADVERB_ALLOW_PTRACE=on, or run: sysctl kernel.yama.ptrace_scope=0"
			: "allow process_vm_readv and process_vm_writev in the seccomp "
			  "filter; with Docker, add --cap-add SYS_PTRACE";
}

void try_barriers(struct diagnosis *diagnosis)
{
	if (heavy_barrier_enable()) {
		conclude(diagnosis, GRADE_OK, "membarrier works, so small messages need no fence");
		return;
	}
	conclude(diagnosis, GRADE_WARNING, "membarrier is refused, so each message costs a fence");
	diagnosis->cure = "allow membarrier in the seccomp filter";
}

void try_descriptors(struct diagnosis *diagnosis)
{
	struct rlimit limit = { 0 };

	getrlimit(RLIMIT_NOFILE, &limit);
	conclude(
		diagnosis, limit.rlim_cur < DESCRIPTORS_WANTED ? GRADE_WARNING : GRADE_OK,
		"%llu: messaging takes one for each peer, and the device has enough for about %llu "
		"peer processes on this host",
		(unsigned long long)limit.rlim_cur,
		(unsigned long long)limit.rlim_cur / DESCRIPTORS_PER_DEVICE_PEER);
	if (diagnosis->grade != GRADE_OK)
		diagnosis->cure =
			limit.rlim_max >= DESCRIPTORS_WANTED
				? "run: ulimit -n 4096"
				: "raise nofile in /etc/security/limits.conf, or with Docker "
				  "add --ulimit nofile=4096";
}

void try_adapters(struct diagnosis *diagnosis)
{
	struct rlimit limit = { 0 };
	char names[256] = "";
	size_t used = 0;
	glob_t found;

	if (glob("/sys/class/infiniband/*", 0, NULL, &found) == 0) {
		for (size_t i = 0; i < found.gl_pathc && used < sizeof(names); i++)
			if (!strstr(found.gl_pathv[i], "/adverb"))
				used += (size_t)snprintf(names + used, sizeof(names) - used, "%s%s",
							 used ? ", " : "",
							 basename(found.gl_pathv[i]));
		globfree(&found);
	}
	getrlimit(RLIMIT_MEMLOCK, &limit);
	if (used == 0) {
		conclude(diagnosis, GRADE_OK,
			 "there are none, so messaging reaches other hosts over TCP, and needs "
			 "only its listening port");
	} else if (access("/dev/infiniband", X_OK)) {
		conclude(diagnosis, GRADE_WARNING,
			 "%s cannot be opened: there is no /dev/infiniband", names);
		diagnosis->cure =
			"load the module ib_uverbs, or with Docker add --device /dev/infiniband";
	} else if (geteuid() != 0 && limit.rlim_cur < 64 * MIB) {
		conclude(diagnosis, GRADE_WARNING, "%s can register only %llu KiB", names,
			 (unsigned long long)limit.rlim_cur / KIB);
		diagnosis->cure = "raise memlock in /etc/security/limits.conf, or with Docker add "
				  "--ulimit memlock=-1";
	} else {
		conclude(diagnosis, GRADE_OK, "messaging can use %s; 'adverb run' hides them",
			 names);
	}
}
