/* adverb/cm.h: connections by service ID. */
#include "adverb/cm.h"
#include "support/harness.h"

#include <errno.h>
#include <poll.h>
#include <string.h>

#define SERVICE UINT64_C(0x1000000000abcdef)

enum { LISTENER = 1, CALLER, ANSWERER };

static const union ibv_gid here = { .raw = { [10] = 0xff, 0xff, 127, 0, 0, 1 } };
static const union ibv_gid elsewhere = { .raw = { [10] = 0xff, 0xff, 203, 0, 113, 77 } };
static int active, passive;
static uint8_t pattern[ADV_SERVICE_CONFIRM_DATA + 1];

static int open_channels(__attribute__((unused)) void **state)
{
	for (size_t i = 0; i < sizeof(pattern); i++)
		pattern[i] = (uint8_t)(i + 1);
	active = adv_service_open();
	passive = adv_service_open();
	return active < 0 || passive < 0;
}

static int close_channels(__attribute__((unused)) void **state)
{
	adv_service_close(active);
	adv_service_close(passive);
	return 0;
}

static struct adv_service_event expect(int channel, enum adv_service_event_type type,
				       uint64_t cookie, uint8_t length)
{
	struct pollfd watch = { .fd = channel, .events = POLLIN };
	struct adv_service_event event;

	assert_int_equal(poll(&watch, 1, (int)(TEST_PATIENCE / MILLISECOND)), 1);
	assert_int_equal(adv_service_next_event(channel, &event), 0);
	assert_int_equal(event.type, type);
	assert_int_equal(event.cookie, cookie);
	assert_memory_equal(event.data, pattern, length);
	assert_memory_equal(&event.peer_gid, &here, sizeof(here));
	return event;
}

static int call(uint64_t service_id, const union ibv_gid *gid, size_t length, uint32_t *id)
{
	const struct adv_service_offer offer = { .qpn = 0x11,
						 .retry_count = 1,
						 .rnr_retry_count = 2,
						 .data = pattern,
						 .length = length };

	return adv_service_connect(active, service_id, &here, gid, &offer, CALLER, id);
}

TEST(every_message_carries_its_whole_private_data)
{
	const struct adv_service_offer offer = {
		.qpn = 0x22, .rnr_retry_count = 7, .data = pattern, .length = ADV_SERVICE_REPLY_DATA
	};
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_RTS };
	uint32_t listener, caller;

	assert_int_equal(adv_service_listen(passive, SERVICE, &here, LISTENER, &listener), 0);
	assert_int_equal(call(SERVICE, &here, ADV_SERVICE_REQUEST_DATA, &caller), 0);

	struct adv_service_event request =
		expect(passive, ADV_SERVICE_REQUEST, LISTENER, ADV_SERVICE_REQUEST_DATA);

	assert_int_equal(request.length, ADV_SERVICE_REQUEST_DATA);
	assert_int_equal(request.peer_qpn, 0x11);
	assert_int_equal(adv_service_accept(passive, request.id, &offer, ANSWERER), 0);
	assert_int_equal(expect(active, ADV_SERVICE_REPLY, CALLER, ADV_SERVICE_REPLY_DATA).peer_qpn,
			 0x22);
	assert_true(adv_service_qp_attributes(active, caller, &attr) & IBV_QP_RNR_RETRY);
	assert_int_equal(attr.retry_cnt, 1);
	assert_int_equal(attr.rnr_retry, 7);
	assert_int_equal(adv_service_confirm(active, caller, pattern, sizeof(pattern)), -EINVAL);
	assert_int_equal(adv_service_confirm(active, caller, pattern, ADV_SERVICE_CONFIRM_DATA), 0);
	expect(passive, ADV_SERVICE_ESTABLISHED, ANSWERER, ADV_SERVICE_CONFIRM_DATA);
	assert_int_equal(adv_service_release(active, caller), 0);
	expect(passive, ADV_SERVICE_DISCONNECTED, ANSWERER, 0);
	assert_int_equal(adv_service_release(active, caller), -ENOENT);

	assert_int_equal(call(SERVICE, &here, 0, &caller), 0);
	request = expect(passive, ADV_SERVICE_REQUEST, LISTENER, 0);
	assert_int_equal(adv_service_reject(passive, request.id, pattern, ADV_SERVICE_REJECT_DATA),
			 0);
	assert_int_equal(
		expect(active, ADV_SERVICE_REJECTED, CALLER, ADV_SERVICE_REJECT_DATA).status,
		ADV_SERVICE_REFUSED);
	assert_int_equal(adv_service_next_event(active, &request), -EAGAIN);
}

TEST(a_service_has_one_listener_and_all_64_bits_count)
{
	uint32_t listener, id;

	assert_int_equal(adv_service_listen(passive, SERVICE, &here, LISTENER, &listener), 0);
	assert_int_equal(adv_service_listen(active, SERVICE, &here, LISTENER, &id), -EADDRINUSE);
	assert_int_equal(call(SERVICE ^ UINT64_C(1) << 63, &here, 0, &id), 0);
	assert_int_equal(expect(active, ADV_SERVICE_REJECTED, CALLER, 0).status,
			 ADV_SERVICE_NO_LISTENER);
	assert_int_equal(adv_service_release(passive, listener), 0);
	assert_int_equal(adv_service_listen(active, SERVICE, &here, LISTENER, &id), 0);
}

TEST(bad_arguments_are_refused)
{
	uint32_t id;

	assert_int_equal(adv_service_listen(passive, SERVICE, &elsewhere, LISTENER, &id),
			 -EADDRNOTAVAIL);
	assert_int_equal(adv_service_listen(passive, SERVICE, &here, 0, &id), -EINVAL);
	assert_int_equal(adv_service_listen(-1, SERVICE, &here, LISTENER, &id), -EBADF);
	assert_int_equal(call(SERVICE, &here, ADV_SERVICE_REQUEST_DATA + 1, &id), -EINVAL);
	assert_int_equal(call(SERVICE, &(union ibv_gid){ .raw = { 0xff } }, 0, &id), -EINVAL);
	assert_int_equal(call(SERVICE, &elsewhere, 0, &id), -EHOSTUNREACH);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(every_message_carries_its_whole_private_data,
						open_channels, close_channels),
		cmocka_unit_test_setup_teardown(a_service_has_one_listener_and_all_64_bits_count,
						open_channels, close_channels),
		cmocka_unit_test_setup_teardown(bad_arguments_are_refused, open_channels,
						close_channels),
	};

	return run_test_program(argc, argv, tests);
}
