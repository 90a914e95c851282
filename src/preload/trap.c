#include "preload/trap.h"

#include "preload/abi.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

/*
 * libibverbs calls a provider through a table behind the context's private pointer. Its layout
 * changes with every release, so each word of ours is the same function. Release 65 has about 100.
 */
static void *(*table[512])(void);

/*
 * Whether the caller expects an object or a status is unknown, and no value means failure to both.
 * NULL is the one that cannot crash, but as a status it means success: hence the message.
 */
static void *refuse_unknown_verb(void)
{
	static atomic_flag told = ATOMIC_FLAG_INIT;

	if (!atomic_flag_test_and_set(&told))
		fputs("adverb: a libibverbs function that is newer than adverb " ADVERB_VERSION
		      " was called, and did nothing\n",
		      stderr);
	errno = EOPNOTSUPP;
	return NULL;
}

/* Filled at run time: every process would pay for an initialiser in relocations. */
static void fill_table(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(table); i++)
		table[i] = refuse_unknown_verb;
}

void trap_unknown_verbs(struct ibv_context *context)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, fill_table);
	verbs_get_ctx(context)->priv = (struct verbs_ex_private *)table;
}
