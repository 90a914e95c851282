#include "ipoib/host/host.h"
#include "util/error.h"
#include "util/fd.h"
#include "util/thread.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/if_tun.h>
#include <sched.h>
#include <stdio.h>
#include <sys/ioctl.h>

#define PRIVILEGE "run as root or with CAP_NET_ADMIN, or inside 'unshare -rn'"

struct opening {
	struct host *host;
	const char *name, *netns;
	int result;
	char cause[ERROR_TEXT_MAX];
};

static int enter(const char *netns)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s%s", strchr(netns, '/') ? "" : "/run/netns/", netns);

	int fd = fd_own(open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC));
	const int error = fd < 0 || setns(fd, CLONE_NEWNET) ? errno : 0;

	fd_close(&fd);
	if (error == ENOENT || error == EINVAL)
		return fail(error,
			    "there is no network namespace '%s': see 'ip netns list', or make it "
			    "with 'ip netns add'",
			    netns);
	return error ? fail(error, "cannot enter the network namespace '%s': %m; run as root",
			    netns)
		     : 0;
}

static int make_tun(struct host *host, const char *name)
{
	struct ifreq request = { .ifr_flags = (short)(IFF_TUN | IFF_NO_PI | IFF_TUN_EXCL) };

	snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", name);
	host->tun = fd_own(open("/dev/net/tun", O_RDWR | O_NONBLOCK | O_CLOEXEC));
	if (host->tun < 0)
		return fail(errno, "cannot open /dev/net/tun: %m; load the module tun, or with "
				   "Docker add --device /dev/net/tun");
	if (ioctl(host->tun, TUNSETIFF, &request) == 0) {
		memcpy(host->name, request.ifr_name, sizeof(host->name));
		host->index = if_nametoindex(host->name);
		return 0;
	}
	if (errno == EBUSY)
		return fail(errno, "there is an interface '%s' already: choose another --name",
			    name);
	if (errno == EPERM)
		return fail(errno, "there is no right to create a TUN interface: " PRIVILEGE);
	return fail(errno, "cannot create the interface '%s': %m; try another --name", name);
}

static int open_here(struct host *host, const char *name)
{
	const int ret = make_tun(host, name);

	if (ret)
		return ret;
	host->igmp = fd_own(open("/proc/thread-self/net/igmp", O_RDONLY | O_CLOEXEC));
	host->igmp6 = fd_own(open("/proc/thread-self/net/igmp6", O_RDONLY | O_CLOEXEC));
	return netlink_open(host);
}

/* On a thread of its own, since there may be no right to come back from the namespace. */
static void *open_there(void *argument)
{
	struct opening *opening = argument;

	opening->result = opening->netns ? enter(opening->netns) : 0;
	if (opening->result == 0)
		opening->result = open_here(opening->host, opening->name);
	snprintf(opening->cause, sizeof(opening->cause), "%s", error_sentence());
	return NULL;
}

int host_open(struct host *host, const char *name, const char *netns)
{
	struct opening opening = { host, name, netns, 0, "" };
	pthread_t thread;

	*host = (struct host){ .tun = -1, .igmp = -1, .igmp6 = -1 };

	const int error = thread_start(&thread, "adverb-tun", open_there, &opening);

	if (error)
		return fail(error, "cannot start a thread: %m");
	pthread_join(thread, NULL);
	if (opening.result == 0)
		return 0;
	host_close(host);
	return fail(-opening.result, "%s", opening.cause);
}

void host_close(struct host *host)
{
	netlink_close(host);
	fd_close(&host->igmp);
	fd_close(&host->igmp6);
	fd_close(&host->tun);
}

void host_set_carrier(const struct host *host, bool is_on)
{
	ioctl(host->tun, TUNSETCARRIER, &(int){ is_on });
}
