#include "ipoib/host/host.h"
#include "util/error.h"

#include <arpa/inet.h>
#include <libmnl/libmnl.h>
#include <linux/rtnetlink.h>
#include <stdalign.h>

enum { MESSAGES_MAX = 32768, REQUEST_MAX = 256 };

struct request {
	alignas(struct nlmsghdr) char bytes[REQUEST_MAX];
};

int netlink_open(struct host *host)
{
	const unsigned topics = RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR |
				RTMGRP_IPV4_ROUTE | RTMGRP_IPV6_ROUTE;

	host->requests = mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC);
	host->news = mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC | SOCK_NONBLOCK);
	if (!host->requests || !host->news ||
	    mnl_socket_bind(host->requests, 0, MNL_SOCKET_AUTOPID) ||
	    mnl_socket_bind(host->news, topics, MNL_SOCKET_AUTOPID))
		return fail(errno, "cannot open a netlink socket: %m");
	return 0;
}

void netlink_close(struct host *host)
{
	if (host->requests)
		mnl_socket_close(host->requests);
	if (host->news)
		mnl_socket_close(host->news);
	host->requests = host->news = NULL;
}

static struct nlmsghdr *begin(struct request *request, uint16_t type, uint16_t flags,
			      const void *header, size_t size)
{
	struct nlmsghdr *message = mnl_nlmsg_put_header(memset(request, 0, sizeof(*request)));

	message->nlmsg_type = type;
	message->nlmsg_flags = NLM_F_REQUEST | flags;
	memcpy(mnl_nlmsg_put_extra_header(message, size), header, size);
	return message;
}

/* Reads to the acknowledgement, or to the end of a dump. Returns 0 or a negative errno. */
static int ask(const struct host *host, const struct nlmsghdr *message, mnl_cb_t take,
	       void *argument)
{
	alignas(struct nlmsghdr) char answers[MESSAGES_MAX];
	int ret = mnl_socket_sendto(host->requests, message, message->nlmsg_len) < 0 ? MNL_CB_ERROR
										     : MNL_CB_OK;

	while (ret > MNL_CB_STOP) {
		const ssize_t size = mnl_socket_recvfrom(host->requests, answers, sizeof(answers));

		for (struct nlmsghdr *each = (void *)answers;
		     size > 0 && (char *)each < answers + size;
		     each = mnl_nlmsg_get_payload_tail(each))
			each->nlmsg_flags &=
				(uint16_t)~NLM_F_DUMP_INTR; /* news of that change will come */
		ret = size < 0 ? MNL_CB_ERROR
			       : mnl_cb_run(answers, (size_t)size, 0, 0, take, argument);
	}
	return ret < 0 ? negative_errno() : 0;
}

static uint8_t family_of(const struct ip_address *address)
{
	return ip_is_ipv4(address) ? AF_INET : AF_INET6;
}

static const uint8_t *bytes_of(const struct ip_address *address)
{
	return address->bytes + (ip_is_ipv4(address) ? IPV4_AT : 0);
}

static void put_address(struct nlmsghdr *message, uint16_t type, const struct ip_address *address)
{
	mnl_attr_put(message, type, ip_is_ipv4(address) ? 4 : 16, bytes_of(address));
}

/* Leaves `address` alone if the message has no such attribute. */
static void get_address(const struct nlmsghdr *message, unsigned header, uint16_t type,
			struct ip_address *address)
{
	const struct nlattr *attribute = mnl_nlmsg_get_payload_offset(message, header);

	for (; mnl_attr_ok(attribute, (int)((char *)mnl_nlmsg_get_payload_tail(message) -
					    (const char *)attribute));
	     attribute = mnl_attr_next(attribute)) {
		const uint16_t size = mnl_attr_get_payload_len(attribute);

		if (mnl_attr_get_type(attribute) == type && (size == 4 || size == 16))
			*address = (size == 4 ? ip_from_ipv4
					      : ip_from_ipv6)(mnl_attr_get_payload(attribute));
	}
}

