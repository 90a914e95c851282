/* The Internet checksum (RFC 1071), for the IP headers that the links and IPoIB make. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* `sum` is what a pseudo-header adds, or 0. The result is in host order. */
static inline uint16_t internet_checksum(uint32_t sum, const uint8_t *bytes, size_t length)
{
	for (size_t i = 0; i + 1 < length; i += 2)
		sum += (uint32_t)bytes[i] << 8 | bytes[i + 1];
	if (length % 2)
		sum += (uint32_t)bytes[length - 1] << 8;
	while (sum >> 16)
		sum = (sum & UINT16_MAX) + (sum >> 16);
	return (uint16_t)~sum;
}
