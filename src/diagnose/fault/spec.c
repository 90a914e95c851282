#include "diagnose/fault/spec.h"

#include "diagnose/calls.h"
#include "diagnose/terms.h"
#include "util/clock.h"
#include "util/error.h"
#include "util/infiniband.h"
#include "util/items.h"
#include "util/words.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

enum key { /* the first are as in enum mishap */
	   KEY_LOSS,
	   KEY_DUPLICATE,
	   KEY_REORDER,
	   KEY_CORRUPT,
	   KEY_DELAY,
	   KEY_CALL,
	   KEY_COMPLETION,
	   KEY_CM,
	   KEY_EVENT,
	   KEY_CLEAR,
	   KEY_ERRNO,
	   KEY_QUEUE,
	   KEY_NTH,
	   KEY_COUNT,
	   KEY_RATE,
	   KEY_AFTER,
	   KEY_FOR,
	   KEY_EVERY,
	   KEY_DEVICE,
	   KEY_QP,
	   KEYS,
};

#define BIT(key) (1U << (key))

enum {
	PACKET_KEYS = BIT(KEY_DELAY + 1) - 1,
	NAMING_KEYS = BIT(KEY_CLEAR + 1) - 1,
	COUNTING_KEYS = BIT(KEY_NTH) | BIT(KEY_COUNT) | BIT(KEY_RATE),
	TIMING_KEYS = BIT(KEY_AFTER) | BIT(KEY_FOR) | BIT(KEY_EVERY),
	ERRNO_MAX = 255,
};

static const char *const key_words[] = { "loss",  "duplicate",	"reorder", "corrupt", "delay",
					 "call",  "completion", "cm",	   "event",   "clear",
					 "errno", "queue",	"nth",	   "count",   "rate",
					 "after", "for",	"every",   "device",  "qp",
					 NULL };

static const unsigned keys_of_kind[] = {
	[FAULT_PACKETS] = PACKET_KEYS | TIMING_KEYS | BIT(KEY_DEVICE),
	[FAULT_CALL] =
		BIT(KEY_CALL) | BIT(KEY_ERRNO) | COUNTING_KEYS | TIMING_KEYS | BIT(KEY_DEVICE),
	[FAULT_COMPLETION] = BIT(KEY_COMPLETION) | BIT(KEY_QUEUE) | COUNTING_KEYS | TIMING_KEYS |
			     BIT(KEY_DEVICE) | BIT(KEY_QP),
	[FAULT_CM] = BIT(KEY_CM) | COUNTING_KEYS | TIMING_KEYS,
	[FAULT_EVENT] = BIT(KEY_EVENT) | TIMING_KEYS | BIT(KEY_DEVICE) | BIT(KEY_QP),
	[FAULT_CLEAR] = BIT(KEY_CLEAR),
};

#define CALL_WORD(name) #name,

const char *const call_words[] = { "any", EVERY_CALL(CALL_WORD) NULL };

static const char *without(const char *prefix, const char *text)
{
	return strncasecmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : text;
}

static int choose_call(const char *text)
{
	static const struct {
		const char *name;
		enum call call;
	} variants[] = {
		{ "ibv_query_device_ex", CALL_ibv_query_device },
		{ "ibv_query_gid_ex", CALL_ibv_query_gid },
		{ "ibv_reg_mr_iova", CALL_ibv_reg_mr },
		{ "ibv_reg_mr_iova2", CALL_ibv_reg_mr },
		{ "ibv_create_cq_ex", CALL_ibv_create_cq },
		{ "ibv_create_srq_ex", CALL_ibv_create_srq },
		{ "ibv_create_qp_ex", CALL_ibv_create_qp },
		{ "rdma_create_qp", CALL_ibv_create_qp },
		{ "ibv_create_ah_from_wc", CALL_ibv_create_ah },
		{ "ibv_wr_complete", CALL_ibv_post_send },
		{ "ibv_start_poll", CALL_ibv_poll_cq },
	};

	for (size_t i = 0; i < ARRAY_SIZE(variants); i++)
		if (word_is(text, variants[i].name))
			return (int)variants[i].call;
	return word_choose(text, call_words);
}

