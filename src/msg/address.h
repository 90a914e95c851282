/* "host:port" and "[v6]:port". */
#pragma once

#include "adverb.h"

#include <netdb.h>
#include <stdbool.h>

/* May block on the resolver. Free the result with freeaddrinfo(). */
int address_resolve(const char *text, bool to_listen, struct addrinfo **results);
/* The address that others can dial to reach a listening socket. */
int address_of_listener(int socket, char text[ADV_ADDR_MAX]);
void address_of_peer(int socket, char text[ADV_ADDR_MAX]);
