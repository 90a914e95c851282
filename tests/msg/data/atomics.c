/* Fetch-and-add and compare-and-swap. */
#include "rig/rig.h"

static const bool has_two_devices[] = { false, true };

enum { WORDS = 4, ALL_ACCESS = READ_WRITE | ADV_REMOTE_ATOMIC };

static struct node *open_owner(bool has_two)
{
	return node_open(ADV_OPTS(ep, .device = has_two ? two_devices() : NULL));
}

static struct region zeroed(struct node *owner, enum memory_kind kind, size_t length)
{
	const struct region region = region_make(owner, kind, length, ALL_ACCESS);

	memset(region.bytes, 0, length);
	return region;
}

static uint64_t word_at(struct region region, size_t index)
{
	return __atomic_load_n((uint64_t *)region.bytes + index, __ATOMIC_SEQ_CST);
}

static adv_op add(struct node *node, const struct adv_key *key, uint64_t offset, uint64_t amount)
{
	return adv_fetch_add(node->ep, node->peer, key, offset, amount, NULL, NULL);
}

static uint64_t swap(struct node *node, const struct adv_key *key, uint64_t expect, uint64_t value)
{
	return expect_done(
		       node,
		       adv_compare_swap(node->ep, node->peer, key, 8, expect, value, NULL, NULL), 0)
		.old;
}

MSG_TEST(atomics_return_the_old_value_and_change_one_word)
{
	for_each(has_two, has_two_devices) {
		struct node *owner = open_owner(*has_two), *user = node_join(owner, NULL);

		for_each(kind, memory_kinds) {
			const struct region region = zeroed(owner, *kind, WORDS * sizeof(uint64_t));
			const struct adv_event first =
				expect_done(user, add(user, &region.key, 8, 5), 0);

			assert_int_equal(first.old, 0);
			assert_int_equal(first.len, 8);
			assert_int_equal(
				expect_done(user, add(user, &region.key, 8, UINT64_MAX), 0).old, 5);
			assert_int_equal(swap(user, &region.key, 3, 9), 4);
			assert_int_equal(swap(user, &region.key, 4, 0x0102030405060708), 4);
			for (size_t i = 0; i < WORDS; i++)
				assert_int_equal(word_at(region, i),
						 i == 1 ? 0x0102030405060708 : 0);
		}
		nodes_close();
	}
}

PAIR_TEST(an_owner_that_does_not_poll_carries_out_atomics)
{
	for_each(kind, memory_kinds) {
		const struct region region = zeroed(b, *kind, sizeof(uint64_t));

		node_compute(b);
		memset(region.bytes, 0xff, sizeof(uint64_t));
		assert_int_equal(expect_done(a, add(a, &region.key, 0, 3), 0).old, UINT64_MAX);
		assert_int_equal(*(const uint64_t *)region.bytes, 2);
		node_resume(b);
	}
}

MSG_TEST(many_adds_from_several_peers_each_see_a_value_of_their_own)
{
	enum { USERS = 3, EACH = 100, TOTAL = USERS * EACH };

	for_each(has_two, has_two_devices) {
		struct node *owner = open_owner(*has_two), *users[USERS];
		const struct region region = zeroed(owner, REGISTERED, sizeof(uint64_t));
		bool seen[TOTAL] = { false };
		adv_op ops[TOTAL];

		for_each(user, users) { /* some are posted before the peer is known */
			*user = node_open(NULL);
			node_dial(*user, node_address(owner), NULL);
		}
		expect_up(users[0]);
		for (size_t i = 0; i < TOTAL; i++)
			ops[i] = add(users[i % USERS], &region.key, 0, 1);
		for (size_t i = 0; i < TOTAL; i++) {
			const uint64_t old = expect_done(users[i % USERS], ops[i], 0).old;

			assert_true(old < TOTAL && !seen[old]);
			seen[old] = true;
		}
		assert_int_equal(word_at(region, 0), TOTAL);
		nodes_close();
	}
}

MSG_TEST(a_bad_atomic_is_refused_and_fails_alone)
{
	for_each(has_two, has_two_devices) {
		struct node *owner = open_owner(*has_two), *user = node_join(owner, NULL);
		const struct region good = zeroed(owner, REGISTERED, 20),
				    dead = zeroed(owner, REGISTERED, 8);
		const struct region plain = region_make(owner, REGISTERED, 8, READ_WRITE);

		expect_refusal(add(user, &good.key, 4, 1), -EINVAL, "aligned");
		expect_refusal(add(user, &good.key, 16, 1), -ERANGE, "fit");
		expect_refusal(add(user, &plain.key, 0, 1), -EACCES, "atomics");
		must(adv_mem_release(dead.mem));

		const adv_op refused = add(user, &dead.key, 0, 1),
			     later = add(user, &good.key, 0, 1);

		const int status = await_done(user, refused).status;
		const struct adv_event behind = await_done(user, later);

		/* A QP refuses once and falls silent. If a wire loses that, the link just broke. */
		if (on_udp() && !*has_two && status == -ECOMM) {
			assert_true(behind.status == 0 || behind.status == -ECOMM);
		} else {
			assert_int_equal(status, -EACCES);
			assert_int_equal(behind.status, 0);
			assert_int_equal(behind.old, 0);
		}
		assert_int_equal(expect_done(user, add(user, &good.key, 0, 1), 0).old,
				 behind.status == 0);
		assert_int_equal(word_at(dead, 0), 0);
		expect_connected(owner, user);
		nodes_close();
	}
}

MSG_TEST(fences_and_flushes_wait_for_atomics)
{
	for_each(has_two, has_two_devices) {
		struct node *owner = open_owner(*has_two), *user = node_join(owner, NULL);
		const struct region region = zeroed(owner, REGISTERED, LARGE);
		uint64_t read_back = 0;
		const adv_op ops[] = {
			add(user, &region.key, 0, 7),
			adv_get(user->ep, user->peer, &region.key, 0, IOV(&read_back, 8), 1, NULL,
				FLAGS(ADV_FENCE)),
			adv_fetch_add(user->ep, user->peer, &region.key, 0, 1, NULL,
				      FLAGS(ADV_FENCE)),
		};

		expect_done(user, adv_flush(user->ep, user->peer, NULL, NULL), 0);
		assert_int_equal(word_at(region, 0), 8);
		assert_int_equal(read_back, 7);
		for_each(op, ops)
			expect_done(user, *op, 0);
		nodes_close();
	}
}
