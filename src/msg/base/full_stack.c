#include "msg/base/full_stack.h"

#include "msg/base/cancellation.h"
#include "util/error.h"
#include "util/thread.h"

#include <stdlib.h>
#include <string.h>

struct errand {
	int (*function)(void *argument);
	void *argument;
	int result;
	char *sentence;
};

static void *run(void *argument)
{
	struct errand *errand = argument;

	errand->result = errand->function(errand->argument);
	if (errand->result)
		errand->sentence = strdup(error_sentence());
	return NULL;
}

int full_stack_call(int (*function)(void *argument), void *argument)
{
	struct errand errand = { .function = function, .argument = argument };
	pthread_t thread;
	const int error = thread_start(&thread, "adverb-call", run, &errand);

	if (error)
		return fail(error, "cannot start a thread: %m");

	const int cancellation = cancellation_disable();

	pthread_join(thread, NULL);
	cancellation_restore(cancellation);
	if (errand.result)
		error_describe(-errand.result, "%s",
			       errand.sentence ? errand.sentence : strerror(-errand.result));
	free(errand.sentence);
	return errand.result;
}
