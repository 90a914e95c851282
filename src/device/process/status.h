/*
 * Writes the process's answer to `adverb status`, on the control thread. docs/diagnosis.md lists
 * the fields.
 */
#pragma once

#include "util/json.h"

void status_write(struct json *json);
