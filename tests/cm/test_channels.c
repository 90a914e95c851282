/* The channel's descriptor, moving ids between channels, and commands that no library sends. */
#include "cm/rig.h"
#include "support/census.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#define HOST "127.0.0.1"

enum { PORT = 7471 };

static struct rdma_cm_id *cause_event(void)
{
	struct rdma_cm_id *id = new_id(clients, RDMA_PS_TCP);
	union address address = address_of(HOST, PORT);

	assert_works(rdma_resolve_addr(id, NULL, &address.any, 2000));
	return id;
}

TEST(the_descriptor_is_readable_exactly_while_events_wait)
{
	struct rdma_cm_event *event;

	assert_works(fcntl(clients->fd, F_SETFL, O_NONBLOCK));
	assert_fails(rdma_get_cm_event(clients, &event), EAGAIN);
	for (int i = 0; i < 1000; i++)
		cause_event();
	for (int i = 0; i < 1000; i++)
		expect(clients, RDMA_CM_EVENT_ADDR_RESOLVED);
	assert_false(has_event(clients));
	destroy_id(cause_event());
	assert_false(has_event(clients));
	assert_fails(rdma_get_cm_event(clients, &event), EAGAIN);
}

TEST(each_event_is_an_edge)
{
	struct epoll_event edge = { .events = EPOLLIN | EPOLLET };
	int set = epoll_create1(EPOLL_CLOEXEC);

	assert_works(epoll_ctl(set, EPOLL_CTL_ADD, clients->fd, &edge));
	for (int i = 0; i < 3; i++) {
		cause_event();
		assert_int_equal(epoll_wait(set, &edge, 1, 0), 1);
	}
	close(set);
}

static atomic_bool wait_ended;

static void *wait_for_event(void *error)
{
	struct rdma_cm_event *event;

	*(int *)error = rdma_get_cm_event(clients, &event) ? errno : rdma_ack_cm_event(event);
	wait_ended = true;
	return NULL;
}

static void ignore(__attribute__((unused)) int signal)
{
}

TEST(a_signal_interrupts_a_wait_unless_it_restarts_calls)
{
	for (int restart = 0; restart <= 1; restart++) {
		struct sigaction action = { .sa_handler = ignore,
					    .sa_flags = restart ? SA_RESTART : 0 };
		int64_t end = clock_after(restart ? 50 * MILLISECOND : TEST_PATIENCE);
		pthread_t waiter;
		int error;

		wait_ended = false;
		assert_works(sigaction(SIGUSR1, &action, NULL));
		assert_int_equal(pthread_create(&waiter, NULL, wait_for_event, &error), 0);
		while (!wait_ended && clock_now() < end) {
			pthread_kill(waiter, SIGUSR1);
			pause_for(MILLISECOND);
		}
		if (restart)
			cause_event();
		pthread_join(waiter, NULL);
		assert_int_equal(error, restart ? 0 : EINTR);
	}
}

struct raw_command {
	uint32_t number;
	uint16_t in, out;
	uint64_t response;
	uint32_t id, other;
};

enum { CREATE_ID = 0, DESTROY_ID = 1, GET_EVENT = 12, GET_OPTION = 13, WRITE_EVENT = 24 };

/* Not through librdmacm, which leaks its event when cancelled. */
static void *wait_raw(__attribute__((unused)) void *argument)
{
	static uint8_t response[512];
	static struct raw_command command = { GET_EVENT, 8, sizeof(response), 0, 0, 0 };

	command.response = (uintptr_t)response;
	return write(clients->fd, &command, 16) < 0 ? NULL : response;
}

TEST(a_waiting_thread_can_be_cancelled)
{
	pthread_t waiter;
	void *result;

	if (ADDRESS_SANITIZER)
		skip(); /* it takes the frames that a cancellation unwinds for live ones */
	assert_int_equal(pthread_create(&waiter, NULL, wait_raw, NULL), 0);
	census_await_blocked();
	pthread_cancel(waiter);
	pthread_join(waiter, &result);
	assert_ptr_equal(result, PTHREAD_CANCELED); // NOLINT(performance-no-int-to-ptr)
	cause_event();
	expect(clients, RDMA_CM_EVENT_ADDR_RESOLVED);
}

static int write_raw(struct raw_command command, size_t length)
{
	return (int)write(clients->fd, &command, length);
}

TEST(malformed_commands_are_refused)
{
	uint32_t count;
	const uint64_t at = (uintptr_t)&count;

	assert_fails(write_raw((struct raw_command){ DESTROY_ID, 16, 4, at, 0, 0 }, 4), EINVAL);
	assert_fails(write_raw((struct raw_command){ DESTROY_ID, 16, 4, at, 0, 0 }, 20), EINVAL);
	assert_fails(write_raw((struct raw_command){ DESTROY_ID, 8, 4, at, 0, 0 }, 24), EINVAL);
	assert_fails(write_raw((struct raw_command){ DESTROY_ID, 16, 2, at, 0, 0 }, 24), ENOSPC);
	assert_fails(write_raw((struct raw_command){ DESTROY_ID, 16, 4, 0, 0, 0 }, 24), EFAULT);
	assert_fails(write_raw((struct raw_command){ DESTROY_ID, 16, 4, at, 99, 0 }, 24), ENOENT);
	assert_fails(write_raw((struct raw_command){ GET_OPTION, 16, 4, at, 0, 0 }, 24), ENOSYS);
	assert_fails(write_raw((struct raw_command){ 1000, 16, 4, at, 0, 0 }, 24), EINVAL);
}

