#include "link/roce/net/membership.h"

#include "link/roce/net/socket.h"
#include "link/roce/net/udp_rx.h"
#include "util/error.h"
#include "util/fd.h"

#include <net/if.h>
#include <stdio.h>
#include <sys/ioctl.h>

enum { LOOPBACK_INTERFACE = 1, RECEIVE_BUFFER = 4 * MIB };

static bool join_on(int socket, const union ibv_gid *group, uint32_t interface)
{
	const struct socket_address address = socket_address_of_gid(group, 0, 0);
	struct group_req request = { .gr_interface = interface };

	memcpy(&request.gr_group, &address, address.length);
	return setsockopt(socket, gid_is_ipv4(group) ? SOL_IP : SOL_IPV6, MCAST_JOIN_GROUP,
			  &request, sizeof(request)) == 0;
}

/* Tunnels are left out: on IPoIB's own, each group joined would ask for another. */
static bool is_tunnel(int socket, const char *name)
{
	struct ifreq request = { 0 };

	snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", name);
	return ioctl(socket, SIOCGIFFLAGS, &request) == 0 && request.ifr_flags & IFF_POINTOPOINT;
}

/* Returns an interface that it has joined on, or 0. */
static uint32_t join_everywhere(int socket, const union ibv_gid *group, bool on_loopback)
{
	struct if_nameindex *interfaces = if_nameindex();
	uint32_t joined = 0;

	if (!interfaces)
		return 0;
	errno = ENODEV;
	for (const struct if_nameindex *each = interfaces; each->if_index; each++)
		if ((on_loopback || each->if_index != LOOPBACK_INTERFACE) &&
		    !is_tunnel(socket, each->if_name) && join_on(socket, group, each->if_index))
			joined = each->if_index;
	if_freenameindex(interfaces);
	return joined;
}

int membership_open(const union ibv_gid *group, uint16_t port, bool on_loopback)
{
	int socket = udp_rx_open(gid_family(group));

	if (socket < 0)
		return socket;

	const uint32_t interface = join_everywhere(socket, group, on_loopback);
	const struct socket_address address = socket_address_of_gid(group, port, interface);

	option_set(socket, SOL_SOCKET, SO_RCVBUF, RECEIVE_BUFFER);
	if (interface && bind(socket, &address.any, address.length) == 0)
		return socket;
	fd_close(&socket);
	return fail(errno, "cannot join the multicast group %s: %m", gid_text(group).text);
}
