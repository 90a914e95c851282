#include "deploy/hosts.h"

#include <fcntl.h>
#include <sched.h>
#include <spawn.h>
#include <sys/wait.h>

bool shell_try(const char *format, ...)
{
	char script[4096] = "source \"$HOSTS_FUNCTIONS\"; set -e -o pipefail; ";
	const size_t start = strlen(script);
	const char *arguments[] = { "bash", "-c", script, NULL };
	va_list values;
	pid_t child;
	int status;

	require(getenv("HOSTS_FUNCTIONS"), "run this program by tests/msg/deploy/isolated.sh");
	va_start(values, format);
	vsnprintf(script + start, sizeof(script) - start, format, values);
	va_end(values);
	require(posix_spawnp(&child, "bash", NULL, NULL, (char **)arguments, environ) == 0,
		"cannot run bash");
	return waitpid(child, &status, 0) == child && status == 0;
}

void hosts_clear(void)
{
	static const char *const settings[] = { "ADVERB_LINK", "ADVERB_FABRIC", "ADVERB_DEVICE",
						"ADVERB_TUNE" };

	for_each(name, settings)
		unsetenv(*name);
	shell("ip -all netns delete");
}

void hosts_make(void)
{
	hosts_clear();
	shell("make_hosts 2");
}

void host_enter(int host)
{
	char path[32];

	snprintf(path, sizeof(path), "/run/netns/host%d", host);

	const int fd = open(path, O_RDONLY | O_CLOEXEC);

	require(fd >= 0 && setns(fd, CLONE_NEWNET) == 0, "cannot enter host %d: %m", host);
	close(fd);
}

void host_set_rules(int host, const char *rules)
{
	shell("ip netns exec host%d nft 'flush ruleset; table inet test { %s; }'", host, rules);
}

void hosts_cut(void)
{
	for (int host = 1; host <= 2; host++)
		host_set_rules(host, "chain in { type filter hook input priority filter; "
				     "iifname wire meta l4proto { tcp, udp } drop; }");
}

void hosts_heal(void)
{
	shell("for host in host1 host2; do ip netns exec $host nft flush ruleset; done");
}

void need_other_users(void)
{
	skip_unless(shell_try("grep -Eq '^ *0 +0 +4294967295$' /proc/self/uid_map"),
		    "only root can become another user");
}

void need_ipv6(void)
{
	skip_unless(shell_try("has_ipv6"), "this kernel has no IPv6");
}

void need_nat(void)
{
	skip_unless(shell_try("unshare --net nft 'table inet test { chain out { type nat hook "
			      "postrouting priority srcnat; ct state new masquerade; }; }'"),
		    "this kernel has no NAT");
}
