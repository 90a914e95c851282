#include "link/roce/net/udp_tx.h"

#include "link/common/ip_route.h"
#include "link/roce/core/icrc.h"
#include "link/roce/net/socket.h"
#include "util/error.h"
#include "util/fd.h"

#include <linux/errqueue.h>
#include <netinet/udp.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
	SEND_BUFFER = 2 * MIB,
	SEND_PATIENCE_US = 2000,
	COMPLAINTS_AT_ONCE = 64,
	BURSTS_PER_CALL = 12, /* their headers are on the stack, which may be a coroutine's */
};

struct message_parts {
	struct socket_address to;
	struct iovec body;
	_Alignas(struct cmsghdr) uint8_t
		control[CMSG_SPACE(sizeof(struct in6_pktinfo)) + 3 * CMSG_SPACE(sizeof(int))];
};

static void send_alone(struct tap *tap, const struct ip_info *ip, const uint8_t *bytes,
		       uint32_t size);

void udp_tx_init(struct udp_tx *udp_tx, const struct link_settings *settings,
		 struct reactor *reactor, int device,
		 void (*bounced)(struct udp_tx *udp_tx, const struct bounce *bounce))
{
	*udp_tx = (struct udp_tx){ .bounced = bounced, .settings = settings, .reactor = reactor };
	for (size_t i = 0; i < ARRAY_SIZE(udp_tx->sockets); i++)
		udp_tx->sockets[i] = (struct udp_tx_socket){ .watch.fd = -1, .udp_tx = udp_tx };
	tap_init(&udp_tx->tap, reactor, device, send_alone);
}

void udp_tx_close(struct udp_tx *udp_tx)
{
	tap_close(&udp_tx->tap);
	for (size_t i = 0; i < ARRAY_SIZE(udp_tx->sockets); i++)
		reactor_discard(udp_tx->reactor, &udp_tx->sockets[i].watch);
}

static bool take_complaint(struct udp_tx_socket *socket)
{
	_Alignas(struct cmsghdr) uint8_t control[256];
	struct socket_address to = { 0 };
	struct msghdr message = { .msg_name = &to,
				  .msg_namelen = sizeof(to.ipv6),
				  .msg_control = control,
				  .msg_controllen = sizeof(control) };

	if (recvmsg(socket->watch.fd, &message, MSG_ERRQUEUE | MSG_DONTWAIT) < 0)
		return false;

	struct bounce bounce = { .destination = socket_address_gid(&to) };
	const uint32_t headers = gid_is_ipv4(&bounce.destination) ? UDP_OVER_IPV4 : UDP_OVER_IPV6;

	for (struct cmsghdr *each = CMSG_FIRSTHDR(&message); each;
	     each = CMSG_NXTHDR(&message, each)) {
		struct sock_extended_err complaint;

		if (each->cmsg_type != (each->cmsg_level == SOL_IP ? IP_RECVERR : IPV6_RECVERR))
			continue;
		memcpy(&complaint, CMSG_DATA(each), sizeof(complaint));
		bounce.error = (int)complaint.ee_errno;
		if (bounce.error == EMSGSIZE && complaint.ee_info > headers)
			bounce.widest = complaint.ee_info - headers;
		socket->udp_tx->bounced(socket->udp_tx, &bounce);
	}
	return true;
}

static void take_complaints(struct watch *watch)
{
	int error;
	socklen_t size = sizeof(error);

	for (int i = 0; i < COMPLAINTS_AT_ONCE; i++)
		if (!take_complaint(container_of(watch, struct udp_tx_socket, watch)))
			break;
	getsockopt(watch->fd, SOL_SOCKET, SO_ERROR, &error, &size); /* clears it */
}

/*
 * The socket stays unconnected and never fragments: only then does the kernel number IPv4 packets
 * in a way that the ICRC can foresee.
 */
static bool set_up(int fd, int family, bool loops)
{
	const struct timeval patience = { .tv_usec = SEND_PATIENCE_US };

	option_set(fd, SOL_SOCKET, SO_SNDBUF, SEND_BUFFER);
	option_set(fd, SOL_SOCKET, SO_RCVBUF, 16 * KIB);
	/* A full queue is worth a short wait: the interface is draining it. */
	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
	if (family == AF_INET)
		return option_set(fd, SOL_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DO) &&
		       option_set(fd, SOL_IP, IP_RECVERR, true) &&
		       option_set(fd, SOL_IP, IP_MULTICAST_LOOP, loops);
	return option_set(fd, SOL_IPV6, IPV6_V6ONLY, true) &&
	       option_set(fd, SOL_IPV6, IPV6_DONTFRAG, true) &&
	       option_set(fd, SOL_IPV6, IPV6_RECVERR, true) &&
	       option_set(fd, SOL_IPV6, IPV6_MULTICAST_LOOP, loops);
}

