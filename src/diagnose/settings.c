#include "diagnose/settings.h"

#include "diagnose/log.h"
#include "diagnose/suppression.h"
#include "util/error.h"
#include "util/words.h"

static int read_devices(uint64_t *count)
{
	*count = 1;
	return variable_number("ADVERB_DEVICES", 1, DEVICES_MAX, count);
}

unsigned process_settings_devices(void)
{
	uint64_t count;

	read_devices(&count);
	return (unsigned)count;
}

int process_settings_read(struct process_settings *settings)
{
	const char *log = variable_value("ADVERB_LOG"), *faults = variable_value("ADVERB_FAULT");
	const char *suppressions = variable_value(SUPPRESS_VARIABLE);
	uint64_t devices;

	*settings = (struct process_settings){ .capture = variable_value("ADVERB_PCAP"),
					       .has_seed = variable_value("ADVERB_SEED") != NULL };
	if (log && word_choose(log, log_level_words) < 0)
		return word_blame("ADVERB_LOG");
	if (read_devices(&devices) || variable_switch("ADVERB_CHECK", &settings->check) ||
	    variable_number("ADVERB_SEED", 0, UINT64_MAX, &settings->seed))
		return -EINVAL;
	if (suppressions &&
	    suppressions_parse(suppressions, program_invocation_short_name, &settings->suppressed))
		return word_blame(SUPPRESS_VARIABLE);
	settings->devices = (unsigned)devices;
	if (faults && fault_list_parse(faults, settings->devices, &settings->faults))
		return word_blame("ADVERB_FAULT");
	return 0;
}
