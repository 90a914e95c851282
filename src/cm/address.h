/* IP addresses, their GIDs, and which of them are this host's. All of cm/ uses these. */
#pragma once

#include "cm/cm.h"
#include "device/port/gids.h"
#include "link/interface/ip_info.h"

union ibv_gid address_gid(const union adv_cm_address *address);
/* `port` is in host order, here and below. */
union adv_cm_address address_make(sa_family_t family, const union ibv_gid *gid, uint16_t port);
/* The GID as an address of its own family, with no port. */
union adv_cm_address address_of_gid(const union ibv_gid *gid);
uint16_t address_port(const union adv_cm_address *address);
void address_set_port(union adv_cm_address *address, uint16_t port);
/* The interface of a link-local address, else 0. */
uint32_t address_scope(const union adv_cm_address *address);
union adv_cm_address address_loopback(sa_family_t family, uint16_t port);

bool address_is_ip(const union adv_cm_address *address);
bool address_is_wildcard(const union adv_cm_address *address);
bool address_is_multicast(const union adv_cm_address *address);
bool address_is_link_local(const union adv_cm_address *address);
/* Fails with EINVAL, described, unless a program may bind or resolve the address. */
int address_check_usable(const union adv_cm_address *address);

/* All of 127/8 stands for 127.0.0.1, the one that is listed. */
union ibv_gid listed_form(const union ibv_gid *gid);

/* The port's entry for a GID, if it has one. Reads the table again before saying no. */
bool local_entry(const struct gid_table *table, const union ibv_gid *gid,
		 struct ibv_gid_entry *entry);

struct address_text {
	char text[INET6_ADDRSTRLEN];
};

struct address_text address_text(const union adv_cm_address *address);
