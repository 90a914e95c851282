#include "link/common/ip_route.h"

#include "link/common/settings.h"
#include "link/roce/core/packet.h"
#include "link/roce/net/socket.h"
#include "util/error.h"
#include "util/fd.h"

#include <net/if.h>
#include <sys/ioctl.h>

static enum ibv_mtu largest_within(uint32_t ip_mtu, uint32_t headers)
{
	enum ibv_mtu mtu = IBV_MTU_4096;

	while (mtu > IBV_MTU_256 && mtu_bytes(mtu) + FULL_PACKET_OVERHEAD + headers > ip_mtu)
		mtu--;
	return mtu;
}

int ip_route_find(const union ibv_gid *source, const union ibv_gid *destination, uint32_t interface,
		  struct ip_route *route)
{
	if (source && gid_is_ipv4(source) != gid_is_ipv4(destination))
		return fail(EINVAL, "%s and %s are of different IP versions: choose another GID",
			    gid_text(source).text, gid_text(destination).text);

	int socket = udp_open(gid_family(destination)), ret = 0;

	if (socket < 0)
		return socket;
	if (gid_learn_route(socket, source, destination, interface, &route->source, &route->ip_mtu))
		route->mtu = largest_within(
			route->ip_mtu, gid_is_ipv4(destination) ? UDP_OVER_IPV4 : UDP_OVER_IPV6);
	else
		ret = fail(ENETUNREACH, "there is no route from %s to %s",
			   source ? gid_text(source).text : "here", gid_text(destination).text);
	fd_close(&socket);
	return ret;
}

enum ibv_mtu ip_route_interface_mtu(uint32_t interface)
{
	struct ifreq request = { .ifr_ifindex = (int)interface };
	int socket = udp_open(AF_INET);
	bool known = socket >= 0 && ioctl(socket, SIOCGIFNAME, &request) == 0 &&
		     ioctl(socket, SIOCGIFMTU, &request) == 0;

	fd_close(&socket);
	return known ? largest_within((uint32_t)request.ifr_mtu, UDP_OVER_IPV6) : IBV_MTU_4096;
}
