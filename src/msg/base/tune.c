#include "msg/base/tune.h"

#include "msg/wire/record.h"
#include "util/clock.h"
#include "util/error.h"
#include "util/items.h"
#include "util/number.h"
#include "util/words.h"

#include <stdlib.h>

enum { DEFAULT_DEPTH = 256, DEFAULT_WINDOW = 256 * KIB, SPARE_SLOTS = 64 };

#define LONGEST_SPAN (86400 * SECOND)

enum setting_kind { SIZE, CODE, GAP, SPAN, SWITCH, CHOICE, TEXT };

struct setting {
	const char *key;
	enum setting_kind kind;
	bool changeable; /* on a running endpoint */
	size_t offset;
	uint64_t least, most; /* of a number, or of a text's length */
	const char *const *choices;
};

#define SETTING(name, kind, changeable, ...) \
	{ \
#name, kind, changeable, offsetof(struct tune, name), __VA_ARGS__ \
	}

static const char *const registrations[] = { "auto", "each", "cache", "bounce", NULL };
static const char *const sharings[] = { "none", "xrc", NULL };
static const char *const user_choices[] = { "same", "any", NULL };

static const struct setting settings[] = {
	SETTING(eager, SIZE, false, .least = ADV_SMALL, .most = EAGER_MAX),
	SETTING(depth, SIZE, false, .least = 1, .most = DEPTH_MAX),
	SETTING(window, SIZE, false, .least = 1, .most = GIB),
	SETTING(slots, SIZE, false, .least = 1, .most = UINT16_MAX),
	SETTING(fragments, SIZE, false, .least = 1, .most = ACCEPT_EXTENTS_MAX),
	SETTING(registration, CHOICE, false, .choices = registrations),
	SETTING(cache, SIZE, false, .most = UINT64_MAX),
	SETTING(sharing, CHOICE, false, .choices = sharings),
	SETTING(domain, TEXT, false, .most = TUNE_PATH_MAX - 1),
	SETTING(traffic_class, CODE, false, .most = UINT8_MAX),
	SETTING(service_level, CODE, false, .most = 15),
	SETTING(pkey, CODE, false, .least = 1, .most = UINT16_MAX),
	SETTING(advertise, TEXT, false, .most = TUNE_TEXT_MAX - 1),
	SETTING(congestion, TEXT, false, .most = TUNE_TEXT_MAX - 1),
	SETTING(split, SIZE, true, .least = 1, .most = UINT64_MAX),
	SETTING(bundle, GAP, true, .most = GIB),
	SETTING(checksum, SWITCH, true, .most = 1),
	SETTING(progress, SWITCH, true, .most = 1),
	SETTING(users, CHOICE, true, .choices = user_choices),
	SETTING(peer_timeout, SPAN, true, .least = MILLISECOND, .most = LONGEST_SPAN),
	SETTING(backoff, SPAN, true, .least = MILLISECOND, .most = LONGEST_SPAN),
	SETTING(keepalive, SPAN, true, .least = MILLISECOND, .most = LONGEST_SPAN),
};

static bool is_in_range(const struct setting *setting, uint64_t number)
{
	return number >= setting->least && number <= setting->most;
}

static bool take_time(const struct setting *setting, const char *value, int64_t *time)
{
	return word_duration(value, time) == 0 && is_in_range(setting, (uint64_t)*time);
}

static bool take_size(const struct setting *setting, const char *value, uint64_t *size)
{
	return word_size(value, size) == 0 && is_in_range(setting, *size);
}

static int take_choice(const struct setting *setting, const char *value, unsigned *choice)
{
	const int found = word_choose(value, setting->choices);

	*choice = (unsigned)found;
	return found < 0 ? word_blame(setting->key) : 0;
}

static int take_value(const struct setting *setting, const char *value, void *field)
{
	const char *key = setting->key;

	switch (setting->kind) {
	case SIZE:
		return take_size(setting, value, field)
			       ? 0
			       : fail(EINVAL, "%s is a number from %llu to %llu, not '%s'", key,
				      (unsigned long long)setting->least,
				      (unsigned long long)setting->most, value);
	case CODE:
		return word_number(value, setting->least, setting->most, field) ? word_blame(key)
										: 0;
	case GAP: /* a bare number is nanoseconds */
		return take_time(setting, value, field) || take_size(setting, value, field)
			       ? 0
			       : fail(EINVAL, "%s is a time up to 1s, such as 500ns, not '%s'", key,
				      value);
	case SPAN:
		return take_time(setting, value, field)
			       ? 0
			       : fail(EINVAL,
				      "%s is a time from 1ms to 24h, with its unit, not '%s'", key,
				      value);
	case SWITCH:
		return word_switch(value, field) ? word_blame(key) : 0;
	case CHOICE:
		return take_choice(setting, value, field);
	case TEXT:
		break;
	}
	return *value && memccpy(field, value, '\0', setting->most + 1)
		       ? 0
		       : fail(EINVAL, "%s takes 1 to %llu bytes", key,
			      (unsigned long long)setting->most);
}

static int set_one(struct tune *tune, bool running, const char *key, const char *value)
{
	char keys[512], *end = keys;

	for (const struct setting *each = settings; each < settings + ARRAY_SIZE(settings);
	     each++) {
		end = stpcpy(stpcpy(end, each == settings ? "" : ", "), each->key);
		if (!word_is(key, each->key))
			continue;
		if (running && !each->changeable)
			return fail(EINVAL, "%s cannot change once the endpoint is open",
				    each->key);
		return take_value(each, value, (char *)tune + each->offset);
	}
	return fail(EINVAL, "'%s' is not one of %s", key, keys);
}

static int set_all(struct tune *tune, const char *source, bool running, const char *text)
{
	char *copy = text ? strdup(text) : NULL, *rest = copy;
	int ret = 0;

	if (text && !copy)
		return fail(ENOMEM, "no memory to read %s", source);
	for (const char *key, *value; ret == 0 && (key = item_next_setting(&rest, &value));)
		ret = set_one(tune, running, key, value);
	free(copy);
	return ret ? word_blame(source) : 0;
}

int tune_change(struct tune *tune, const char *text)
{
	struct tune changed = *tune;
	int ret = set_all(&changed, "tune", true, text);

	if (ret == 0)
		*tune = changed;
	return ret;
}

int tune_read(struct tune *tune, const char *text)
{
	*tune = (struct tune){ .split = (uint64_t)32 * KIB,
			       .bundle = 500,
			       .cache = GIB,
			       .progress = true,
			       .peer_timeout = 30 * SECOND,
			       .backoff = 250 * MILLISECOND,
			       .keepalive = 10 * SECOND,
			       .fragments = ACCEPT_EXTENTS_MAX };

	int ret = set_all(tune, "ADVERB_TUNE", false, variable_value("ADVERB_TUNE"));

	if (ret == 0)
		ret = set_all(tune, "tune", false, text);
	tune->window_grows = tune->depth == 0 && tune->window == 0;
	if (tune->depth == 0)
		tune->depth = DEFAULT_DEPTH;
	if (tune->window == 0)
		tune->window = DEFAULT_WINDOW;
	/* Enough for the messages, replies and acknowledgements of one busy peer. */
	if (tune->slots == 0)
		tune->slots = 2 * tune->depth + SPARE_SLOTS;
	return ret;
}
