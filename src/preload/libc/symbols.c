#include "preload/libc/symbols.h"

#include <link.h>
#include <stdbool.h>
#include <stdint.h>

// NOLINTBEGIN(performance-no-int-to-ptr): ELF holds addresses as integers

enum { VERSION_HIDDEN = 0x8000 };

struct search {
	const char *name;
	const struct link_map *object;
	const ElfW(Sym) * symbols;
	const char *strings;
	const ElfW(Versym) * versions;
	void *found;
};

BEFORE_SANITIZERS static const void *table_of(const struct link_map *object, ElfW(Sxword) tag)
{
	for (const ElfW(Dyn) *entry = object->l_ld; entry && entry->d_tag != DT_NULL; entry++) {
		ElfW(Addr) address = entry->d_un.d_ptr;

		/* The loader relocates only some of these. */
		if (entry->d_tag == tag)
			return (void *)(address < object->l_addr ? object->l_addr + address
								 : address);
	}
	return NULL;
}

/* A version kept only for old programs, such as that of __xstat, serves if there is no other. */
BEFORE_SANITIZERS static void consider(struct search *search, uint32_t index)
{
	const ElfW(Sym) *symbol = &search->symbols[index];
	const char *rest = skip_prefix(search->strings + symbol->st_name, search->name);
	bool old = search->versions && (search->versions[index] & VERSION_HIDDEN);

	if (rest && *rest == '\0' && symbol->st_shndx != SHN_UNDEF &&
	    ELF64_ST_TYPE(symbol->st_info) == STT_FUNC && !(old && search->found))
		search->found = (void *)(search->object->l_addr + symbol->st_value);
}

BEFORE_SANITIZERS static void search_gnu_table(struct search *search, const uint32_t *table)
{
	uint32_t bucket_count = table[0], first_hashed = table[1], filter_words = table[2];
	const uint32_t *buckets = table + 4 + filter_words * (sizeof(ElfW(Addr)) / sizeof(*table));
	const uint32_t *hashes = buckets + bucket_count;
	uint32_t hash = 5381;

	for (const char *c = search->name; *c; c++)
		hash = hash * 33 + (unsigned char)*c;
	for (uint32_t index = buckets[hash % bucket_count]; index != 0; index++) {
		consider(search, index);
		if (hashes[index - first_hashed] & 1) /* the last of its bucket */
			break;
	}
}

BEFORE_SANITIZERS static void *find_in(const struct link_map *object, const char *name)
{
	struct search search = { name,
				 object,
				 table_of(object, DT_SYMTAB),
				 table_of(object, DT_STRTAB),
				 table_of(object, DT_VERSYM),
				 NULL };
	const uint32_t *gnu_table = table_of(object, DT_GNU_HASH);
	const uint32_t *old_table = table_of(object, DT_HASH);

	if (!search.symbols || !search.strings)
		return NULL;
	if (gnu_table)
		search_gnu_table(&search, gnu_table);
	else if (old_table)
		for (uint32_t index = 0; index < old_table[1]; index++)
			consider(&search, index);
	return search.found;
}

/* The list is in search order, and up to libc it never changes. */
BEFORE_SANITIZERS static const struct link_map *this_library(void)
{
	const struct link_map *object = _r_debug.r_map;

	while (object && object->l_ld != _DYNAMIC)
		object = object->l_next;
	return object;
}

BEFORE_SANITIZERS void *symbol_next(const char *name)
{
	const struct link_map *object = this_library();
	void *found = NULL;

	while (!found && object && (object = object->l_next))
		found = find_in(object, name);
	return found;
}

BEFORE_SANITIZERS void *symbol_own(const char *name)
{
	const struct link_map *object = this_library();

	return object ? find_in(object, name) : NULL;
}

// NOLINTEND(performance-no-int-to-ptr)