static int choose_errno(const char *text)
{
	uint64_t number;

	if (word_is(text, "ENOTSUP"))
		return ENOTSUP;
	for (int code = 1; code <= ERRNO_MAX; code++)
		if (strerrorname_np(code) && word_is(text, strerrorname_np(code)))
			return code;
	if (word_number(text, 1, ERRNO_MAX, &number) == 0)
		return (int)number;
	return fail(EINVAL,
		    "'%.40s' is no name from errno(3), such as ENOMEM, EINVAL, EIO or EPERM", text);
}

static int choose_device(const char *text, unsigned devices)
{
	uint64_t index;

	if (word_number(without("adverb", text), 0, devices - 1, &index) == 0)
		return (int)index;
	if (devices == 1)
		return fail(EINVAL, "'%.40s' is not adverb0, the only device", text);
	return fail(EINVAL, "'%.40s' is not one of adverb0 to adverb%u", text, devices - 1);
}

static int store(int choice, int *place)
{
	if (choice >= 0)
		*place = choice;
	return choice < 0 ? choice : 0;
}

static int take_subject(struct fault *fault, enum key key, const char *value)
{
	static const char *const outcomes[] = { "ADDR_ERROR", "ROUTE_ERROR", "UNREACHABLE",
						"REJECTED", NULL };
	static const char *const events[] = { "port-down",    "port-up", "qp-fatal", "cq-error",
					      "device-fatal", "unplug",	 "replug",   NULL };

	if (key == KEY_CALL)
		return store(choose_call(value), &fault->what);
	if (key == KEY_CM)
		return store(word_choose(without("RDMA_CM_EVENT_", value), outcomes), &fault->what);
	if (key == KEY_EVENT)
		return store(word_choose(value, events), &fault->what);

	const int after_success = word_choose(without("IBV_WC_", value), status_words + 1);

	return store(after_success < 0 ? after_success : after_success + 1, &fault->what);
}

static int take_span(const char *value, int64_t *span)
{
	if (word_duration(value, span))
		return -EINVAL;
	return *span > 0 ? 0 : fail(EINVAL, "'%.40s' is no time at all", value);
}

static int take_value(struct fault *fault, enum key key, const char *value, unsigned devices)
{
	uint64_t number = 0;
	int ret;

	switch (key) {
	case KEY_LOSS ... KEY_CORRUPT:
		return word_share(value, &fault->shares[key]);
	case KEY_DELAY:
		ret = word_duration(value, &fault->delay);
		return ret || fault->delay <= FAULT_DELAY_MAX
			       ? ret
			       : fail(EINVAL, "'%.40s' is over the limit of 60s", value);
	case KEY_CALL ... KEY_EVENT:
		return take_subject(fault, key, value);
	case KEY_ERRNO:
		return store(choose_errno(value), &fault->error);
	case KEY_QUEUE:
		ret = word_choose(value, (const char *const[]){ "send", "receive", NULL });
		fault->queue = ret > 0 ? FAULT_RECEIVE_QUEUE : FAULT_SEND_QUEUE;
		return ret < 0 ? ret : 0;
	case KEY_NTH:
		return word_number(value, 1, INT64_MAX, &fault->nth);
	case KEY_COUNT:
		return word_number(value, 1, INT64_MAX, &fault->count);
	case KEY_RATE:
		return word_share(value, &fault->rate);
	case KEY_AFTER:
		return word_duration(value, &fault->after);
	case KEY_FOR:
		return take_span(value, &fault->span);
	case KEY_EVERY:
		return take_span(value, &fault->period);
	case KEY_DEVICE:
		return store(choose_device(value, devices), &fault->device);
	case KEY_QP:
		ret = word_number(value, 1, QPN_MASK, &number);
		fault->qpn = (uint32_t)number;
		return ret;
	default:
		return fail(EINVAL, "it takes no value");
	}
}

