/* Registered memory, put and get. */
#include "rig/rig.h"
#include "util/bytes.h"

/* These errors come from the call or as an event. */
static int outcome(struct node *node, adv_op op)
{
	return op < 0 ? (int)op : await_done(node, op).status;
}

static void put_and_read_back(struct node *node, const struct region *region, uint64_t offset,
			      size_t length)
{
	const uint64_t key = message_key(offset, length);
	void *copy = buffer_blank(length);
	const adv_op put =
		put_bytes(node, &region->key, offset, buffer_patterned(length, key), length);

	assert_true(put > 0);
	assert_int_equal(expect_done(node, put, 0).len, length);
	assert_int_equal(
		expect_done(node, get_bytes(node, &region->key, offset, copy, length), 0).len,
		length);
	assert_pattern(copy, length, key, 0);
}

PAIR_TEST(put_and_get_need_no_polling_and_raise_no_event_at_the_target)
{
	static const size_t lengths[] = { 0, 1, 8, 4095, 4096, 4097, LARGE, 3 * MIB + 1 };

	for_each(kind, memory_kinds) {
		const struct region region = region_make(b, *kind, (size_t)4 * MIB, READ_WRITE);

		node_compute(b);
		for_each(length, lengths) {
			put_and_read_back(a, &region, 0, *length);
			put_and_read_back(a, &region, (size_t)4 * MIB - *length, *length);
		}
		node_resume(b);
	}
	expect_no_event(b, 0);
}

PAIR_TEST(a_key_travels_in_a_message_and_serves_any_peer)
{
	struct region region = region_make(a, REGISTERED, LARGE, READ_WRITE);
	const struct adv_key key = region.key;
	struct node *c = node_join(a, NULL);

	memset(&region.key, 0, sizeof(region.key));
	must(adv_send(a->ep, a->peer, 1, &key, sizeof(key), NULL, NULL));
	expect_done(c, adv_recv(c->ep, c->peer, 1, &region.key, sizeof(key), NULL, NULL), 0);
	put_and_read_back(c, &region, 0, LARGE);
	put_and_read_back(b, &region, 1, SMALL);
}

PAIR_TEST(a_put_reports_its_user_and_copies_its_key)
{
	struct region region = region_make(b, REGISTERED, LARGE, READ_WRITE);
	const adv_op put = adv_put(a->ep, a->peer, &region.key, 0,
				   IOV(buffer_patterned(LARGE, 1), LARGE), 1, a, NULL);

	memset(&region.key, 0, sizeof(region.key));

	const struct adv_event event = expect_done(a, put, 0);

	assert_ptr_equal(event.user, a);
	assert_int_equal(event.peer, a->peer);
	pass_message(a, b, 0);
	assert_pattern(region.bytes, LARGE, 1, 0);
}

PAIR_TEST(allocated_memory_is_zeroed_each_time)
{
	static const uint8_t zeros[LARGE];

	for (int round = 0; round < 3; round++) {
		struct region region;
		void *bytes;

		must(adv_mem_alloc(b->ep, LARGE, READ_WRITE, &bytes, &region.mem));
		must(adv_mem_key(region.mem, &region.key));
		assert_memory_equal(bytes, zeros, LARGE);
		put_and_read_back(a, &region, 0, LARGE);
		must(adv_mem_release(region.mem));
	}
}

PAIR_TEST(a_range_outside_the_region_is_refused)
{
	static const struct {
		uint64_t offset;
		size_t length;
	} ranges[] = { { 0, 4097 },	  { 4096, 1 },		 { 4097, 0 },
		       { UINT64_MAX, 2 }, { UINT64_MAX - 7, 8 }, { UINT64_C(1) << 32, 8 } };
	const struct region region = region_make(b, REGISTERED, 4096, READ_WRITE);
	void *bytes = buffer_patterned(4097, 1);

	for_each(range, ranges) {
		expect_refusal(put_bytes(a, &region.key, range->offset, bytes, range->length),
			       -ERANGE, "4096");
		expect_refusal(get_bytes(a, &region.key, range->offset, bytes, range->length),
			       -ERANGE, "4096");
	}
	expect_connected(a, b);
	assert_true(buffer_is_blank(region.bytes, 4096));
}

