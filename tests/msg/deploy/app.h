/*
 * An app is a child process with one endpoint, on one host. The test itself opens no endpoint, and
 * tells each app what to do. Between two tasks an app polls.
 */
#pragma once

#include "deploy/hosts.h"
#include "support/peer.h"

/* Shared with the child: the arguments and the results of its tasks. */
struct app {
	struct peer process;
	bool computes; /* it does not poll between tasks */
	char text[1024];
	int64_t number;
	struct adv_event event;	   /* the latest awaited; `text` explains it */
	struct adv_peer_info info; /* after that event */
};

struct app_plan {
	int host; /* 0 for a container, with user, process, mount and network namespaces */
	uid_t user;
	const char *listen, *device, *tune;
	const char *fabric;
};

/* A test whose apps must all end well. It starts with hosts 1 and 2. */
#define DEPLOY_TEST(name) \
	static void name##_body(void); \
	MSG_TEST(name) \
	{ \
		hosts_make(); \
		name##_body(); \
		apps_stop(); \
	} \
	static void name##_body(void)

#define APP(...) app_start(&(struct app_plan){ .host = __VA_ARGS__ })
/* Returns once its endpoint is open. */
struct app *app_start(const struct app_plan *plan);
void apps_stop(void);

typedef void app_task(struct node *node, struct app *app);
void app_begin(struct app *app, app_task *task);
void app_finish(struct app *app);
void app_run(struct app *app, app_task *task);
/* For a task: this process becomes that user. */
void become(uid_t user);
/* For a task: closes the endpoint, and returns what adv_close() does. */
int app_close_endpoint(int64_t linger);

/* Valid until the app's next task. */
const char *app_address(struct app *app);
uint64_t app_counter(struct app *app, const char *name);
void app_await_counter(struct app *app, const char *name, uint64_t value);
void app_tune(struct app *app, const char *settings);
/* Only starts to connect. */
void app_dial(struct app *app, const char *address);
/* Claims such an event, or any if `type` is 0. Its peer is the app's from now on. */
void app_await(struct app *app, enum adv_event_type type);

/* Both ends come up on this transport, and checked messages, puts and gets pass both ways. */
void expect_connection(struct app *client, struct app *server, const char *transport);
/* The same, after dialling. */
void expect_to_connect(struct app *client, const char *address, struct app *server,
		       const char *transport);
void expect_traffic(struct app *first, struct app *second);
void expect_not_to_connect(struct app *client, const char *address, int status, const char *words);
/* `adverb status` on that host has a line about the app that matches the extended expression. */
void expect_status_line(struct app *app, int host, const char *pattern);
void expect_text(const char *text, const char *words);
