#include "ipoib/ipoib.h"
#include "util/clock.h"
#include "util/error.h"
#include "util/items.h"
#include "util/words.h"

enum key {
	KEY_MTU,
	KEY_NEIGHBOURS,
	KEY_SLOTS,
	KEY_RECEIVES,
	KEY_SRQ,
	KEY_MODERATION,
	KEY_IDLE,
	KEY_REVALIDATE
};

struct ipoib_settings ipoib_defaults(void)
{
	return (struct ipoib_settings){ .name = "ib0",
					.is_connected = true,
					.pkey = 0xffff,
					.mtu = CONNECTED_MTU,
					.neighbours = 256,
					.slots = 511,
					.receives = 2046,
					.has_srq = true,
					.idle = 600 * SECOND,
					.revalidate = 30 * SECOND };
}

static int take_span(const char *value, int64_t *span)
{
	if (word_duration(value, span))
		return -EINVAL;
	return *span >= MILLISECOND ? 0 : fail(EINVAL, "'%.40s' is less than 1ms", value);
}

static int take_value(struct ipoib_settings *settings, enum key key, const char *value)
{
	switch (key) {
	case KEY_MTU:
		return word_number(value, IPV6_LEAST_MTU, CONNECTED_MTU, &settings->mtu);
	case KEY_NEIGHBOURS:
		return word_number(value, 32, 8192, &settings->neighbours);
	case KEY_SLOTS:
		return word_number(value, 16, 8000, &settings->slots);
	case KEY_RECEIVES:
		return word_number(value, 127, 8000, &settings->receives);
	case KEY_SRQ:
		return word_switch(value, &settings->has_srq);
	case KEY_MODERATION:
		return word_switch(value, &settings->moderates);
	default:
		return take_span(value, key == KEY_IDLE ? &settings->idle : &settings->revalidate);
	}
}

int ipoib_tune(struct ipoib_settings *settings, char *list)
{
	static const char *const keys[] = { "mtu",	"neighbours", "slots",
					    "receives", "srq",	      "moderation",
					    "idle",	"revalidate", NULL };

	for (const char *name, *value; (name = item_next_setting(&list, &value));) {
		const int key = word_choose(name, keys);

		if (key < 0)
			return key;
		if (take_value(settings, (enum key)key, value))
			return word_blame(keys[key]);
	}
	return 0;
}
