/* What injected faults, and devices that go, do to ids. */
#pragma once

#include "cm/id.h"
#include "diagnose/fault/spec.h"

/* Whether a fault has ended this step of the id's. If so, it has its event. */
bool faults_end_step(struct adv_cm_id *id, enum fault_cm outcome);
/* Whether no port is up, so that no message comes or goes. */
bool faults_cut_off(void);
/* From now on, ids hear of the removal of their device. */
void faults_watch_devices(void);
