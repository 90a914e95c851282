/* A status, for people. */
#include "cli/control.h"
#include "cli/quantity.h"
#include "cli/status/status.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

static double rate_in(const json_t *object, const char *key)
{
	return json_number_value(json_object_get(object, key));
}

static bool flag_in(const json_t *object, const char *key)
{
	return json_is_true(json_object_get(object, key));
}

static void print_note(const json_t *object, const char *key, const char *label)
{
	if (text_in(object, key))
		printf("      %s: %s\n", label, text_in(object, key));
}

/* Those that are not zero, on one line. */
static void print_counts(json_t *counts, const char *label)
{
	const char *name, *separator = label;
	json_t *value;

	json_object_foreach(counts, name, value) {
		if (json_integer_value(value) == 0)
			continue;
		printf("%s%s %lld", separator, name, json_integer_value(value));
		separator = ", ";
	}
	if (separator != label)
		putchar('\n');
}

static void print_peer(const json_t *qp)
{
	const pid_t pid = (pid_t)count_in(qp, "peer_pid");
	const char state = pid ? process_facts(pid).state : 'S';

	if (count_in(qp, "peer_qp"))
		printf(", to QP %#llx", count_in(qp, "peer_qp"));
	if (pid)
		printf(" in process %d%s", pid, state == 'T' || state == 't' ? " (stopped)" : "");
	else if (text_in(qp, "peer_address"))
		printf(" at %s", text_in(qp, "peer_address"));
	if (text_in(qp, "link"))
		printf(", link %s\n      copy path %s: %s", text_in(qp, "link"),
		       text_or(qp, "copy_path", ""), text_or(qp, "copy_reason", ""));
	putchar('\n');
}

static void print_qp(const json_t *qp)
{
	printf("    QP %#llx %s %s", count_in(qp, "number"), text_or(qp, "type", ""),
	       text_or(qp, "state", ""));
	print_peer(qp);
	printf("      send queue %lld of %lld, %s; %s %lld of %lld, %s\n",
	       count_in(qp, "send_queue_used"), count_in(qp, "send_queue_size"),
	       quantity_of(rate_in(qp, "sends_per_second"), "/s").text,
	       flag_in(qp, "shares_receives") ? "shared receives" : "receives",
	       count_in(qp, "receives_posted"), count_in(qp, "receive_queue_size"),
	       quantity_of(rate_in(qp, "receives_per_second"), "/s").text);
	if (count_in(qp, "retransmits") || count_in(qp, "timeouts") ||
	    count_in(qp, "rnr_received") || count_in(qp, "rnr_sent"))
		printf("      retransmits %lld, timeouts %lld, RNRs received %lld, sent %lld\n",
		       count_in(qp, "retransmits"), count_in(qp, "timeouts"),
		       count_in(qp, "rnr_received"), count_in(qp, "rnr_sent"));
	print_counts(json_object_get(qp, "drops"), "      drops: ");
	print_note(qp, "waiting", "waiting");
	print_note(qp, "failure", "failed");
}

static void print_cq(const json_t *cq)
{
	const char *arming = flag_in(cq, "armed") ? ", armed" : ", not armed";

	printf("    CQ: %lld of %lld completions to poll%s%s", count_in(cq, "completions"),
	       count_in(cq, "size"), flag_in(cq, "has_channel") ? arming : "",
	       flag_in(cq, "overrun") ? ", overrun" : "");
	if (count_in(cq, "events_unacknowledged"))
		printf(", %lld events unacknowledged", count_in(cq, "events_unacknowledged"));
	putchar('\n');
}

static void print_context(const json_t *context)
{
	const json_t *item;

	printf("  %s: %s, fabric %s, %lld regions, %s\n", text_or(context, "device", ""),
	       text_or(context, "state", ""), text_or(context, "fabric", ""),
	       count_in(context, "regions"),
	       quantity_of(rate_in(context, "bytes_per_second"), "B/s").text);
	print_counts(json_object_get(context, "counters"), "    ");
	for_each_in(item, context, "qps")
		print_qp(item);
	for_each_in(item, context, "cqs")
		print_cq(item);
}

/* Part of it may be a peer's own words, which must not command the terminal. */
static void print_safely(const char *text, size_t length)
{
	for (size_t i = 0; i < length; i++)
		putchar(iscntrl((unsigned char)text[i]) ? '?' : text[i]);
}

static void print_member(const json_t *object, const char *key, const char *before)
{
	fputs(before, stdout);
	print_safely(text_or(object, key, ""), strlen(text_or(object, key, "")));
}

static void print_connection(const json_t *connection)
{
	const char *indent = "    ";

	for (const char *line = text_or(connection, "details", ""); *line; indent = "      ") {
		const size_t length = strcspn(line, "\n");

		fputs(indent, stdout);
		print_safely(line, length);
		putchar('\n');
		line += length + (line[length] != '\0');
	}
	print_counts(json_object_get(connection, "counters"), "      ");
	print_note(connection, "waiting", "waiting");
}

static void print_endpoint(const json_t *endpoint)
{
	const json_t *item;

	printf("  endpoint %s: last polled %lld ms ago\n",
	       text_or(endpoint, "address", "(no address)"), count_in(endpoint, "idle_ms"));
	print_counts(json_object_get(endpoint, "counters"), "    ");
	for_each_in(item, endpoint, "refusals") {
		printf("    failed caller, %lld ms ago", count_in(item, "age_ms"));
		if (text_in(item, "address"))
			print_member(item, "address", ", from ");
		print_member(item, "cause", ": ");
		putchar('\n');
	}
	for_each_in(item, endpoint, "connections")
		print_connection(item);
}

static void print_interface(const json_t *interface)
{
	printf("  interface %s: %s mode, MTU %lld, %lld neighbours\n",
	       text_or(interface, "name", ""), text_or(interface, "mode", ""),
	       count_in(interface, "mtu"), count_in(interface, "neighbours"));
	print_counts(json_object_get(interface, "counters"), "    ");
}

void status_print(const json_t *status, pid_t pid)
{
	const bool is_empty = json_array_size(json_object_get(status, "processes")) == 0;
	const json_t *process, *part;

	if (is_empty && pid)
		printf("Process %d has no endpoint or device open, as this user and in this "
		       "network "
		       "namespace.\n",
		       pid);
	else if (is_empty)
		puts("No process of this user has an endpoint or the device open in this network "
		     "namespace.");
	for_each_in(process, status, "processes") {
		printf("process %lld (%s): %s\n", count_in(process, "pid"),
		       text_or(process, "name", ""), text_or(process, "state", ""));
		for_each_in(part, process, "contexts")
			print_context(part);
		for_each_in(part, process, "endpoints")
			print_endpoint(part);
		for_each_in(part, process, "interfaces")
			print_interface(part);
	}
}
