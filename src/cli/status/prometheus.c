/* A status in Prometheus's text format, version 0.0.4. */
#include "cli/command.h"
#include "cli/status/status.h"
#include "util/clock.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The format wants each metric's lines together, so they are gathered first, by its name. */
struct source {
	json_t *metrics;
	const char *kind; /* as in adverb_KIND_NAME */
	json_t *labels;	  /* a string: all of them, escaped */
};

static json_t *must(json_t *value)
{
	if (!value)
		die(EXIT_FAILURE, "out of memory");
	return value;
}

static bool ends_with(const char *text, const char *end)
{
	return strlen(text) >= strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}

/* Labels the source with a member of `object`, a string or a number. Null is the empty string. */
static void add_label(struct source *source, const char *name, const json_t *object,
		      const char *key)
{
	const char *earlier = json_string_value(source->labels);
	char *text = NULL;
	size_t length;
	FILE *out = open_memstream(&text, &length);

	if (!out)
		die(EXIT_FAILURE, "out of memory");
	fprintf(out, "%s%s%s=\"", earlier, *earlier ? "," : "", name);
	if (json_is_integer(json_object_get(object, key)))
		fprintf(out, "%lld", count_in(object, key));
	for (const char *letter = text_or(object, key, ""); *letter; letter++) {
		if (strchr("\\\"\n", *letter))
			fputc('\\', out);
		if (*letter == '\n')
			fputc('n', out);
		else /* a peer's claim must not command a terminal */
			fputc(iscntrl((unsigned char)*letter) ? '?' : *letter, out);
	}
	fputc('"', out);
	if (fclose(out) || json_string_set(source->labels, text))
		die(EXIT_FAILURE, "out of memory");
	free(text);
}

static struct source part_of(const struct source *whole, const char *kind)
{
	return (struct source){ whole->metrics, kind, must(json_copy(whole->labels)) };
}

/* A name that ends in _ns becomes seconds, the format's unit of time. */
static void add_sample(const struct source *source, const char *name, bool grows, long long value)
{
	const bool is_time = ends_with(name, "_ns");
	const char *labels = json_string_value(source->labels);
	char metric[160];

	snprintf(metric, sizeof(metric), "adverb_%s_%.*s%s%s", source->kind,
		 (int)(strlen(name) - (is_time ? strlen("_ns") : 0)), name,
		 is_time ? "_seconds" : "", grows ? "_total" : "");
	if (!json_object_get(source->metrics, metric))
		json_object_set_new(
			source->metrics, metric,
			must(json_pack("[o]", json_sprintf("# HELP %s The %s's %s%s.\n# TYPE %s %s",
							   metric, source->kind, name,
							   is_time ? ", in seconds" : "", metric,
							   grows ? "counter" : "gauge"))));
	json_array_append_new(json_object_get(source->metrics, metric),
			      must(is_time ? json_sprintf("%s{%s} %lld.%09lld", metric, labels,
							  value / SECOND, value % SECOND)
					   : json_sprintf("%s{%s} %lld", metric, labels, value)));
}

static bool is_gauge(const char *counter)
{
	static const char *const gauges[] = { "held_bytes", "peers", "queue_pairs",
					      "cached_bytes" };

	for (size_t i = 0; i < ARRAY_SIZE(gauges); i++)
		if (strcmp(counter, gauges[i]) == 0)
			return true;
	return false;
}

static void add_counters(const struct source *source, const json_t *object)
{
	json_t *counters = json_object_get(object, "counters"), *value;
	const char *name;

	json_object_foreach(counters, name, value)
		add_sample(source, name, !is_gauge(name), json_integer_value(value));
}

static void add_connection(const struct source *endpoint, const json_t *connection)
{
	static const char *const levels[] = { "credits", "sends_queued", "receives_posted",
					      "messages_unmatched", "packets_unacknowledged" };
	struct source source = part_of(endpoint, "peer");

	add_label(&source, "peer", connection, "peer");
	add_label(&source, "peer_address", connection, "address");
	add_counters(&source, connection);
	for (size_t i = 0; i < ARRAY_SIZE(levels); i++)
		add_sample(&source, levels[i], false, count_in(connection, levels[i]));
	/* These change during a connection, and as labels of its counters would split their series.
	 */
	add_label(&source, "state", connection, "state");
	add_label(&source, "transport", connection, "transport");
	add_label(&source, "device", connection, "device");
	add_label(&source, "seen_address", connection, "seen_address");
	add_sample(&source, "info", false, 1);
	json_decref(source.labels);
}

static void add_endpoint(const struct source *process, const json_t *endpoint)
{
	struct source source = part_of(process, "endpoint");
	const json_t *connection;

	add_label(&source, "endpoint", endpoint, "incarnation");
	add_label(&source, "address", endpoint, "address");
	add_sample(&source, "idle_ns", false, count_in(endpoint, "idle_ms") * MILLISECOND);
	add_counters(&source, endpoint);
	for_each_in(connection, endpoint, "connections")
		add_connection(&source, connection);
	json_decref(source.labels);
}

static void add_context(const struct source *process, const json_t *context)
{
	struct source source = part_of(process, "device");

	add_label(&source, "device", context, "device");
	add_label(&source, "context", context, "first_qp");
	add_counters(&source, context);
	json_decref(source.labels);
}

static void add_process(json_t *metrics, const json_t *process)
{
	struct source source = { metrics, "process", must(json_string("")) };
	const json_t *part;

	add_label(&source, "pid", process, "pid");
	add_label(&source, "process", process, "name");
	add_sample(&source, "up", false, strcmp(text_or(process, "state", ""), "running") == 0);
	for_each_in(part, process, "endpoints")
		add_endpoint(&source, part);
	for_each_in(part, process, "contexts")
		add_context(&source, part);
	json_decref(source.labels);
}

void status_print_prometheus(const json_t *status)
{
	json_t *metrics = must(json_object()), *lines;
	const json_t *process;
	const char *name;

	for_each_in(process, status, "processes")
		add_process(metrics, process);
	json_object_foreach(metrics, name, lines) {
		for (size_t i = 0; i < json_array_size(lines); i++)
			puts(json_string_value(json_array_get(lines, i)));
	}
	json_decref(metrics);
}
