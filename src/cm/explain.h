/*
 * Logs the likely cause of a failed listen or connect, since an event has room only for a number.
 */
#pragma once

#include "cm/id.h"

void explain_report(const struct adv_cm_id *id, enum cm_report report,
		    const struct cm_message *cause);
/* Says once, with this thread's last error, that a listener cannot hear other hosts. */
void explain_deaf_listener(void);
