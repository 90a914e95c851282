#include "device/process/process.h"

#include "adverb/device.h"
#include "device/context/context.h"
#include "device/process/contexts.h"
#include "device/process/control_thread.h"
#include "device/process/events.h"
#include "diagnose/capture_file.h"
#include "diagnose/fault/rules.h"
#include "diagnose/finding.h"
#include "util/valgrind.h"

#include <stdio.h>

static char refusal[ERROR_TEXT_MAX];
static int refusal_code;

static int start_faults(const struct fault_list *list)
{
	int ret = control_thread_pin();

	instrument_turn_on(INSTRUMENT_FAULTS);
	for (unsigned i = 0; i < list->count && ret == 0; i++) {
		const struct fault *fault = &list->faults[i];

		if (fault->kind == FAULT_CLEAR)
			rules_clear();
		if (fault->kind == FAULT_CLEAR || fault->kind == FAULT_EVENT)
			ret = fault->kind == FAULT_CLEAR ? events_clear() : events_add(fault);
		else
			ret = rules_add(fault);
	}
	return ret;
}

static int obey(const struct process_settings *settings)
{
	if (settings->capture && capture_file_open(settings->capture, false))
		return negative_errno();
	if (settings->capture)
		instrument_turn_on(INSTRUMENT_CAPTURE);
	findings_suppress(settings->suppressed);
	if (settings->check)
		instrument_turn_on(INSTRUMENT_CHECK);
	if (RUNNING_ON_VALGRIND)
		instrument_turn_on(INSTRUMENT_VALGRIND);
	rules_seed(settings->seed);
	return settings->faults.count > 0 ? start_faults(&settings->faults) : 0;
}

static void prepare(void)
{
	struct process_settings settings;

	contexts_prepare_for_fork();
	refusal_code = -process_settings_read(&settings);
	if (refusal_code == 0)
		refusal_code = -obey(&settings);
	snprintf(refusal, sizeof(refusal), "%s", error_sentence());
}

int process_prepare(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, prepare);
	return refusal_code ? fail(refusal_code, "%s", refusal) : 0;
}

int process_add_faults(const char *specs, const uint64_t *seed)
{
	struct fault_list list;

	if (process_prepare() || fault_list_parse(specs, (unsigned)devices_count(), &list))
		return negative_errno();
	if (seed)
		rules_seed(*seed);
	return start_faults(&list);
}

EXPORT int adv_device_fault(const char *spec)
{
	return verbs_status(process_add_faults(spec ? spec : "", NULL));
}

EXPORT void adv_device_seed(uint64_t seed)
{
	process_prepare(); /* or the environment's would follow it */
	rules_seed(seed);
}
