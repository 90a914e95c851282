#include "soak/resets.h"

#include "support/harness.h"
#include "util/number.h"

#include <dlfcn.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <sys/socket.h>

enum { DESCRIPTORS_SEARCHED = 128, PIECES_MAX = 64 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static __typeof__(&sendmsg) real_sendmsg;
static struct prng chance;
static unsigned distance_bits; /* 0 until started */
static uint64_t bytes_left, count;

__attribute__((constructor(101))) static void find_real_call(void)
{
	real_sendmsg = (__typeof__(&sendmsg))dlsym(RTLD_NEXT, "sendmsg");
}

/* Spread evenly over the powers of two, so that many fall in the set-up of the next socket. */
static void plan_next(void)
{
	bytes_left = 1 + prng_below(&chance, UINT64_C(2) << prng_below(&chance, distance_bits));
}

void resets_start(struct prng prng, unsigned bits)
{
	chance = prng;
	distance_bits = bits;
	plan_next();
}

uint64_t resets_count(void)
{
	return count;
}

static bool is_connected_by_tcp(int fd)
{
	struct tcp_info info;

	return getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){ sizeof(info) }) == 0 &&
	       info.tcpi_state == TCP_ESTABLISHED;
}

static void reset(int fd)
{
	count += connect(fd, &(struct sockaddr){ .sa_family = AF_UNSPEC },
			 sizeof(struct sockaddr)) == 0;
}

/* Without its thread, the endpoint opens and closes nothing meanwhile. */
void resets_strike(struct adv_ep *ep)
{
	require(adv_tune(ep, "progress=off") == 0, "%s", adv_last_error());
	pthread_mutex_lock(&mutex);
	for (int tries = 0; tries < DESCRIPTORS_SEARCHED; tries++) {
		const int fd = (int)prng_below(&chance, DESCRIPTORS_SEARCHED);

		if (is_connected_by_tcp(fd)) {
			reset(fd);
			break;
		}
	}
	pthread_mutex_unlock(&mutex);
	require(adv_tune(ep, "progress=on") == 0, "%s", adv_last_error());
}

EXPORT ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
	if (!is_connected_by_tcp(fd) || !distance_bits)
		return real_sendmsg(fd, message, flags);

	struct iovec pieces[PIECES_MAX];
	struct msghdr shorter = { .msg_iov = pieces,
				  .msg_iovlen = min_u64(message->msg_iovlen, PIECES_MAX) };

	pthread_mutex_lock(&mutex);
	for (uint64_t i = 0, room = bytes_left; i < shorter.msg_iovlen; i++) {
		pieces[i] = message->msg_iov[i];
		pieces[i].iov_len = min_u64(pieces[i].iov_len, room);
		room -= pieces[i].iov_len;
	}

	const ssize_t sent = real_sendmsg(fd, &shorter, flags);

	if (sent > 0 && (bytes_left -= (uint64_t)sent) == 0) {
		reset(fd);
		plan_next();
	}
	pthread_mutex_unlock(&mutex);
	return sent;
}

EXPORT ssize_t send(int fd, const void *buf, size_t n, int flags)
{
	struct iovec piece = { (void *)buf, n };

	return sendmsg(fd, &(struct msghdr){ .msg_iov = &piece, .msg_iovlen = 1 }, flags);
}
