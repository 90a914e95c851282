#include "util/resident.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The first number is the size, and the second what is resident. */
uint64_t resident_bytes(void)
{
	FILE *statm = fopen("/proc/self/statm", "re");
	char line[256];

	if (!statm)
		return 0;
	if (!fgets(line, sizeof(line), statm))
		line[0] = '\0';
	fclose(statm);
	return (uint64_t)strtoull(line + strcspn(line, " "), NULL, 10) * (uint64_t)getpagesize();
}
