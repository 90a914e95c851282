#include "msg/options.h"

#include "msg/wire/record.h"
#include "util/clock.h"
#include "util/error.h"
#include "util/number.h"
#include "util/parse.h"
#include "util/words.h"

#include <stdlib.h>

enum { OPTIONS_SIZE_MAX = 4096, SPARE_SLOTS = 64 };

#define LONGEST_SPAN (86400 * SECOND)

int options_read(const void *given, void *into, size_t known, uint32_t allowed_flags)
{
	uint32_t size, flags;

	memset(into, 0, known);
	if (!given)
		return 0;
	memcpy(&size, given, sizeof(size));
	if (size < sizeof(size) + sizeof(flags) || size > OPTIONS_SIZE_MAX)
		return fail(EINVAL, "the options' size is %u: set it to sizeof the struct", size);
	memcpy(into, given, min_u64(size, known));
	for (size_t i = known; i < size; i++)
		if (((const uint8_t *)given)[i])
			return fail(E2BIG, "an option at byte %zu is newer than this library", i);
	memcpy(&flags, (const uint8_t *)into + sizeof(size), sizeof(flags));
	if (flags & ~allowed_flags)
		return fail(EINVAL, "flags %#x are unknown, or mean nothing to this call",
			    flags & ~allowed_flags);
	return 0;
}

static bool parse_span(const char *text, int64_t *span)
{
	return word_duration(text, span) == 0 && *span >= MILLISECOND && *span <= LONGEST_SPAN;
}

/* One of the pointers is set. */
struct setting {
	const char *key;
	bool changeable; /* on a running endpoint */
	uint64_t *number;
	uint64_t least, most;
	int64_t *span;
	bool *on;
	unsigned *choice;
	const char *const *choices;
	char *path;
};

static int take_value(const struct setting *setting, const char *source, const char *value)
{
	if (setting->on && !parse_switch(value, setting->on))
		return fail(EINVAL, "%s: %s is on or off, not '%s'", source, setting->key, value);
	if (setting->choice) {
		const int choice = word_choose(value, setting->choices);

		if (choice < 0)
			return fail(EINVAL, "%s: %s: %s", source, setting->key, error_sentence());
		*setting->choice = (unsigned)choice;
	}
	if (setting->path && (!*value || !memccpy(setting->path, value, '\0', TUNE_PATH_MAX)))
		return fail(EINVAL, "%s: %s is a path of 1 to %d bytes", source, setting->key,
			    TUNE_PATH_MAX - 1);
	if (setting->span && !parse_span(value, setting->span))
		return fail(EINVAL, "%s: %s is a time from 1ms to 24h, with its unit, not '%s'",
			    source, setting->key, value);
	if (setting->number &&
	    (!parse_size(value, setting->number) || *setting->number < setting->least ||
	     *setting->number > setting->most))
		return fail(EINVAL, "%s: %s is a number from %llu to %llu, not '%s'", source,
			    setting->key, (unsigned long long)setting->least,
			    (unsigned long long)setting->most, value);
	return 0;
}

static int set_one(struct tune *tune, const char *source, bool running, const char *key,
		   const char *value)
{
	static const char *const registrations[] = { "auto", "each", "cache", "bounce", NULL };
	static const char *const sharings[] = { "none", "xrc", NULL };
	const struct setting settings[] = {
		{ "eager", .number = &tune->eager, .least = ADV_SMALL, .most = EAGER_MAX },
		{ "depth", .number = &tune->depth, .least = 1, .most = DEPTH_MAX },
		{ "window", .number = &tune->window, .least = 1, .most = GIB },
		{ "slots", .number = &tune->slots, .least = 1, .most = UINT16_MAX },
		{ "fragments", .number = &tune->fragments, .least = 1, .most = GRANT_EXTENTS_MAX },
		{ "registration", .choice = &tune->registration, .choices = registrations },
		{ "cache", .number = &tune->cache, .most = UINT64_MAX },
		{ "sharing", .choice = &tune->sharing, .choices = sharings },
		{ "domain", .path = tune->domain },
		{ "split", true, .number = &tune->split, .least = 1, .most = UINT64_MAX },
		{ "bundle", true, .number = &tune->bundle, .most = GIB },
		{ "checksum", true, .on = &tune->checksum },
		{ "peer_timeout", true, .span = &tune->peer_timeout },
		{ "backoff", true, .span = &tune->backoff },
		{ "keepalive", true, .span = &tune->keepalive },
	};
	char keys[256], *end = keys;

	for (const struct setting *each = settings; each < settings + ARRAY_SIZE(settings);
	     each++) {
		end = stpcpy(stpcpy(end, each == settings ? "" : ", "), each->key);
		if (!word_is(key, each->key))
			continue;
		if (running && !each->changeable)
			return fail(EINVAL, "%s: %s cannot change once the endpoint is open",
				    source, each->key);
		return take_value(each, source, value);
	}
	return fail(EINVAL, "%s: '%s' is not one of %s", source, key, keys);
}

static int set_all(struct tune *tune, const char *source, bool running, const char *text)
{
	char *copy = text ? strdup(text) : NULL, *rest = copy;
	int ret = text && !copy ? fail(ENOMEM, "no memory to read %s", source) : 0;

	for (char *value; ret == 0 && (value = parse_next_item(&rest));) {
		const char *key = parse_trim(strsep(&value, "="));

		ret = set_one(tune, source, running, key, value ? parse_trim(value) : "");
	}
	free(copy);
	return ret;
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
	*tune = (struct tune){ .depth = 256,
			       .window = (uint64_t)256 * KIB,
			       .split = (uint64_t)32 * KIB,
			       .bundle = 500,
			       .cache = GIB,
			       .peer_timeout = 30 * SECOND,
			       .backoff = 250 * MILLISECOND,
			       .keepalive = 10 * SECOND,
			       .fragments = GRANT_EXTENTS_MAX };

	int ret = set_all(tune, "ADVERB_TUNE", false, variable_value("ADVERB_TUNE"));

	if (ret == 0)
		ret = set_all(tune, "tune", false, text);
	/* All that one peer may have in flight: messages, replies and acknowledgements. */
	if (tune->slots == 0)
		tune->slots = 2 * tune->depth + SPARE_SLOTS;
	return ret;
}
