/* Stands between the library and its TCP sockets, by defining send() and sendmsg(). */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Sees each send() of frames, until the test ends. */
void socket_spy_on_frames(void (*look)(uint8_t *frames, size_t length));
/* Resets the socket that carries byte number `count` from now on, after that byte. 0: none. */
void socket_spy_reset_after(uint64_t count);