PAIR_TEST(a_key_grants_only_the_access_it_was_made_with)
{
	void *bytes = buffer_blank(SMALL);

	for_each(kind, memory_kinds) {
		for (uint32_t access = 0; access <= READ_WRITE; access++) {
			const struct region region = region_make(b, *kind, SMALL, access);

			assert_int_equal(outcome(a, put_bytes(a, &region.key, 0, bytes, SMALL)),
					 access & ADV_REMOTE_WRITE ? 0 : -EACCES);
			assert_int_equal(outcome(a, get_bytes(a, &region.key, 0, bytes, SMALL)),
					 access & ADV_REMOTE_READ ? 0 : -EACCES);
		}
	}
	expect_connected(a, b);
}

PAIR_TEST(a_key_of_another_endpoint_or_of_nobody_is_refused)
{
	const struct region own = region_make(a, REGISTERED, SMALL, READ_WRITE);
	struct prng prng = prng_seeded();
	struct adv_key noise = { 0 };
	void *bytes = buffer_patterned(SMALL, 1);

	expect_refusal(put_bytes(a, &own.key, 0, bytes, SMALL), -ESTALE, "key");
	expect_refusal(get_bytes(a, &own.key, 0, bytes, SMALL), -ESTALE, "key");
	for (int round = 0; round < 100; round++) {
		assert_true(outcome(a, put_bytes(a, &noise, 0, bytes, SMALL)) < 0);
		prng_fill(&prng, &noise, sizeof(noise));
	}
	expect_connected(a, b);
}

/* The requester checks the range against its key, so only the owner can stop this. */
PAIR_TEST(a_key_whose_length_is_forged_reaches_nothing_past_its_region)
{
	enum { LENGTH_IN_KEY = 24, HALF = 256 * KIB };
	uint8_t *memory = buffer_patterned((size_t)2 * HALF, 1), *got = buffer_blank(HALF);
	struct adv_mem *mem;
	struct adv_key key;

	must(adv_mem_register(b->ep, memory, HALF, READ_WRITE | ADV_REMOTE_ATOMIC, &mem));
	must(adv_mem_key(mem, &key));
	put_le64(key.bytes + LENGTH_IN_KEY, (uint64_t)2 * HALF);
	for (size_t length = 8; length <= HALF; length *= 32) {
		expect_done(a, put_bytes(a, &key, HALF, got, length), -EACCES);
		expect_done(a, get_bytes(a, &key, HALF, got, length), -EACCES);
	}
	expect_done(a, adv_fetch_add(a->ep, a->peer, &key, HALF, 1, NULL, NULL), -EACCES);
	assert_true(buffer_is_blank(got, HALF));
	assert_pattern(memory, (size_t)2 * HALF, 1, 0);
	expect_connected(a, b);
}

MSG_TEST(a_wrong_key_used_before_the_peer_is_known_fails_later)
{
	struct node *server = node_open(NULL), *client = node_open(NO_THREAD);
	const struct region own = region_make(client, REGISTERED, SMALL, READ_WRITE);

	node_dial(client, node_address(server), NULL);
	assert_int_equal(expect_done(client, put_bytes(client, &own.key, 0, "x", 1), -ESTALE).flags,
			 ADV_NO_EFFECT);
	server->peer = await_event(server, ADV_EV_PEER_UP).peer;
	expect_connected(server, client);
}

PAIR_TEST(a_released_key_is_dead_and_the_connection_lives)
{
	for_each(kind, memory_kinds) {
		const struct region old = region_make(b, *kind, LARGE, READ_WRITE);

		for (int use = 0; use < 5; use++)
			put_and_read_back(a, &old, 0, LARGE);
		must(adv_mem_release(old.mem));

		/* It may get the old one's address and place in the device's table. */
		const struct region fresh = region_make(b, *kind, LARGE, READ_WRITE);

		for_each(length, small_and_large) {
			void *bytes = buffer_patterned(*length, 1);

			expect_done(a, put_bytes(a, &old.key, 0, bytes, *length), -EACCES);
			expect_done(a, get_bytes(a, &old.key, 0, bytes, *length), -EACCES);
		}
		expect_connected(a, b);
		assert_true(buffer_is_blank(fresh.bytes, LARGE));
		put_and_read_back(a, &fresh, 0, LARGE);
	}
}

