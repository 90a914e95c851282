/* Sending on the UD QP, and its multicast groups. */
#include "ipoib/interface.h"
#include "util/error.h"

enum { HOP_LIMIT = 64 };

static struct ibv_ah *route_to(struct interface *interface, const union ibv_gid *gid)
{
	struct ibv_ah_attr attr = { .grh = { *gid, .sgid_index = interface->settings.gid_index,
					     .hop_limit = HOP_LIMIT },
				    .is_global = 1,
				    .port_num = 1 };

	return interface->verbs->create_ah(interface->pd, &attr);
}

/* The device copies an address as it is posted, so the handle need outlive only the batch. */
void datagram_forget_route(struct interface *interface, struct ibv_ah **ah)
{
	if (!*ah)
		return;
	sender_flush(&interface->datagram_sender);
	interface->verbs->destroy_ah(*ah);
	*ah = NULL;
}

static void send_by(struct interface *interface, struct ibv_ah *ah, uint32_t qpn,
		    struct packet *packet)
{
	struct sender *sender = &interface->datagram_sender;

	if (!ah || sender->used == sender->slots) {
		++*(ah ? &interface->counters.dropped_no_room : &interface->counters.send_errors);
		packet_free(packet);
		return;
	}

	struct ibv_send_wr *wr = sender_add(sender, packet);

	wr->wr.ud.ah = ah;
	wr->wr.ud.remote_qpn = qpn;
	wr->wr.ud.remote_qkey = LINK_QKEY;
	interface->counters.sent_datagrams++;
	interface->counters.sent_datagram_bytes += packet->length;
}

void datagram_send(struct interface *interface, struct neighbour *neighbour, struct packet *packet)
{
	if (!neighbour->ah)
		neighbour->ah = route_to(interface, &neighbour->link.gid);
	send_by(interface, neighbour->ah, neighbour->link.qpn, packet);
}

static union ibv_gid gid_of(const struct interface *interface, const struct ip_address *group,
			    bool over_ipv4)
{
	const union ibv_gid gid = group_gid(group, interface->settings.pkey);

	return over_ipv4 ? group_gid_over_ipv4(&gid) : gid;
}

void datagram_send_to_group(struct interface *interface, const struct ip_address *group,
			    struct packet *packet)
{
	struct group_route *route = &interface->group_routes[ip_hash(group) % GROUP_ROUTES];

	if (!route->ah || !ip_equals(&route->group, group)) {
		const union ibv_gid gid = gid_of(interface, group, interface->groups_go_over_ipv4);

		datagram_forget_route(interface, &route->ah);
		*route = (struct group_route){ *group, route_to(interface, &gid) };
	}
	send_by(interface, route->ah, MULTICAST_QPN, packet);
}

/*
 * Nodes of one host may differ in which of the two GIDs they send to. Only joining our own must
 * succeed.
 */
static int set_membership(struct interface *interface, const struct ip_address *group,
			  bool is_member)
{
	__typeof__(interface->verbs->attach_mcast) change =
		is_member ? interface->verbs->attach_mcast : interface->verbs->detach_mcast;
	const union ibv_gid ours = gid_of(interface, group, interface->groups_go_over_ipv4);
	const union ibv_gid other = gid_of(interface, group, !interface->groups_go_over_ipv4);

	errno = change(interface->datagram_sender.qp, &ours, 0);
	if (errno && is_member)
		return port_fail("join a multicast group");
	change(interface->datagram_sender.qp, &other, 0);
	return 0;
}

/* Groups that differ only in scope have one MGID. */
static bool is_needed(const struct interface *interface, const struct ip_set *groups,
		      const struct ip_address *group)
{
	const union ibv_gid gid = gid_of(interface, group, false);

	for (size_t i = 0; i < groups->count; i++)
		if (memcmp(gid_of(interface, &groups->each[i], false).raw, gid.raw, sizeof(gid)) ==
		    0)
			return true;
	return false;
}

static int become_member_of(struct interface *interface, const struct ip_set *wanted)
{
	const struct ip_set before = interface->joined;
	int ret = 0;

	interface->joined.count = 0;
	for (size_t i = 0; i < before.count; i++) {
		if (is_needed(interface, wanted, &before.each[i]))
			ip_set_add(&interface->joined, &before.each[i]);
		else
			set_membership(interface, &before.each[i], false);
	}
	for (size_t i = 0; i < wanted->count; i++) {
		if (is_needed(interface, &interface->joined, &wanted->each[i]))
			continue;
		if (set_membership(interface, &wanted->each[i], true))
			ret = negative_errno();
		else
			ip_set_add(&interface->joined, &wanted->each[i]);
	}
	interface->counters.groups = interface->joined.count;
	return ret;
}

int datagram_follow_host(struct interface *interface)
{
	host_read_groups(&interface->host);
	return become_member_of(interface, &interface->host.groups);
}

void datagram_leave_all(struct interface *interface)
{
	become_member_of(interface, &(struct ip_set){ 0 });
	for (size_t i = 0; i < GROUP_ROUTES; i++)
		datagram_forget_route(interface, &interface->group_routes[i].ah);
}