COLD static int open_socket(struct udp_tx_socket *socket, int family)
{
	const struct udp_tx *udp_tx = socket->udp_tx;
	struct socket_address address = socket_address_wildcard(family, 0);
	int fd = udp_open(family);

	if (fd < 0)
		return fd;
	socket->watch.fd = fd;
	/* Members of a group on this host otherwise get their copy through shared memory. */
	if (!set_up(fd, family, udp_tx->settings->choice == LINK_UDP) ||
	    bind(fd, &address.any, address.length) ||
	    getsockname(fd, &address.any, &address.length) ||
	    reactor_watch(udp_tx->reactor, &socket->watch, EPOLLERR, take_complaints)) {
		fd_close(&socket->watch.fd);
		return fail(errno, "cannot set up a UDP socket to send from: %m");
	}
	socket->port = socket_address_port(&address);
	return 0;
}

static struct udp_tx_socket *sockets_for(struct udp_tx *udp_tx, const struct ip_info *ip)
{
	return &udp_tx->sockets[gid_is_ipv4(&ip->destination) ? 0 : UDP_TX_PORTS];
}

int udp_tx_prepare(struct udp_tx *udp_tx, struct ip_info *ip, uint32_t qpn)
{
	struct udp_tx_socket *socket =
		&sockets_for(udp_tx, ip)[(qpn >> QPN_SLOT_SHIFT) % UDP_TX_PORTS];
	int ret = socket->watch.fd < 0 ? open_socket(socket, gid_family(&ip->destination)) : 0;

	ip->source_port = socket->port;
	ip->port = udp_tx->settings->udp_port;
	return ret;
}

static int socket_for(struct udp_tx *udp_tx, const struct ip_info *ip)
{
	const struct udp_tx_socket *sockets = sockets_for(udp_tx, ip);

	for (size_t i = 0; i < UDP_TX_PORTS; i++)
		if (sockets[i].port == ip->source_port)
			return sockets[i].watch.fd;
	return -1;
}

static void attach(struct msghdr *message, int level, int type, const void *data, size_t size)
{
	struct cmsghdr *header =
		(void *)((uint8_t *)message->msg_control + message->msg_controllen);

	memset(header, 0, CMSG_SPACE(size));
	*header = (struct cmsghdr){ CMSG_LEN(size), level, type };
	memcpy(CMSG_DATA(header), data, size);
	message->msg_controllen += CMSG_SPACE(size);
}

static void attach_ends(struct msghdr *message, const struct ip_info *ip)
{
	const bool is_ipv4 = gid_is_ipv4(&ip->destination);
	const int level = is_ipv4 ? SOL_IP : SOL_IPV6;
	const int traffic_class = ip->traffic_class, hop_limit = ip->hop_limit;
	const uint32_t interface = gid_is_multicast(&ip->destination) ? ip->interface : 0;

	if (is_ipv4) {
		struct in_pktinfo from = { .ipi_ifindex = (int)interface };

		memcpy(&from.ipi_spec_dst, ip->source.raw + IPV4_IN_GID, sizeof(struct in_addr));
		attach(message, level, IP_PKTINFO, &from, sizeof(from));
	} else {
		struct in6_pktinfo from = { .ipi6_ifindex = interface };

		memcpy(&from.ipi6_addr, &ip->source, sizeof(from.ipi6_addr));
		attach(message, level, IPV6_PKTINFO, &from, sizeof(from));
	}
	if (traffic_class)
		attach(message, level, is_ipv4 ? IP_TOS : IPV6_TCLASS, &traffic_class, sizeof(int));
	if (hop_limit)
		attach(message, level, is_ipv4 ? IP_TTL : IPV6_HOPLIMIT, &hop_limit, sizeof(int));
}

static void fill_message(const uint8_t *bytes, const struct burst *burst,
			 struct message_parts *parts, struct msghdr *message)
{
	const struct ip_info *ip = &burst->ip;
	const uint16_t segment = (uint16_t)burst->packet_size;

