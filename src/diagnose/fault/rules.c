#include "diagnose/fault/rules.h"

#include "diagnose/log.h"
#include "util/clock.h"
#include "util/error.h"

#include <inttypes.h>
#include <pthread.h>

struct rule {
	struct fault fault;
	int64_t start;
	uint64_t seed, occasions, struck;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct rule rules[FAULTS_MAX];
static unsigned rule_count;
static uint64_t next_seed;
static _Atomic unsigned kinds; /* a bit for each that some rule has */
static _Atomic unsigned ports_down;

/* SplitMix64's finaliser, over the sum. */
static uint64_t mix(uint64_t state, uint64_t value)
{
	state += (value + 1) * UINT64_C(0x9e3779b97f4a7c15);
	state = (state ^ state >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	state = (state ^ state >> 27) * UINT64_C(0x94d049bb133111eb);
	return state ^ state >> 31;
}

static bool happens(uint64_t draw, double chance)
{
	return (double)(draw >> 11) * 0x1p-53 < chance;
}

static void unlock_in_child(void)
{
	mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

static void prepare_for_fork(void)
{
	pthread_atfork(NULL, NULL, unlock_in_child);
}

static void lock(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, prepare_for_fork);
	pthread_mutex_lock(&mutex);
}

void rules_seed(uint64_t seed)
{
	lock();
	next_seed = seed;
	pthread_mutex_unlock(&mutex);
}

/* A spent rule makes way, so that a test can go on adding single faults. */
static struct rule *free_place(void)
{
	if (rule_count < FAULTS_MAX)
		return &rules[rule_count++];
	for (struct rule *rule = rules; rule < rules + FAULTS_MAX; rule++) {
		const struct fault *fault = &rule->fault;

		if (rule->struck == fault->count ||
		    (fault->span && !fault->period && clock_now() > rule->start + fault->span))
			return rule;
	}
	return NULL;
}

int rules_add(const struct fault *fault)
{
	lock();

	struct rule *rule = free_place();

	if (rule) {
		next_seed = mix(next_seed, 0);
		*rule = (struct rule){ *fault, clock_after(fault->after), .seed = next_seed };
		kinds |= 1U << fault->kind;
	}
	pthread_mutex_unlock(&mutex);
	return rule ? 0 : fail(ENOSPC, "%d faults are in force already", FAULTS_MAX);
}

void rules_clear(void)
{
	lock();
	rule_count = 0;
	kinds = 0;
	pthread_mutex_unlock(&mutex);
}

static bool have(enum fault_kind kind)
{
	return atomic_load_explicit(&kinds, memory_order_relaxed) & 1U << kind;
}

static bool applies(const struct rule *rule, enum fault_kind kind, int device)
{
	const struct fault *fault = &rule->fault;

	if (fault->kind != kind || (fault->device != ANY_DEVICE && fault->device != device))
		return false;

	const int64_t age = clock_now() - rule->start;

	return age >= 0 &&
	       (!fault->span || (fault->period ? age % fault->period : age) < fault->span);
}

/* Counts one occasion. */
static bool strikes(struct rule *rule)
{
	const struct fault *fault = &rule->fault;

	if (++rule->occasions < fault->nth || rule->struck == fault->count ||
	    !happens(mix(rule->seed, rule->occasions), fault->rate))
		return false;
	rule->struck++;
	return true;
}

struct occasion {
	enum fault_kind kind;
	int what, device;
	enum fault_queue queue;
	uint32_t qpn;
	bool is_reliable;
};

/* Only a reliable QP hears from its peer. */
static bool needs_answers(int status)
{
	return status == IBV_WC_BAD_RESP_ERR ||
	       (status >= IBV_WC_REM_INV_REQ_ERR && status <= IBV_WC_RNR_RETRY_EXC_ERR);
}

static bool concerns(const struct fault *fault, const struct occasion *occasion)
{
	if (fault->kind == FAULT_COMPLETION)
		return fault->queue == occasion->queue &&
		       (fault->qpn == 0 || fault->qpn == occasion->qpn) &&
		       (occasion->is_reliable || !needs_answers(fault->what));
	return fault->what == occasion->what ||
	       (fault->kind == FAULT_CALL && fault->what == CALL_ANY &&
		!call_is_closing((enum call)occasion->what));
}

/* Every rule counts the occasion, and the first that strikes is copied. */
static bool find_striker(const struct occasion *occasion, struct rule *striker)
{
	bool found = false;

	if (!have(occasion->kind))
		return false;
	lock();
	for (struct rule *rule = rules; rule < rules + rule_count; rule++) {
		if (applies(rule, occasion->kind, occasion->device) &&
		    concerns(&rule->fault, occasion) && strikes(rule) && !found) {
			*striker = *rule;
			found = true;
		}
	}
	pthread_mutex_unlock(&mutex);
	return found;
}

bool rules_fail_call(enum call call, int device)
{
	const struct occasion occasion = { FAULT_CALL, (int)call, .device = device };
	struct rule rule;

	if (!find_striker(&occasion, &rule))
		return false;
	error_describe(rule.fault.error, "an injected fault, at call %" PRIu64 " of %s",
		       rule.occasions, rule.fault.what == CALL_ANY ? "any kind" : call_words[call]);
	return true;
}

enum ibv_wc_status rules_completion(enum fault_queue queue, int device, uint32_t qpn,
				    bool is_reliable)
{
	const struct occasion occasion = { FAULT_COMPLETION, 0, device, queue, qpn, is_reliable };
	struct rule rule;

	return find_striker(&occasion, &rule) ? (enum ibv_wc_status)rule.fault.what
					      : IBV_WC_SUCCESS;
}

bool rules_fail_cm(enum fault_cm outcome)
{
	const struct occasion occasion = { FAULT_CM, (int)outcome, .device = ANY_DEVICE };
	struct rule rule;

	return find_striker(&occasion, &rule);
}

void port_set_down(int device, bool down)
{
	if (down)
		ports_down |= 1U << device;
	else
		ports_down &= ~(1U << device);
}

bool port_is_down(int device)
{
	return unlikely(atomic_load_explicit(&ports_down, memory_order_relaxed) & 1U << device);
}

bool rules_touch_packets(int device)
{
	return have(FAULT_PACKETS) || port_is_down(device);
}

int64_t rules_delay(int device)
{
	int64_t delay = 0;

	if (!have(FAULT_PACKETS))
		return 0;
	lock();
	for (const struct rule *rule = rules; rule < rules + rule_count; rule++)
		if (applies(rule, FAULT_PACKETS, device))
			delay += rule->fault.delay;
	pthread_mutex_unlock(&mutex);
	return delay < FAULT_DELAY_MAX ? delay : FAULT_DELAY_MAX;
}

struct fate rules_fate(struct packet_stream *stream)
{
	static const char *const verbs[MISHAPS] = { "lost", "duplicated", "held back", "damaged" };
	struct fate fate = { .delay = rules_delay(stream->device) };

	if (port_is_down(stream->device))
		return (struct fate){ .suffers[MISHAP_LOSS] = true };
	stream->count++;
	lock();
	for (const struct rule *rule = rules; rule < rules + rule_count; rule++) {
		if (!applies(rule, FAULT_PACKETS, stream->device))
			continue;
		fate.noise = mix(mix(rule->seed, stream->number), stream->count);
		for (size_t i = 0; i < MISHAPS; i++)
			fate.suffers[i] |= happens(mix(fate.noise, i), rule->fault.shares[i]);
	}
	pthread_mutex_unlock(&mutex);
	for (size_t i = 0; i < MISHAPS; i++)
		if (fate.suffers[i])
			log_trace("fault: packet %" PRIu64 " of stream %u is %s", stream->count,
				  stream->number, verbs[i]);
	return fate;
}