static int take_item(struct fault *fault, const char *name, const char *value, unsigned devices,
		     unsigned *given)
{
	const int key = word_choose(name, key_words);

	if (key < 0)
		return key;
	if (*given & BIT(key))
		return fail(EINVAL, "'%s' is given twice: a second fault needs a spec of its own",
			    key_words[key]);
	*given |= BIT(key);
	if (key == KEY_CLEAR && !*value)
		return 0;
	return take_value(fault, (enum key)key, value, devices) ? word_blame(key_words[key]) : 0;
}

static int refuse_key(unsigned stray, unsigned naming, unsigned allowed)
{
	char choices[128] = "nothing else";
	size_t used = 0;

	for (unsigned key = 0; key < KEYS; key++)
		if (allowed & BIT(key) && key != naming)
			used += (size_t)snprintf(choices + used, sizeof(choices) - used, "%s%s",
						 used ? ", " : "", key_words[key]);
	return fail(EINVAL, "'%s' does not go with '%s', which takes %s",
		    key_words[__builtin_ctz(stray)], key_words[naming], choices);
}

static int check_event(const struct fault *fault)
{
	const bool lasts = fault->what == FAULT_PORT_DOWN || fault->what == FAULT_UNPLUG;

	if (fault->span && !lasts)
		return fail(EINVAL, "'for' goes with no event but port-down and unplug");
	if (fault->qpn && fault->what != FAULT_QP_FATAL)
		return fail(EINVAL, "'qp' goes with no event but qp-fatal");
	if (fault->period && fault->period < MILLISECOND)
		return fail(EINVAL, "'every' is at least 1ms for an event");
	return 0;
}

static int settle(struct fault *fault, unsigned given)
{
	if (!(given & NAMING_KEYS))
		return fail(EINVAL,
			    "a fault needs one of loss, duplicate, reorder, corrupt, delay, "
			    "call, completion, cm, event, clear");

	const unsigned naming = (unsigned)__builtin_ctz(given);

	fault->kind = naming <= KEY_DELAY ? FAULT_PACKETS : FAULT_CALL + naming - KEY_CALL;
	if (given & ~keys_of_kind[fault->kind])
		return refuse_key(given & ~keys_of_kind[fault->kind], naming,
				  keys_of_kind[fault->kind]);
	if (fault->period && fault->period <= fault->span)
		return fail(EINVAL, "'every' must be longer than 'for'");
	if (fault->period && !fault->span && fault->kind != FAULT_EVENT)
		return fail(EINVAL, "'every' needs 'for'");
	if ((given & COUNTING_KEYS) == BIT(KEY_NTH))
		fault->count = 1;
	return fault->kind == FAULT_EVENT ? check_event(fault) : 0;
}

static int parse_one(char *text, unsigned devices, struct fault *fault)
{
	unsigned given = 0;

	*fault = (struct fault){
		.error = ENOMEM, .nth = 1, .count = UINT64_MAX, .rate = 1, .device = ANY_DEVICE
	};
	for (const char *name, *value; (name = item_next_setting(&text, &value));)
		if (take_item(fault, name, value, devices, &given))
			return -EINVAL;
	return settle(fault, given);
}

int fault_list_parse(const char *text, unsigned devices, struct fault_list *list)
{
	char copy[FAULT_TEXT_MAX], *rest = copy;

	list->count = 0;
	if (snprintf(copy, sizeof(copy), "%s", text) >= (int)sizeof(copy))
		return fail(EINVAL, "the faults take more than %d bytes", FAULT_TEXT_MAX - 1);
	while (rest) {
		char *spec = item_trim(strsep(&rest, ";"));

		if (!*spec && (rest || list->count > 0))
			continue;
		if (list->count == FAULTS_MAX)
			return fail(EINVAL, "there are more than %d faults", FAULTS_MAX);
		if (parse_one(spec, devices, &list->faults[list->count++]))
			return -EINVAL;
	}
	return 0;
}

bool fault_list_is_random(const struct fault_list *list)
{
	for (unsigned i = 0; i < list->count; i++) {
		const struct fault *fault = &list->faults[i];

		if (fault->rate < 1)
			return true;
		for (size_t mishap = 0; mishap < MISHAPS; mishap++)
			if (fault->shares[mishap] > 0 && fault->shares[mishap] < 1)
				return true;
	}
	return false;
}
