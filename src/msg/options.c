#include "msg/options.h"

#include "msg/wire/record.h"
#include "util/error.h"
#include "util/number.h"
#include "util/parse.h"

#include <stdlib.h>

enum { OPTIONS_SIZE_MAX = 4096, SPARE_SLOTS = 64 };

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

static int set_one(struct tune *tune, const char *source, const char *key, const char *value)
{
	const struct {
		const char *key;
		uint64_t *field;
		uint64_t least, most;
	} numbers[] = {
		{ "eager", &tune->eager, ADV_SMALL, EAGER_MAX },
		{ "depth", &tune->depth, 1, DEPTH_MAX },
		{ "window", &tune->window, 1, GIB },
		{ "slots", &tune->slots, 1, UINT16_MAX },
		{ "split", &tune->split, 1, UINT64_MAX },
		{ "bundle", &tune->bundle, 0, GIB },
		{ "fragments", &tune->fragments, 1, GRANT_EXTENTS_MAX },
	};

	if (strcasecmp(key, "checksum") == 0) {
		if (parse_switch(value, &tune->checksum))
			return 0;
		return fail(EINVAL, "%s: checksum is on or off, not '%s'", source, value);
	}
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
		uint64_t *field = numbers[i].field;

		if (strcasecmp(key, numbers[i].key) != 0)
			continue;
		if (parse_size(value, field) && *field >= numbers[i].least &&
		    *field <= numbers[i].most)
			return 0;
		return fail(EINVAL, "%s: %s is a number from %llu to %llu, not '%s'", source,
			    numbers[i].key, (unsigned long long)numbers[i].least,
			    (unsigned long long)numbers[i].most, value);
	}
	return fail(EINVAL,
		    "%s: '%s' is not one of eager, depth, window, slots, split, fragments, bundle, "
		    "checksum",
		    source, key);
}

static int set_all(struct tune *tune, const char *source, const char *text)
{
	char *copy = text ? strdup(text) : NULL, *rest = copy;
	int ret = text && !copy ? fail(ENOMEM, "no memory to read %s", source) : 0;

	for (char *value; ret == 0 && (value = parse_next_item(&rest));) {
		const char *key = parse_trim(strsep(&value, "="));

		ret = set_one(tune, source, key, value ? parse_trim(value) : "");
	}
	free(copy);
	return ret;
}

int tune_read(struct tune *tune, const char *text)
{
	*tune = (struct tune){ .eager = (uint64_t)8 * KIB,
			       .depth = 256,
			       .window = (uint64_t)256 * KIB,
			       .split = (uint64_t)32 * KIB,
			       .bundle = 500,
			       .fragments = GRANT_EXTENTS_MAX };

	int ret = set_all(tune, "ADVERB_TUNE", secure_getenv("ADVERB_TUNE"));

	if (ret == 0)
		ret = set_all(tune, "tune", text);
	/* All that one peer may have in flight: messages, replies and acknowledgements. */
	if (tune->slots == 0)
		tune->slots = 2 * tune->depth + SPARE_SLOTS;
	return ret;
}