	parts->to = socket_address_of_gid(&ip->destination, ip->port, ip->interface);
	parts->body = (struct iovec){ (void *)(bytes + burst->start), burst->size };
	*message = (struct msghdr){ .msg_name = &parts->to,
				    .msg_namelen = parts->to.length,
				    .msg_iov = &parts->body,
				    .msg_iovlen = 1,
				    .msg_control = parts->control };
	attach_ends(message, ip);
	if (burst->packets > 1)
		attach(message, SOL_UDP, UDP_SEGMENT, &segment, sizeof(segment));
}

/* Returns how many have gone, or a negative errno. */
static long send_messages(int socket, struct mmsghdr *messages, uint32_t count)
{
	/* A raw system call: the function in libc is a cancellation point. */
	long sent = syscall(SYS_sendmmsg, socket, messages, count, 0);

	if (sent < 0 && errno != EAGAIN) /* it may have been an earlier packet's error */
		sent = syscall(SYS_sendmmsg, socket, messages, count, 0);
	return sent < 0 ? -errno : sent;
}

static void report(struct udp_tx *udp_tx, const struct ip_info *ip, long result)
{
	if (result < 0 && result != -EAGAIN)
		udp_tx->bounced(udp_tx, &(struct bounce){ ip->destination, .error = (int)-result });
}

static bool send_packet(struct udp_tx *udp_tx, const struct ip_info *ip, const uint8_t *bytes,
			uint32_t size)
{
	const struct burst burst = { .ip = *ip, .size = size, .packets = 1 };
	struct mmsghdr message;
	struct message_parts parts;

	fill_message(bytes, &burst, &parts, &message.msg_hdr);

	const long result = send_messages(socket_for(udp_tx, ip), &message, 1);

	report(udp_tx, ip, result);
	return result > 0;
}

static void send_alone(struct tap *tap, const struct ip_info *ip, const uint8_t *bytes,
		       uint32_t size)
{
	send_packet(container_of(tap, struct udp_tx, tap), ip, bytes, size);
}

/*
 * Kernels refuse GSO itself with EIO or EINVAL, and a burst too wide for the route with EINVAL or
 * EMSGSIZE. Its packets, sent one by one, tell which it is, and draw the route's MTU.
 */
COLD static void send_apart(struct udp_tx *udp_tx, struct batch *batch, const struct burst *burst,
			    long refusal)
{
	struct ip_info ip = burst->ip;

	ip.ipv4_id = 0;
	for (uint32_t at = 0; at < burst->size; at += burst->packet_size) {
		uint8_t *bytes = batch->bytes + burst->start + at;
		const uint32_t size = min_u32(burst->packet_size, burst->size - at);

		icrc_seal(&ip, bytes, size);
		if (!send_packet(udp_tx, &ip, bytes, size))
			return;
	}
	if (refusal != -EMSGSIZE)
		batch->segments = false;
}

/* Returns how many bursts are dealt with. */
static uint32_t send_from(struct udp_tx *udp_tx, struct batch *batch, const struct burst *burst,
			  struct mmsghdr *messages, uint32_t count)
{
	const long result = send_messages(socket_for(udp_tx, &burst->ip), messages, count);

	if (result > 0)
		return (uint32_t)result;
	if (result == -EAGAIN)
		return count;
	if (burst->packets > 1 && (result == -EIO || result == -EINVAL || result == -EMSGSIZE))
		send_apart(udp_tx, batch, burst, result);
	else
		report(udp_tx, &burst->ip, result);
	return 1;
}

static void send_bursts(struct udp_tx *udp_tx, struct batch *batch)
{
	struct message_parts parts[BURSTS_PER_CALL];
	struct mmsghdr messages[BURSTS_PER_CALL];

	for (uint32_t sent = 0; sent < batch->count;) {
		const struct burst *bursts = &batch->bursts[sent];
		const int socket = socket_for(udp_tx, &bursts->ip);
		uint32_t count = 0;

		do
			fill_message(batch->bytes, &bursts[count], &parts[count],
				     &messages[count].msg_hdr);
		while (++count < min_u32(batch->count - sent, BURSTS_PER_CALL) &&
		       socket_for(udp_tx, &bursts[count].ip) == socket);
		sent += send_from(udp_tx, batch, bursts, messages, count);
	}
}

void udp_tx_send(struct udp_tx *udp_tx, struct batch *batch)
{
	const int saved_errno = errno;

	if (!instruments_are_on() || !tap_take(&udp_tx->tap, batch))
		send_bursts(udp_tx, batch);
	errno = saved_errno;
}
