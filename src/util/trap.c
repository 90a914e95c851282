#include "util/trap.h"

#include "util/bytes.h"
#include "util/compiler.h"

#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>

enum { LAYERS = 8 };

struct trap {
	sigjmp_buf *volatile landing; /* NULL outside the calls */
	bool is_ready;
};

static _Thread_local struct trap this_trap;
/* The handler finds the trap by this key: a thread's first look at `this_trap` may allocate. */
static pthread_key_t key;
static _Atomic bool has_key;

/*
 * Each action of the program's that we displace gets a layer, with an entry point of its own. A
 * program that has saved one of those, to call it or to put it back, thus reaches what came before.
 */
static struct sigaction displaced[LAYERS];
static unsigned layer_count;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void pass_on(const struct sigaction *action, int number, siginfo_t *info, void *state)
{
	const bool was_sent = info->si_code <= 0;

	if (action->sa_handler == SIG_IGN && was_sent)
		return;
	if (action->sa_handler == SIG_DFL || action->sa_handler == SIG_IGN) {
		signal(number, SIG_DFL); /* the access is repeated, and ends the process */
		if (was_sent)
			raise(number);
		return;
	}
	if ((unsigned)action->sa_flags & SA_RESETHAND)
		signal(number, SIG_DFL);
	if (action->sa_flags & SA_SIGINFO)
		action->sa_sigaction(number, info, state);
	else
		action->sa_handler(number);
}

static void handle(unsigned layer, int number, siginfo_t *info, void *state)
{
	const struct trap *trap = pthread_getspecific(key);

	if (trap && trap->landing && info->si_code > 0) {
		pthread_sigmask(SIG_SETMASK, &((ucontext_t *)state)->uc_sigmask, NULL);
		siglongjmp(*trap->landing, 1);
	}
	pass_on(&displaced[layer], number, info, state);
}

#define EACH_LAYER(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7)
#define DEFINE_ENTRY(layer) \
	static void enter_##layer(int number, siginfo_t *info, void *state) \
	{ \
		handle(layer, number, info, state); \
	}
#define NAME_ENTRY(layer) enter_##layer,

EACH_LAYER(DEFINE_ENTRY)

static void (*const entries[LAYERS])(int, siginfo_t *, void *) = { EACH_LAYER(NAME_ENTRY) };

/* LAYERS if all are taken. */
static unsigned layer_for(const struct sigaction *action)
{
	for (unsigned layer = 0; layer < layer_count; layer++)
		if (action->sa_sigaction == entries[layer] ||
		    (action->sa_handler == displaced[layer].sa_handler &&
		     (action->sa_handler == SIG_DFL ||
		      action->sa_flags == displaced[layer].sa_flags)))
			return layer;
	if (layer_count == LAYERS)
		return LAYERS;
	displaced[layer_count] = *action;
	return layer_count++;
}

static void install_for(int number)
{
	struct sigaction found, ours, replaced;

	sigaction(number, NULL, &found);

	const unsigned layer = layer_for(&found);

	/* A program that puts our handler back with signal() drops SA_SIGINFO. */
	if (layer == LAYERS ||
	    (found.sa_sigaction == entries[layer] && found.sa_flags & SA_SIGINFO))
		return;
	ours = displaced[layer];
	ours.sa_sigaction = entries[layer];
	ours.sa_flags = (ours.sa_flags & (SA_NODEFER | SA_RESTART)) | SA_SIGINFO | SA_ONSTACK;
	sigaction(number, &ours, &replaced);
	if (replaced.sa_handler != found.sa_handler) /* the program has changed it meanwhile */
		sigaction(number, &replaced, NULL);
}

static void unlock_in_child(void)
{
	mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

static void make_key(void)
{
	has_key = pthread_key_create(&key, NULL) == 0;
	pthread_atfork(NULL, NULL, unlock_in_child);
}

static bool prepare_process(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, make_key);
	return has_key;
}

void trap_install(void)
{
	if (!prepare_process())
		return;
	pthread_mutex_lock(&mutex);
	install_for(SIGSEGV);
	install_for(SIGBUS);
	pthread_mutex_unlock(&mutex);
}

/* The kernel kills a thread that faults while it blocks the signal, whatever the handler. */
COLD static void prepare_thread(struct trap *trap)
{
	sigset_t faults;

	sigemptyset(&faults);
	sigaddset(&faults, SIGSEGV);
	sigaddset(&faults, SIGBUS);
	pthread_sigmask(SIG_UNBLOCK, &faults, NULL);
	trap->is_ready = prepare_process() && pthread_setspecific(key, trap) == 0;
}

/* A function's whole body, since sigsetjmp() must be called from a frame that stays. */
#define RETURN_WHETHER_DONE(action) \
	struct trap *volatile trap = &this_trap; \
	sigjmp_buf landing, *const outer = trap->landing; \
\
	if (unlikely(!trap->is_ready)) \
		prepare_thread(trap); \
	if (unlikely(sigsetjmp(landing, 0))) { \
		trap->landing = outer; \
		return false; \
	} \
	trap->landing = &landing; \
	atomic_signal_fence(memory_order_seq_cst); \
	action; \
	atomic_signal_fence(memory_order_seq_cst); \
	trap->landing = outer; \
	return true

NOINLINE bool trap_call(void (*touch)(void *argument), void *argument)
{
	RETURN_WHETHER_DONE(touch(argument));
}

NOINLINE bool trap_copy(void *to, const void *from, size_t length)
{
	RETURN_WHETHER_DONE(copy_bytes(to, from, length));
}

NOINLINE bool trap_copy_in_order(void *to, const void *from, size_t length)
{
	RETURN_WHETHER_DONE(copy_in_order(to, from, length));
}
