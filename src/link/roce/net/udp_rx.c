#include "link/roce/net/udp_rx.h"

#include "link/roce/net/socket.h"
#include "util/error.h"
#include "util/fd.h"

#include <netinet/udp.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { CONTROL_SIZE = CMSG_SPACE(sizeof(struct in6_pktinfo)) + 3 * CMSG_SPACE(sizeof(int)) };

static bool set_up_ipv6(int fd)
{
	option_set(fd, SOL_IPV6, IPV6_MULTICAST_ALL, false);
	return option_set(fd, SOL_IPV6, IPV6_V6ONLY, false) &&
	       option_set(fd, SOL_IPV6, IPV6_RECVPKTINFO, true) &&
	       option_set(fd, SOL_IPV6, IPV6_RECVTCLASS, true) &&
	       option_set(fd, SOL_IPV6, IPV6_RECVHOPLIMIT, true) &&
	       option_set(fd, SOL_UDP, UDP_NO_CHECK6_RX, true); /* RoCE sends no UDP checksum */
}

int udp_rx_open(int family)
{
	int fd = udp_open(family);

	if (fd < 0)
		return fd;
	option_set(fd, SOL_UDP, UDP_GRO, true);
	if (option_set(fd, SOL_SOCKET, SO_REUSEPORT, true) &&
	    option_set(fd, SOL_IP, IP_MULTICAST_ALL, false) &&
	    option_set(fd, SOL_IP, IP_RECVTOS, true) && option_set(fd, SOL_IP, IP_RECVTTL, true) &&
	    (family == AF_INET ? option_set(fd, SOL_IP, IP_PKTINFO, true) : set_up_ipv6(fd)))
		return fd;
	fd_close(&fd);
	return fail(errno, "cannot set up a UDP socket to receive on: %m");
}

static int number_in(const struct cmsghdr *header)
{
	int number;

	if (header->cmsg_len < CMSG_LEN(sizeof(number)))
		return *CMSG_DATA(header);
	memcpy(&number, CMSG_DATA(header), sizeof(number));
	return number;
}

static void read_control(const struct cmsghdr *header, struct delivery *delivery)
{
	struct ip_info *ip = &delivery->ip;
	const bool is_ipv4 = header->cmsg_level == SOL_IP;

	if (header->cmsg_level == SOL_UDP) {
		delivery->packet_size = (uint32_t)number_in(header);
	} else if (header->cmsg_type == (is_ipv4 ? IP_TOS : IPV6_TCLASS)) {
		ip->traffic_class = (uint8_t)number_in(header);
	} else if (header->cmsg_type == (is_ipv4 ? IP_TTL : IPV6_HOPLIMIT)) {
		ip->hop_limit = (uint8_t)number_in(header);
	} else if (is_ipv4 && header->cmsg_type == IP_PKTINFO) {
		struct in_pktinfo to;

		memcpy(&to, CMSG_DATA(header), sizeof(to));
		ip->destination = gid_from_ipv4(to.ipi_addr);
		ip->interface = (uint32_t)to.ipi_ifindex;
	} else if (header->cmsg_type == IPV6_PKTINFO) {
		struct in6_pktinfo to;

		memcpy(&to, CMSG_DATA(header), sizeof(to));
		memcpy(&ip->destination, &to.ipi6_addr, sizeof(ip->destination));
		ip->interface = to.ipi6_ifindex;
	}
}

uint32_t udp_rx_read(struct udp_rx *udp_rx, int socket, uint16_t port)
{
	_Alignas(struct cmsghdr) uint8_t controls[UDP_RX_DELIVERIES][CONTROL_SIZE];
	struct socket_address senders[UDP_RX_DELIVERIES];
	struct mmsghdr messages[UDP_RX_DELIVERIES];
	struct iovec bodies[UDP_RX_DELIVERIES];
	const int saved_errno = errno;
	/* Read one at a time while it is quiet: looking for a second would delay a lone packet. */
	const size_t wanted = udp_rx->is_flowing ? UDP_RX_DELIVERIES : 1;

	for (size_t i = 0; i < wanted; i++) {
		bodies[i] = (struct iovec){ udp_rx->buffers[i], DELIVERY_MAX };
		messages[i].msg_hdr = (struct msghdr){ .msg_name = &senders[i],
						       .msg_namelen = sizeof(senders[i].ipv6),
						       .msg_iov = &bodies[i],
						       .msg_iovlen = 1,
						       .msg_control = controls[i],
						       .msg_controllen = CONTROL_SIZE };
	}

	/* A raw system call: the function in libc is a cancellation point. */
	long count = syscall(SYS_recvmmsg, socket, messages, wanted, MSG_DONTWAIT, NULL);

	errno = saved_errno;
	udp_rx->is_flowing = count > 0;
	for (long i = 0; i < count; i++) {
		struct delivery *delivery = &udp_rx->deliveries[i];
		struct msghdr *message = &messages[i].msg_hdr;

		*delivery =
			(struct delivery){ .ip = { .source = socket_address_gid(&senders[i]),
						   .source_port = socket_address_port(&senders[i]),
						   .port = port },
					   .size = messages[i].msg_len,
					   .packet_size = messages[i].msg_len,
					   .bytes = udp_rx->buffers[i] };
		for (struct cmsghdr *each = CMSG_FIRSTHDR(message); each;
		     each = CMSG_NXTHDR(message, each))
			read_control(each, delivery);
	}
	return count > 0 ? (uint32_t)count : 0;
}
