#include "util/copy_paths.h"

#include "util/error.h"
#include "util/items.h"
#include "util/words.h"

#include <stdio.h>

int copy_paths_read(struct copy_paths *allowed)
{
	enum { MAPPED, PROCESS_VM };
	static const char *const paths[] = {
		[MAPPED] = "mapped", [PROCESS_VM] = "process_vm", "ring", NULL
	};
	const char *value = variable_value("ADVERB_COPY");
	char text[256], *rest = text;

	allowed->mapped = allowed->process_vm = !value;
	if (!value)
		return 0;
	if (snprintf(text, sizeof(text), "%s", value) >= (int)sizeof(text))
		return fail(EINVAL, "ADVERB_COPY: the list is too long");
	for (const char *path; (path = item_next(&rest));) {
		const int choice = word_choose(path, paths);

		if (choice < 0)
			return word_blame("ADVERB_COPY");
		allowed->mapped |= choice == MAPPED;
		allowed->process_vm |= choice == PROCESS_VM;
	}
	return 0;
}
