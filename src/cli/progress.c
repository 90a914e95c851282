#include "cli/progress.h"

#include "cli/command.h"
#include "cli/quantity.h"

#include <adverb.h>
#include <unistd.h>

#define DRAW_INTERVAL (200 * ADV_MS)

void progress_start(struct progress *progress, const char *verb, int data_fd)
{
	int64_t now = adv_now();

	*progress = (struct progress){
		.verb = verb,
		.visible = isatty(STDERR_FILENO) && !isatty(data_fd),
		.start = now,
		.next_draw = now + DRAW_INTERVAL,
	};
}

static void draw(const struct progress *progress, void (*print)(const char *format, ...))
{
	double seconds = (double)(adv_now() - progress->start + 1) / ADV_SEC;
	double bytes = (double)progress->bytes;

	print("%s %s in %.1f s, %s", progress->verb, quantity_of(bytes, "B").text, seconds,
	      quantity_of(bytes / seconds, "B/s").text);
}

int64_t progress_update(struct progress *progress)
{
	if (!progress->visible || progress->bytes == progress->drawn_bytes)
		return ADV_FOREVER;

	int64_t now = adv_now();

	if (now < progress->next_draw)
		return progress->next_draw - now;
	draw(progress, say_in_passing);
	progress->drawn_bytes = progress->bytes;
	progress->next_draw = now + DRAW_INTERVAL;
	return ADV_FOREVER;
}

void progress_finish(const struct progress *progress)
{
	if (progress->visible)
		draw(progress, say);
}
