/* The timed loops of `adverb bench`, one for each test and operation. */
#pragma once

#include "cli/bench/end.h"

/* This end's part of a round of `count` iterations. No operation is pending afterwards. */
void loop_run(struct end *end, uint64_t count);