PAIR_TEST(a_put_with_a_dead_key_fails_alone)
{
	enum { COUNT = 12 };
	const struct region dead = region_make(b, REGISTERED, LARGE, READ_WRITE);
	const struct region live = region_make(b, REGISTERED, (size_t)COUNT * LARGE, READ_WRITE);
	const void *bytes = buffer_patterned(LARGE, 1);
	const struct receive receive = receive_message(a, 1, LARGE);
	const adv_op send = send_message(b, 1, LARGE);
	adv_op puts[COUNT];

	must(adv_mem_release(dead.mem));
	for (size_t i = 0; i < COUNT; i++) {
		puts[i] = i % 4 == 1 ? put_bytes(a, &dead.key, 0, bytes, LARGE)
				     : put_bytes(a, &live.key, i * LARGE, bytes, LARGE);
	}
	for (size_t i = 0; i < COUNT; i++)
		expect_done(a, puts[i], i % 4 == 1 ? -EACCES : 0);
	expect_message(receive, 1, LARGE);
	expect_done(b, send, 0);
	pass_message(a, b, 0);
	for (size_t i = 0; i < COUNT; i++)
		assert_pattern(live.bytes + i * LARGE, i % 4 == 1 ? 0 : LARGE, 1, 0);
	assert_true(buffer_is_blank(dead.bytes, LARGE));
}

PAIR_TEST(memory_named_by_an_operation_cannot_be_released)
{
	for_each(kind, memory_kinds) {
		const struct region target = region_make(b, REGISTERED, LARGE, READ_WRITE);
		const struct region local = region_make(a, *kind, (size_t)2 * LARGE, 0);
		const struct adv_op_opts *in_local = ADV_OPTS(op, .mem = local.mem);
		const adv_op receive = adv_recv(a->ep, a->peer, 1, local.bytes, 8, NULL, in_local);

		expect_refusal(adv_mem_release(local.mem), -EBUSY, "operation");
		expect_cancel(a, receive);
		pattern_fill(local.bytes, LARGE, 1, 0);
		expect_done(a,
			    adv_put(a->ep, a->peer, &target.key, 0, IOV(local.bytes, LARGE), 1,
				    NULL, in_local),
			    0);
		expect_done(a,
			    adv_get(a->ep, a->peer, &target.key, 0, IOV(local.bytes + LARGE, LARGE),
				    1, NULL, in_local),
			    0);
		assert_pattern(local.bytes + LARGE, LARGE, 1, 0);
		must(adv_mem_release(local.mem));
	}
}

PAIR_TEST(large_messages_may_name_their_memory)
{
	for_each(kind, memory_kinds) {
		const struct region source = region_make(a, *kind, LARGE, 0);
		const struct region sink = region_make(b, *kind, LARGE, 0);
		const adv_op receive = adv_recv(b->ep, b->peer, 1, sink.bytes, LARGE, NULL,
						ADV_OPTS(op, .mem = sink.mem));

		pattern_fill(source.bytes, LARGE, 1, 0);
		expect_done(a,
			    adv_send(a->ep, a->peer, 1, source.bytes, LARGE, NULL,
				     ADV_OPTS(op, .mem = source.mem)),
			    0);
		expect_done(b, receive, 0);
		assert_pattern(sink.bytes, LARGE, 1, 0);
		must(adv_mem_release(source.mem));
		must(adv_mem_release(sink.mem));
	}
}

PAIR_TEST(named_memory_must_hold_the_buffers_and_be_this_endpoints)
{
	const struct region target = region_make(b, REGISTERED, LARGE, READ_WRITE);
	const struct region local = region_make(a, REGISTERED, SMALL, 0);

	assert_true(adv_get(a->ep, a->peer, &target.key, 0, IOV(local.bytes + 1, SMALL), 1, NULL,
			    ADV_OPTS(op, .mem = local.mem)) < 0);
	assert_true(adv_put(a->ep, a->peer, &target.key, 0, IOV(target.bytes, SMALL), 1, NULL,
			    ADV_OPTS(op, .mem = target.mem)) < 0);
	must(adv_mem_release(local.mem));
	must(adv_mem_release(target.mem));
	expect_connected(a, b);
}

