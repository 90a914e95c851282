/* Gathering the processes' answers, and comparing two rounds of them. */
#include "cli/command.h"
#include "cli/control.h"
#include "cli/status/status.h"

#include <stdint.h>
#include <stdlib.h>

static json_t *describe(const struct process *process)
{
	json_t *answer = process->has_answered ? json_loads(process->answer, 0, NULL) : NULL;
	const char *silence = process->is_stopped ? "stopped" : "not answering";
	json_t *whole =
		json_pack("{s:i, s:s, s:s, s:[], s:[], s:[]}", "pid", process->pid, "name",
			  process_facts(process->pid).name, "state", answer ? "running" : silence,
			  "contexts", "endpoints", "interfaces");

	json_object_update(whole, answer);
	json_decref(answer);
	return whole;
}

json_t *status_sample(pid_t pid)
{
	struct processes processes = processes_ask("status", pid);
	json_t *list = json_array();

	for (size_t i = 0; i < processes.count; i++)
		if (processes.each[i].has_answered || process_facts(processes.each[i].pid).state)
			json_array_append_new(list, describe(&processes.each[i]));
	processes_free(&processes);
	if (pid && json_array_size(list) == 0 && !process_facts(pid).state) {
		json_decref(list);
		die(EXIT_FAILURE, "there is no process %d", pid);
	}
	return json_pack("{s:o}", "processes", list);
}

/* The element that has the same `key` as `part`. The search spreads from the same place. */
static json_t *counterpart(const json_t *before, const char *list, const json_t *part, size_t place,
			   const char *key)
{
	const json_t *array = json_object_get(before, list);
	const size_t size = json_array_size(array);

	for (size_t i = 0; i < size; i++) {
		json_t *other = json_array_get(
			array, (i % 2 ? place + size - i / 2 - 1 : place + i / 2) % size);

		if (json_equal(json_object_get(other, key), json_object_get(part, key)))
			return other;
	}
	return NULL;
}

/* A QP's counts have 32 bits, and start over when it is reset. */
static double growth(const json_t *now, const json_t *before, const char *key)
{
	const int32_t step = (int32_t)(uint32_t)(count_in(now, key) - count_in(before, key));

	return before && step > 0 ? step : 0;
}

static void compare_qp(json_t *qp, const json_t *before, double seconds)
{
	const double sends = growth(qp, before, "sends_completed");
	const double receives = growth(qp, before, "receives_completed");

	json_object_set_new(qp, "sends_per_second", json_real(sends / seconds));
	json_object_set_new(qp, "receives_per_second", json_real(receives / seconds));
	if (sends > 0 || (receives > 0 && count_in(qp, "sends_outstanding") == 0))
		json_object_set_new(qp, "waiting", json_null());
}

static long long bytes_of(const json_t *context)
{
	const json_t *counters = json_object_get(context, "counters");

	return count_in(counters, "bytes_mapped") + count_in(counters, "bytes_process_vm") +
	       count_in(counters, "bytes_ring") + count_in(counters, "bytes_udp");
}

static void compare_context(json_t *context, const json_t *before, double seconds)
{
	const double bytes = before ? (double)(bytes_of(context) - bytes_of(before)) : 0;
	json_t *qp;

	json_object_set_new(context, "bytes_per_second", json_real(bytes / seconds));
	for_each_in(qp, context, "qps")
		compare_qp(qp, counterpart(before, "qps", qp, qp_index, "number"), seconds);
}

static void compare_endpoint(const json_t *endpoint, const json_t *before)
{
	json_t *connection;

	for_each_in(connection, endpoint, "connections") {
		const json_t *then =
			counterpart(before, "connections", connection, connection_index, "peer");

		if (growth(connection, then, "packets_sent") > 0 ||
		    growth(connection, then, "packets_received") > 0)
			json_object_set_new(connection, "waiting", json_null());
	}
}

void status_compare(json_t *status, const json_t *earlier)
{
	json_t *process, *part;

	for_each_in(process, status, "processes") {
		const json_t *before =
			counterpart(earlier, "processes", process, process_index, "pid");
		const long long span = count_in(process, "time_ns") - count_in(before, "time_ns");

		for_each_in(part, process, "contexts")
			compare_context(
				part, counterpart(before, "contexts", part, part_index, "first_qp"),
				span > 0 ? (double)span / 1e9 : 1);
		for_each_in(part, process, "endpoints")
			compare_endpoint(part, counterpart(before, "endpoints", part, part_index,
							   "incarnation"));
	}
}
