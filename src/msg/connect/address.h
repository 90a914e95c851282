/* Addresses as text, "host:port" and "[v6]:port", and the two ends of a socket. */
#pragma once

#include "adverb.h"
#include "util/socket_address.h"

#include <netdb.h>
#include <stdbool.h>

enum { NUMERIC_ADDRESS_MAX = 80 };

/*
 * May block on the resolver. Free the result with freeaddrinfo(). To listen, the port may be 0,
 * and a host of "*" or "" gives the wildcards.
 */
int address_resolve(const char *text, bool to_listen, struct addrinfo **results);
/* Cuts `text` in two, in place. Returns NULL, or what is wrong. */
const char *address_split(char *text, bool to_listen, char **host, char **port);
void address_format(const struct socket_address *address, char text[NUMERIC_ADDRESS_MAX]);

/* An IPv4 address comes as such from an IPv6 socket too. One that is unknown is the wildcard. */
struct socket_address address_of_our_end(int socket);
struct socket_address address_of_peer(int socket);
struct socket_address address_copy(const struct sockaddr *address);

bool address_is_wildcard(const struct socket_address *address);
bool address_is_loopback(const struct socket_address *address);
bool address_has_same_host(const struct socket_address *a, const struct socket_address *b);
/* The bytes of its IP address. */
const void *address_host(const struct socket_address *address, size_t *size);
