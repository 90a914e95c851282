#include "cm/hosts.h"

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static int far_namespace, captured, real_stderr;

static bool write_setting(const char *path, const char *text)
{
	FILE *file = fopen(path, "we");
	bool written = file && fputs(text, file) >= 0;

	return file && fclose(file) == 0 && written;
}

/* As root of a user namespace, so that `ip` keeps its rights. */
static bool become_root(void)
{
	char users[32], groups[32];

	snprintf(users, sizeof(users), "0 %u 1", geteuid());
	snprintf(groups, sizeof(groups), "0 %u 1", getegid());
	return unshare(CLONE_NEWUSER) == 0 && write_setting("/proc/self/uid_map", users) &&
	       write_setting("/proc/self/setgroups", "deny") &&
	       write_setting("/proc/self/gid_map", groups);
}

static int new_namespace(void)
{
	return unshare(CLONE_NEWNET) == 0 ? open("/proc/self/ns/net", O_RDONLY) : -1;
}

static void ip(int namespace, const char *commands)
{
	assert_works(setns(namespace, CLONE_NEWNET));

	// NOLINTNEXTLINE(cert-env33-c)
	FILE *batch = popen("unset LD_PRELOAD; PATH=$PATH:/usr/sbin:/sbin ip -batch -", "w");

	require(batch && fputs(commands, batch) >= 0 && pclose(batch) == 0, "ip failed");
}

bool hosts_make(void)
{
	char pair[128];

	far_namespace = become_root() ? new_namespace() : -1;

	const int near = far_namespace >= 0 ? new_namespace() : -1;

	if (near < 0)
		return false;
	snprintf(pair, sizeof(pair),
		 "link add " NEAR_INTERFACE " type veth peer name far netns /proc/self/fd/%d\n",
		 far_namespace);
	ip(near, pair);
	ip(far_namespace, "link set lo up\n"
			  "link set far addrgenmode none\n"
			  "link set far up\n"
			  "address add " FAR "/24 dev far\n"
			  "address add " FAR_NARROW "/24 dev far\n"
			  "address add " FAR6 "/64 dev far nodad\n"
			  "address add " FAR_LINK_LOCAL "/64 dev far nodad\n"
			  "rule add from " FAR_NARROW " table 7\n"
			  "route add default dev far mtu 700 table 7\n");
	ip(near, "link set lo up\n"
		 "link set near addrgenmode none\n"
		 "link set near up\n"
		 "address add " NEAR "/24 dev near\n"
		 "address add " NEAR_ALIAS "/24 dev near\n"
		 "address add " NEAR6 "/64 dev near nodad\n"
		 "address add fe80::1/64 dev near nodad\n"
		 "neighbour add " BLACK_HOLE " lladdr 02:00:00:00:00:10 dev near\n");
	require(write_setting("/proc/sys/net/ipv4/neigh/near/retrans_time_ms", "100"),
		"no ARP setting: %m");
	return true;
}

struct role {
	void (*body)(struct peer *parent);
	bool far;
};

static void play_role(struct peer *parent, void *argument)
{
	const struct role *role = argument;

	if (role->far)
		assert_works(setns(far_namespace, CLONE_NEWNET));
	rig_open(NULL);
	role->body(parent);
	rig_close(NULL);
}

struct peer start_near(void (*body)(struct peer *parent))
{
	return peer_start(play_role, &(struct role){ body, false });
}

struct peer start_far(void (*body)(struct peer *parent))
{
	return peer_start(play_role, &(struct role){ body, true });
}

static void play_scenario(__attribute__((unused)) struct peer *parent, void *argument)
{
	const struct scenario *scenario = argument;

	unsetenv("ADVERB_LINK");
	if (scenario->timeout_ms)
		setenv("ADVERB_CM_TIMEOUT_MS", scenario->timeout_ms, 1);
	rig_open(NULL);
	scenario->near(NULL);
	rig_close(NULL);
}

void hosts_play(void **scenario)
{
	struct peer process = peer_start(play_scenario, *scenario);

	peer_join(&process);
}

void log_capture(void)
{
	captured = memfd_create("log", MFD_CLOEXEC);
	real_stderr = dup(STDERR_FILENO);
	require(captured >= 0 && dup2(captured, STDERR_FILENO) >= 0, "cannot capture the log: %m");
}

unsigned log_count(const char *words)
{
	char text[4096] = "";
	unsigned count = 0;

	dup2(real_stderr, STDERR_FILENO);
	close(real_stderr);
	assert_true(pread(captured, text, sizeof(text) - 1, 0) >= 0);
	close(captured);
	fputs(text, stderr);
	for (const char *at = text; (at = strstr(at, words)); at++)
		count++;
	return count;
}