PAIR_TEST(fenced_work_starts_after_earlier_puts_and_gets)
{
	enum { LENGTH = 2 * MIB, TAIL = LENGTH - SMALL };
	const struct adv_op_opts *fence = FLAGS(ADV_FENCE);

	for_each(kind, memory_kinds) {
		const struct region region = region_make(b, *kind, LENGTH, READ_WRITE);
		const struct receive notice = receive_message(b, 1, SMALL);
		void *copy = buffer_blank(LENGTH);
		adv_op ops[4];

		ops[0] = put_bytes(a, &region.key, 0, buffer_patterned(LENGTH, 1), LENGTH);
		ops[1] = adv_get(a->ep, a->peer, &region.key, 0, IOV(copy, LENGTH), 1, NULL, fence);
		ops[2] = adv_put(a->ep, a->peer, &region.key, TAIL,
				 IOV(buffer_patterned(SMALL, 2), SMALL), 1, NULL, fence);
		ops[3] = send_with(a, 1, SMALL, fence);
		expect_message(notice, 1, SMALL);
		assert_pattern(region.bytes, TAIL, 1, 0);
		assert_pattern(region.bytes + TAIL, SMALL, 2, 0);
		for_each(op, ops)
			expect_done(a, *op, 0);
		assert_pattern(copy, LENGTH, 1, 0);
	}
}

PAIR_TEST(a_later_send_does_not_overtake_a_fenced_one)
{
	const struct region region = region_make(b, REGISTERED, LARGE, READ_WRITE);
	const adv_op put = put_bytes(a, &region.key, 0, buffer_patterned(LARGE, 1), LARGE);
	const adv_op fenced = send_with(a, 0, SMALL, FLAGS(ADV_FENCE));
	const adv_op later = send_message(a, 1, SMALL);

	expect_sequence(b, 0, 2);
	expect_done(a, put, 0);
	expect_done(a, fenced, 0);
	expect_done(a, later, 0);
}

PAIR_TEST(a_flush_follows_earlier_puts_and_their_failures)
{
	const struct region live = region_make(b, REGISTERED, LARGE, READ_WRITE);
	const struct region dead = region_make(b, REGISTERED, LARGE, READ_WRITE);
	const void *bytes = buffer_patterned(LARGE, 1);

	must(adv_mem_release(dead.mem));

	const adv_op failing = put_bytes(a, &dead.key, 0, bytes, LARGE);
	const adv_op put = put_bytes(a, &live.key, 0, bytes, LARGE);
	const adv_op flush = adv_flush(a->ep, a->peer, NULL, NULL);

	assert_int_not_equal(await_event(a, ADV_EV_DONE).op, flush);
	assert_int_not_equal(await_event(a, ADV_EV_DONE).op, flush);
	expect_done(a, flush, 0);
	assert_int_equal(adv_cancel(a->ep, failing), -ENOENT);
	assert_int_equal(adv_cancel(a->ep, put), -ENOENT);
	assert_pattern(live.bytes, LARGE, 1, 0);
}

MSG_TEST(bad_memory_requests_are_refused)
{
	struct node *node = node_open(NULL);
	struct adv_mem *mem = NULL;
	void *bytes = buffer_blank(SMALL);

	expect_refusal(adv_mem_register(node->ep, bytes, SMALL, 1U << 9, &mem), -EINVAL, "access");
	expect_refusal(adv_mem_alloc(node->ep, SMALL, 1U << 9, &bytes, &mem), -EINVAL, "access");
	assert_true(adv_mem_register(node->ep, bytes, SIZE_MAX, READ_WRITE, &mem) < 0);
	assert_true(adv_mem_alloc(node->ep, SIZE_MAX, READ_WRITE, &bytes, &mem) < 0);
	assert_null(mem);
}
