/* The process's answer to `adverb status`. docs/diagnosis.md lists the fields. */
#pragma once

#include "util/json.h"

void status_write(struct json *json);
