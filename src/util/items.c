#include "util/items.h"

#include <ctype.h>
#include <string.h>

char *item_trim(char *text)
{
	while (isspace((unsigned char)*text))
		text++;
	for (size_t end = strlen(text); end > 0 && isspace((unsigned char)text[end - 1]); end--)
		text[end - 1] = '\0';
	return text;
}

char *item_next(char **list)
{
	while (*list) {
		char *item = item_trim(strsep(list, ","));

		if (*item)
			return item;
	}
	return NULL;
}

const char *item_next_setting(char **list, const char **value)
{
	char *item = item_next(list);

	if (!item)
		return NULL;

	const char *key = item_trim(strsep(&item, "="));

	*value = item ? item_trim(item) : "";
	return key;
}
