#include "deploy/app.h"

#include "rig/remote.h"
#include "rig/traffic.h"
#include "support/container.h"

#include <grp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>

enum { APPS_MAX = 12, MESSAGES = 60 };

static struct app *apps[APPS_MAX];
static size_t app_count;
static struct node *own_node; /* in a child */

/* ---- The child ---- */

void become(uid_t user)
{
	require(setgroups(0, NULL) == 0 && setgid(user) == 0 && setuid(user) == 0,
		"cannot become user %u: %m", user);
	/* The change of user has cleared both. */
	prctl(PR_SET_DUMPABLE, 1);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
}

int app_close_endpoint(int64_t linger)
{
	struct node *node = own_node;

	own_node = NULL;
	return node_close(node, linger);
}

static void serve_tasks(struct peer *parent, struct app *app)
{
	for (app_task *task;; peer_signal(parent)) {
		while (!app->computes && !peer_has_spoken(parent))
			nodes_wait(clock_after(MILLISECOND));
		peer_receive(parent, &task, sizeof(task));
		if (!task)
			return;
		task(own_node, app);
	}
}

static void live(struct peer *parent, void *argument)
{
	const struct app_plan *plan = argument;

	if (plan->host)
		host_enter(plan->host);
	if (plan->user)
		become(plan->user);
	if (!plan->host)
		container_enter(CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWNET);
	if (plan->fabric)
		setenv("ADVERB_FABRIC", plan->fabric, 1);
	own_node =
		node_listen(plan->listen, ADV_OPTS(ep, .device = plan->device, .tune = plan->tune));
	peer_signal(parent);
	serve_tasks(parent, apps[app_count - 1]);
	nodes_abandon();
	buffers_free();
	if (!plan->host)
		_exit(EXIT_SUCCESS);
}

static void tell_address(struct node *node, struct app *app)
{
	must(adv_address(node->ep, app->text, sizeof(app->text)));
}

static void read_counter(struct node *node, struct app *app)
{
	app->number = (int64_t)node_counter(node, app->text);
}

static void await_counter(struct node *node, struct app *app)
{
	poll_until(node_counter(node, app->text) >= (uint64_t)app->number);
	assert_int_equal(node_counter(node, app->text), app->number);
}

static void tune(struct node *node, struct app *app)
{
	must(adv_tune(node->ep, app->text));
}

static void dial(struct node *node, struct app *app)
{
	node_dial(node, app->text, NULL);
}

static void await(struct node *node, struct app *app)
{
	app->event = await_event(node, (enum adv_event_type)app->number);
	node->peer = app->event.peer;
	snprintf(app->text, sizeof(app->text), "%s", adv_explain(node->ep, &app->event));
	if (app->event.type < ADV_EV_PEER_DOWN)
		app->info = node_peer_info(node);
}

static void flood(struct node *node, struct app *app)
{
	(void)app;
	traffic_run(traffic_start(node, (struct traffic_plan){ MESSAGES, .largest = LARGE }), NULL);
}

/* ---- The test ---- */

static void discard_apps(void)
{
	for (; app_count > 0; app_count--) {
		remote_discard(&apps[app_count - 1]->process);
		munmap(apps[app_count - 1], sizeof(struct app));
	}
}

struct app *app_start(const struct app_plan *plan)
{
	struct app *app =
		mmap(NULL, sizeof(*app), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	require(app != MAP_FAILED && app_count < APPS_MAX, "too many apps");
	at_test_end(discard_apps);
	prng_seeded(); /* the two ends of a flood need one seed */
	apps[app_count++] = app;
	app->process = peer_start(live, (void *)plan);
	peer_await(&app->process);
	return app;
}

void apps_stop(void)
{
	for (size_t i = 0; i < app_count; i++)
		app_begin(apps[i], NULL);
	for (size_t i = 0; i < app_count; i++)
		peer_join(&apps[i]->process);
	discard_apps();
}

void app_begin(struct app *app, app_task *task)
{
	peer_send(&app->process, &task, sizeof(task));
}

void app_finish(struct app *app)
{
	peer_await(&app->process);
}

void app_run(struct app *app, app_task *task)
{
	app_begin(app, task);
	app_finish(app);
}

static void run_with(struct app *app, app_task *task, const char *text)
{
	snprintf(app->text, sizeof(app->text), "%s", text);
	app_run(app, task);
}

const char *app_address(struct app *app)
{
	app_run(app, tell_address);
	return app->text;
}

uint64_t app_counter(struct app *app, const char *name)
{
	run_with(app, read_counter, name);
	return (uint64_t)app->number;
}

void app_await_counter(struct app *app, const char *name, uint64_t value)
{
	app->number = (int64_t)value;
	run_with(app, await_counter, name);
}

void app_tune(struct app *app, const char *settings)
{
	run_with(app, tune, settings);
}

void app_dial(struct app *app, const char *address)
{
	run_with(app, dial, address);
}

void app_await(struct app *app, enum adv_event_type type)
{
	app->number = type;
	app_run(app, await);
}

void expect_traffic(struct app *first, struct app *second)
{
	app_begin(first, flood);
	app_run(second, flood);
	app_finish(first);
}

void expect_connection(struct app *client, struct app *server, const char *transport)
{
	app_await(client, 0);
	require(client->event.type == ADV_EV_PEER_UP, "event %d came: %s", client->event.type,
		client->text);
	app_await(server, ADV_EV_PEER_UP);
	assert_string_equal(client->info.transport, transport);
	assert_string_equal(server->info.transport, transport);
	expect_traffic(client, server);
}

void expect_to_connect(struct app *client, const char *address, struct app *server,
		       const char *transport)
{
	app_dial(client, address);
	expect_connection(client, server, transport);
}

void expect_text(const char *text, const char *words)
{
	require(strstr(text, words), "\"%s\" does not mention \"%s\"", text, words);
}

void expect_not_to_connect(struct app *client, const char *address, int status, const char *words)
{
	app_dial(client, address);
	app_await(client, 0);
	assert_int_equal(client->event.type, ADV_EV_PEER_DOWN);
	expect_text(client->text, words);
	assert_int_equal(client->event.status, status);
}

void expect_status_line(struct app *app, int host, const char *pattern)
{
	shell("said=$(ip netns exec host%d \"$ADVERB\" status %d); "
	      "grep -Eq '%s' <<<\"$said\" || { echo \"$said\"; false; }",
	      host, app->process.pid, pattern);
}
