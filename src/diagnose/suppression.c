#include "diagnose/suppression.h"

#include "util/error.h"
#include "util/items.h"
#include "util/words.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#define WORD(name, word) word,
static const char *const words[] = { FINDING_KINDS(WORD) "all", NULL };
#undef WORD

const char *finding_kind_word(enum finding_kind kind)
{
	return words[kind];
}

int suppressions_parse(const char *list, const char *program, uint64_t *kinds)
{
	char text[SUPPRESSIONS_TEXT_MAX], *rest = text;

	*kinds = 0;
	if (snprintf(text, sizeof(text), "%s", list) >= (int)sizeof(text))
		return fail(EINVAL, "the list takes more than %zu bytes", sizeof(text) - 1);
	for (char *item; (item = item_next(&rest));) {
		const char *word = strsep(&item, ":");
		const int kind = word_choose(word, words);
		/* A program may be started by any path. */
		const char *pattern = item ? basename(item + strspn(item, " \t")) : "*";

		if (kind < 0)
			return kind;
		if (!*pattern)
			return fail(EINVAL, "'%s:' names no program", word);
		if (fnmatch(pattern, program, 0) == 0)
			*kinds |= kind == FINDING_KIND_COUNT ? UINT64_MAX : UINT64_C(1) << kind;
	}
	return 0;
}
