/*
 * The file of `--pcap`: bare IP packets, which several processes write at once through
 * link/common/capture.c. Each record's room is first reserved as zeroes, which read as empty
 * records, so the file is readable wherever a kill falls.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { CAPTURE_PACKET_MAX = 4352 };

/*
 * Opens the file for the rest of this process's life. With `afresh` it is emptied, unless another
 * process has it open. Fails with a sentence.
 */
int capture_file_open(const char *path, bool afresh);
/* A longer packet is cut. The first failure is reported, and ends the capture. */
void capture_file_append(const uint8_t *packet, size_t size);

/*
 * A sender claims a key that its receivers can work out. A receiver that writes to the same file
 * then leaves that sender's packets out. A claim lasts as long as its process.
 */
void capture_file_claim(uint64_t key);
bool capture_file_is_claimed(uint64_t key);
