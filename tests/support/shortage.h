/* A process that has used up its descriptors. */
#pragma once

/* Takes all but `spare` of them. */
void shortage_begin(unsigned spare);
/* Keeps errno. */
void shortage_end(void);
