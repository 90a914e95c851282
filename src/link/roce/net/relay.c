#include "link/roce/net/relay.h"

#include "link/roce/net/socket.h"
#include "util/error.h"

#include <sys/syscall.h>
#include <unistd.h>

struct envelope {
	struct ip_info ip;
	uint32_t packet_size;
};

static struct name name_of(const char *fabric, struct qpn_block block)
{
	return names_for(fabric, "relay", NULL, block.first);
}

int relay_open(const char *fabric, struct qpn_block block)
{
	const struct name name = name_of(fabric, block);
	int fd = local_bind(&name, SOCK_DGRAM);

	if (fd == -EADDRINUSE)
		return fail(EADDRINUSE, "another process has the name %s", name.local.sun_path + 1);
	if (fd >= 0) {
		option_set(fd, SOL_SOCKET, SO_PASSCRED, true);
		option_set(fd, SOL_SOCKET, SO_SNDBUF, 2 * MIB);
	}
	return fd;
}

bool relay_send(int socket, const char *fabric, struct qpn_block block,
		const struct delivery *delivery)
{
	struct name name = name_of(fabric, block);
	struct envelope envelope = { 0 };
	struct iovec parts[] = { { &envelope, sizeof(envelope) },
				 { (void *)delivery->bytes, delivery->size } };
	const struct msghdr message = { .msg_name = &name.any,
					.msg_namelen = name.length,
					.msg_iov = parts,
					.msg_iovlen = ARRAY_SIZE(parts) };

	envelope.ip = delivery->ip;
	envelope.packet_size = delivery->packet_size;
	/* A raw system call: the function in libc is a cancellation point. */
	return syscall(SYS_sendmsg, socket, &message, MSG_NOSIGNAL) >= 0;
}

uint32_t relay_read(struct udp_rx *udp_rx, int socket)
{
	_Alignas(struct cmsghdr) uint8_t control[CMSG_SPACE(sizeof(struct ucred))];
	struct envelope envelope;
	struct iovec parts[] = { { &envelope, sizeof(envelope) },
				 { udp_rx->buffers[0], DELIVERY_MAX } };
	struct msghdr message = { .msg_iov = parts,
				  .msg_iovlen = ARRAY_SIZE(parts),
				  .msg_control = control,
				  .msg_controllen = sizeof(control) };
	const ssize_t size = recvmsg(socket, &message, 0);
	const struct cmsghdr *header = CMSG_FIRSTHDR(&message);
	struct ucred sender;

	if (size <= (ssize_t)sizeof(envelope) || !header || envelope.packet_size == 0 ||
	    envelope.packet_size > DELIVERY_MAX)
		return 0;
	memcpy(&sender, CMSG_DATA(header), sizeof(sender));
	udp_rx->deliveries[0] =
		(struct delivery){ envelope.ip, (uint32_t)((size_t)size - sizeof(envelope)),
				   envelope.packet_size, udp_rx->buffers[0] };
	return sender.uid == geteuid();
}
