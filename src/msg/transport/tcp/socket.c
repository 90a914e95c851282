#include "msg/transport/tcp/socket.h"

#include "util/clock.h"
#include "util/error.h"
#include "util/fd.h"
#include "util/number.h"
#include "util/words.h"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/socket.h>

enum {
	/* A small message waits behind this much of a large one, and what is in flight. */
	UNSENT_MAX = 512 * KIB,
	NEAR_MICROSECONDS = 500,
	CONGESTION_NAME_MAX = 16,
};

static int set_congestion(int socket, const char *name)
{
	return setsockopt(socket, IPPROTO_TCP, TCP_CONGESTION, name, (socklen_t)strlen(name));
}

static bool is_automatic(const struct tune *tune)
{
	return !tune->congestion[0] || word_is(tune->congestion, "auto");
}

static bool is_named(const struct tune *tune)
{
	return !is_automatic(tune) && !word_is(tune->congestion, "system");
}

int socket_check_congestion(const struct tune *tune)
{
	int fd = is_named(tune) ? fd_own(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) : -1;
	const int ret = fd >= 0 && set_congestion(fd, tune->congestion)
				? fail(EINVAL,
				       "congestion is auto, system, or a name in "
				       "net.ipv4.tcp_allowed_congestion_control, not '%s'",
				       tune->congestion)
				: 0;

	fd_close(&fd);
	return ret;
}

static struct tcp_info info_of(int socket)
{
	struct tcp_info info = { 0 };

	getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){ sizeof(info) });
	return info;
}

/* BBR paces a short path to a fraction of its speed. On a long or lossy one it is the better. */
static bool is_held_back_by_bbr(int socket)
{
	char name[CONGESTION_NAME_MAX] = "";

	getsockopt(socket, IPPROTO_TCP, TCP_CONGESTION, name, &(socklen_t){ sizeof(name) - 1 });
	return strncmp(name, "bbr", strlen("bbr")) == 0 &&
	       info_of(socket).tcpi_min_rtt < NEAR_MICROSECONDS;
}

void socket_prepare(int socket, const struct tune *tune)
{
	setsockopt(socket, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){ UNSENT_MAX }, sizeof(int));
	if (is_named(tune))
		set_congestion(socket, tune->congestion);
	else if (is_automatic(tune) && is_held_back_by_bbr(socket))
		set_congestion(socket, "reno"); /* which every user may choose */
}

bool socket_is_unanswered(int socket, const struct tune *tune)
{
	const struct tcp_info info = info_of(socket);

	return (info.tcpi_retransmits > 1 || info.tcpi_probes > 1) &&
	       info.tcpi_last_ack_recv * MILLISECOND > 2 * max_i64(tune->keepalive, SECOND);
}
