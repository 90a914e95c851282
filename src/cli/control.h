/* The command's way of asking processes: all at once, however many they are. */
#pragma once

#include "diagnose/control.h"

/* As control_ask(), but a failure ends the command. */
struct processes processes_ask(const char *request, pid_t pid);
