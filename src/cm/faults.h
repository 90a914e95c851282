/*
 * What injected faults and removed devices do to ids. Resolving, connecting and the carriers ask.
 */
#pragma once

#include "cm/id.h"
#include "diagnose/fault/spec.h"

/* Whether an injected fault has ended this step. If so, the id has been given its event. */
bool faults_end_step(struct adv_cm_id *id, enum fault_cm outcome);
/* Whether no port is up, so that no message comes or goes. */
bool faults_cut_off(void);
/* From now on, ids hear of the removal of their device. */
void faults_watch_devices(void);
