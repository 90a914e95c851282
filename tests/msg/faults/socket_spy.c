#include "faults/socket_spy.h"

#include "msg/wire/frame.h"
#include "rig/rig.h"
#include "rig/tcp.h"

#include <dlfcn.h>
#include <netinet/in.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/socket.h>

static __typeof__(&send) real_send;
static __typeof__(&sendmsg) real_sendmsg;
static void (*_Atomic on_frames)(uint8_t *frames, size_t length);
static _Atomic uint64_t bytes_to_reset;
static pthread_mutex_t counting = PTHREAD_MUTEX_INITIALIZER;

__attribute__((constructor(101))) static void find_real_calls(void)
{
	real_send = dlsym(RTLD_NEXT, "send");
	real_sendmsg = dlsym(RTLD_NEXT, "sendmsg");
}

static void stop(void)
{
	on_frames = NULL;
	bytes_to_reset = 0;
}

void socket_spy_on_frames(void (*look)(uint8_t *frames, size_t length))
{
	at_test_end(stop);
	on_frames = look;
}

void socket_spy_reset_after(uint64_t count)
{
	at_test_end(stop);
	pthread_mutex_lock(&counting);
	bytes_to_reset = count;
	pthread_mutex_unlock(&counting);
}

static bool is_counted(int fd)
{
	int protocol = 0;

	return bytes_to_reset > 0 &&
	       getsockopt(fd, SOL_SOCKET, SO_PROTOCOL, &protocol, &(socklen_t){ sizeof(int) }) ==
		       0 &&
	       protocol == IPPROTO_TCP;
}

/* A short write, of the first piece at most. */
static ssize_t send_counted(int fd, const struct iovec *piece, int flags)
{
	pthread_mutex_lock(&counting);

	const uint64_t left = bytes_to_reset ? bytes_to_reset : UINT64_MAX;
	const ssize_t sent = real_send(fd, piece->iov_base, min_u64(piece->iov_len, left), flags);

	if (sent > 0 && bytes_to_reset > 0 &&
	    atomic_fetch_sub(&bytes_to_reset, (uint64_t)sent) == (uint64_t)sent)
		require(tcp_reset(fd), "cannot reset a socket: %m");
	pthread_mutex_unlock(&counting);
	return sent;
}

EXPORT ssize_t send(int fd, const void *buf, size_t n, int flags)
{
	void (*look)(uint8_t * frames, size_t length) = on_frames;

	if (look && n >= FRAME_HEADER && *(const uint8_t *)buf == FRAME_MAGIC)
		look((uint8_t *)buf, n);
	return is_counted(fd) ? send_counted(fd, IOV(buf, n), flags) : real_send(fd, buf, n, flags);
}

EXPORT ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
	return is_counted(fd) ? send_counted(fd, message->msg_iov, flags)
			      : real_sendmsg(fd, message, flags);
}