int host_raise(const struct host *host, uint32_t mtu)
{
	const struct ifinfomsg link = { .ifi_index = (int)host->index,
					.ifi_flags = IFF_UP,
					.ifi_change = IFF_UP };
	struct request request;
	struct nlmsghdr *message = begin(&request, RTM_NEWLINK, NLM_F_ACK, &link, sizeof(link));

	mnl_attr_put_u32(message, IFLA_MTU, mtu);
	return ask(host, message, NULL, NULL) ? fail(errno, "cannot bring %s up: %m", host->name)
					      : 0;
}

int host_add_address(const struct host *host, const struct ip_prefix *prefix)
{
	const struct ip_address *address = &prefix->address;
	const struct ifaddrmsg header = { family_of(address), prefix->bits,
					  .ifa_flags = IFA_F_NODAD, .ifa_index = host->index };
	struct request request;
	struct nlmsghdr *message =
		begin(&request, RTM_NEWADDR, NLM_F_ACK | NLM_F_CREATE | NLM_F_REPLACE, &header,
		      sizeof(header));
	char text[INET6_ADDRSTRLEN];

	put_address(message, IFA_LOCAL, address);
	inet_ntop(family_of(address), bytes_of(address), text, sizeof(text));
	if (ask(host, message, NULL, NULL) == 0)
		return 0;
	return fail(errno, "cannot give %s the address %s: %m%s", host->name, text,
		    errno == EACCES ? "; run: sysctl net.ipv6.conf.default.disable_ipv6=0" : "");
}

int host_news_fd(const struct host *host)
{
	return mnl_socket_get_fd(host->news);
}

static int take_address(const struct nlmsghdr *message, void *argument)
{
	const struct ifaddrmsg *header = mnl_nlmsg_get_payload(message);
	struct host *host = argument;
	struct ip_address address = { 0 };

	/* With both, the first is the far end's. */
	get_address(message, sizeof(*header), IFA_ADDRESS, &address);
	get_address(message, sizeof(*header), IFA_LOCAL, &address);
	if (header->ifa_index == host->index && host->addresses.count < HOST_ADDRESSES_MAX)
		ip_set_add(&host->addresses, &address);
	return MNL_CB_OK;
}

void host_take_news(struct host *host)
{
	const struct ifaddrmsg any = { 0 };
	struct request request;

	while (recv(host_news_fd(host), &request, sizeof(request), 0) >= 0 || errno == ENOBUFS)
		continue;
	memset(host->routes, 0, sizeof(host->routes));
	host->addresses.count = 0;
	ask(host, begin(&request, RTM_GETADDR, NLM_F_DUMP, &any, sizeof(any)), take_address, host);
}

static int take_route(const struct nlmsghdr *message, void *next_hop)
{
	const struct rtmsg *header = mnl_nlmsg_get_payload(message);

	get_address(message, sizeof(*header), RTA_GATEWAY, next_hop);
	if (header->rtm_type == RTN_BROADCAST)
		*(struct ip_address *)next_hop = ip_broadcast;
	return MNL_CB_OK;
}

const struct ip_address *host_next_hop(struct host *host, const struct ip_address *destination)
{
	struct route *route = &host->routes[ip_hash(destination) % HOST_ROUTES];

	if (ip_equals(&route->destination, destination))
		return &route->next_hop;

	const struct rtmsg header = { .rtm_family = family_of(destination),
				      .rtm_dst_len = ip_is_ipv4(destination) ? 32 : 128 };
	struct request request;
	struct nlmsghdr *message =
		begin(&request, RTM_GETROUTE, NLM_F_ACK, &header, sizeof(header));

	put_address(message, RTA_DST, destination);
	mnl_attr_put_u32(message, RTA_OIF, host->index);
	*route = (struct route){ *destination, *destination };
	ask(host, message, take_route, &route->next_hop);
	return &route->next_hop;
}
