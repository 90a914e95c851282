/*
 * A pcap file of bare IP packets, which several processes write at once. Each record's room is
 * reserved as zeroes, which read as empty records, so the file is whole wherever a kill falls.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { CAPTURE_PACKET_MAX = 4352 };

/*
 * Opens it for this process, and keeps it. With `afresh` it is emptied, unless another process has
 * it open. Fails with a sentence.
 */
int capture_file_open(const char *path, bool afresh);
/* A longer packet is cut. The first failure is reported, and ends the capture. */
void capture_file_append(const uint8_t *packet, size_t size);

/*
 * A sender claims a key that its receivers can work out, so that one which writes to the same
 * file leaves those packets out. A claim lasts as long as its process.
 */
void capture_file_claim(uint64_t key);
bool capture_file_is_claimed(uint64_t key);
