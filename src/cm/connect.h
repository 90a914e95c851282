/* The hooks by which the exchange admits requests and reports to ids. manager.c installs them. */
#pragma once

#include "cm/core/exchange.h"

enum cm_admission connect_admit(struct cm_connection *connection, const struct cm_message *request);
void connect_report(void *owner, enum cm_report report, const struct cm_message *cause);

/* Releases a connection, and leaves its id without one. */
void connect_disown(struct cm_connection *connection);