/* Only newer libraries have a call for this. */
TEST(a_program_can_post_an_event_of_its_own)
{
	enum { USER_EVENT = 18, COOKIE = 77, STATUS = 5, ARGUMENT = 1234 };
	uint32_t handle;
	struct {
		uint64_t cookie;
		uint32_t handle, type, status, argument[2], rest[100];
	} event;
	const uint64_t create[] = { htole64(CREATE_ID | 24ULL << 32 | 4ULL << 48), COOKIE,
				    (uintptr_t)&handle, htole64(RDMA_PS_TCP) };

	assert_int_equal(write(clients->fd, create, sizeof(create)), sizeof(create));

	uint32_t post[] = { WRITE_EVENT, htole32(24), handle, 0, USER_EVENT, STATUS, ARGUMENT, 0 };
	struct raw_command get = { GET_EVENT, 8, sizeof(event), (uintptr_t)&event, 0, 0 };

	assert_int_equal(write(clients->fd, post, sizeof(post)), sizeof(post));
	assert_int_equal(write_raw(get, 16), 16);
	assert_int_equal(event.cookie, COOKIE);
	assert_int_equal(event.type, USER_EVENT);
	assert_int_equal(event.status, STATUS);
	assert_int_equal(event.argument[0], ARGUMENT);
	post[4] = RDMA_CM_EVENT_ESTABLISHED;
	assert_fails(write(clients->fd, post, sizeof(post)), EINVAL);
}

TEST(an_id_takes_its_waiting_events_to_another_channel)
{
	struct rdma_cm_id *moved = cause_event(), *stayed = cause_event();

	assert_works(rdma_migrate_id(moved, servers));
	assert_ptr_equal(expect(servers, RDMA_CM_EVENT_ADDR_RESOLVED).id, moved);
	assert_ptr_equal(expect(clients, RDMA_CM_EVENT_ADDR_RESOLVED).id, stayed);
	assert_false(has_event(clients));
	assert_works(rdma_migrate_id(moved, NULL));
	assert_works(rdma_resolve_route(moved, 2000));
	assert_int_equal(moved->event->event, RDMA_CM_EVENT_ROUTE_RESOLVED);
}

TEST(a_listener_takes_its_waiting_requests_along)
{
	struct rdma_event_channel *first = servers;
	struct rdma_cm_id *listener = listen_on(RDMA_PS_TCP, HOST, PORT);

	call(HOST, PORT);
	await_event(first);
	servers = rdma_create_event_channel();
	assert_works(rdma_migrate_id(listener, servers));
	assert_false(has_event(first));
	rdma_destroy_event_channel(first);
	answer();
	confirm();
	expect(servers, RDMA_CM_EVENT_ESTABLISHED);
}

TEST(a_thread_runs_only_while_it_is_needed_and_nothing_is_left)
{
	rig_open(NULL);
	listen_on(RDMA_PS_TCP, HOST, PORT); /* librdmacm keeps the device open from here on */
	rig_close(NULL);

	struct census before = census_take();

	rig_open(NULL);
	aim_at(RDMA_PS_TCP, HOST, PORT);
	assert_true(census_take().threads <= before.threads);
	listen_on(RDMA_PS_TCP, HOST, PORT);
	call(HOST, PORT);
	answer();
	confirm();
	rig_close(NULL);
	census_await(before);
}

TEST(a_bad_setting_fails_the_first_channel)
{
	setenv("ADVERB_CM_TIMEOUT_MS", "soon", 1);
	assert_null(rdma_create_event_channel());
	assert_int_equal(errno, EINVAL);
	unsetenv("ADVERB_CM_TIMEOUT_MS");
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		rig_test(the_descriptor_is_readable_exactly_while_events_wait),
		rig_test(each_event_is_an_edge),
		rig_test(a_signal_interrupts_a_wait_unless_it_restarts_calls),
		rig_test(a_waiting_thread_can_be_cancelled),
		rig_test(malformed_commands_are_refused),
		rig_test(a_program_can_post_an_event_of_its_own),
		rig_test(an_id_takes_its_waiting_events_to_another_channel),
		rig_test(a_listener_takes_its_waiting_requests_along),
		cmocka_unit_test(a_thread_runs_only_while_it_is_needed_and_nothing_is_left),
		cmocka_unit_test(a_bad_setting_fails_the_first_channel),
	};

	return run_test_program(argc, argv, tests);
}
