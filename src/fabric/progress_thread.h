/*
 * A domain's thread, for FI_PROGRESS_AUTO and for domains with regions that peers may use. The
 * library's own thread moves the data. This one does the provider's share for a program that has
 * stopped polling: it answers peers' questions, posts multi-receives again, and counts.
 */
#pragma once

#include "fabric/domain.h"

/* Either does nothing if it has been done already. Stopping needs the lock to be free. */
int domain_thread_start(struct domain *domain);
void domain_thread_stop(struct domain *domain);
