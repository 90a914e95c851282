/* adverb doctor: try what adverb needs of this machine, and say what would help. */
#include "cli/command.h"
#include "cli/doctor/trials.h"

#include <jansson.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

void conclude(struct diagnosis *diagnosis, enum grade grade, const char *format, ...)
{
	va_list args;

	diagnosis->grade = grade;
	va_start(args, format);
	vsnprintf(diagnosis->finding, sizeof(diagnosis->finding), format, args);
	va_end(args);
}

static const struct {
	const char *name;
	void (*run)(struct diagnosis *diagnosis);
} trials[] = {
	{ "device", try_device },
	{ "messaging", try_messaging },
	{ "copy path mapped", try_mapped },
	{ "copy path process_vm", try_process_vm },
	{ "barriers", try_barriers },
	{ "descriptor limit", try_descriptors },
	{ "UDP port", try_udp_port },
	{ "socket buffers", try_socket_buffers },
	{ "MTU", try_mtu },
	{ "GSO", try_gso },
	{ "adapters", try_adapters },
};

/* Text from the environment need not be UTF-8. */
static json_t *as_json_text(const char *text)
{
	json_t *value = text ? json_string(text) : NULL;

	return value ? value : json_null();
}

static int doctor_main(int argc, char **argv)
{
	static const struct option options[] = { { "help", no_argument, NULL, 'h' },
						 { "json", no_argument, NULL, 'j' },
						 { 0 } };
	static const char *const grades[] = { "ok", "warning", "error" };
	json_t *all = json_pack("{s:[]}", "checks");
	bool as_json = false, failed = false;

	while (next_option(argc, argv, options, OPTIONS_ANYWHERE) != -1)
		as_json = true;
	refuse_arguments_from(optind, argc, argv);
	for (size_t i = 0; i < ARRAY_SIZE(trials); i++) {
		struct diagnosis diagnosis = { 0 };

		trials[i].run(&diagnosis);
		failed |= diagnosis.grade == GRADE_ERROR;
		json_array_append_new(json_object_get(all, "checks"),
				      json_pack("{s:s, s:s, s:o, s:o}", "name", trials[i].name,
						"result", grades[diagnosis.grade], "finding",
						as_json_text(diagnosis.finding), "cure",
						as_json_text(diagnosis.cure)));
		if (!as_json)
			printf("%-8s %s: %s\n", grades[diagnosis.grade], trials[i].name,
			       diagnosis.finding);
		if (!as_json && diagnosis.cure)
			printf("%-8s cure: %s\n", "", diagnosis.cure);
	}
	if (as_json) {
		json_dumpf(all, stdout, JSON_INDENT(2));
		putchar('\n');
	}
	json_decref(all);
	if (failed)
		return EXIT_FAILURE;
	exit_after_output();
}

const struct command doctor_command = {
	.name = "doctor",
	.summary = "try what adverb needs of this machine, and say what would help",
	.help = "Usage: adverb doctor [--json]\n"
		"Try the device, messaging, the copy paths, the descriptor limit, the UDP port,\n"
		"socket buffers, the MTU, GSO and real adapters, under the ADVERB_* variables, "
		"and\n"
		"give a cure for each finding. Nothing is sent beyond loopback.\n\n"
		"The exit status is 1 if the device or messaging cannot work at all. Warnings "
		"cost\n"
		"only speed, scale, or the way to other hosts.\n",
	.run = doctor_main,
};
