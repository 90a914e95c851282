/* Every other test relies on these helpers to notice a fault. */
#include "support/census.h"
#include "support/pattern.h"
#include "support/peer.h"
#include "support/prng.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

TEST(pattern_finds_any_wrong_byte)
{
	struct prng prng = prng_seeded();
	uint8_t bytes[100];

	for (uint64_t key = 0; key < 1000; key++) {
		uint64_t offset = prng_next(&prng) >> 1;
		size_t cut = prng_below(&prng, sizeof(bytes));

		pattern_fill(bytes, cut, key, offset);
		pattern_fill(bytes + cut, sizeof(bytes) - cut, key, offset + cut);
		assert_pattern(bytes, sizeof(bytes), key, offset);
		assert_true(pattern_mismatch(bytes, sizeof(bytes), key + 1, offset) < 16);
		assert_true(pattern_mismatch(bytes, sizeof(bytes), key, offset + (1ULL << 32)) <
			    16);
		bytes[cut] ^= 1;
		assert_int_equal(pattern_mismatch(bytes, sizeof(bytes), key, offset), cut);
	}
}

static void fail_quietly(struct peer *parent, void *argument)
{
	(void)parent;
	close(STDERR_FILENO);
	assert_non_null(argument);
}

TEST(failed_assertion_ends_a_peer)
{
	struct peer peer = peer_start(fail_quietly, NULL);
	int status;

	assert_int_equal(waitpid(peer.pid, &status, 0), peer.pid);
	assert_true(WIFSIGNALED(status));
	assert_int_equal(WTERMSIG(status), SIGABRT);
	close(peer.fd);
}

static void answer(struct peer *parent, void *argument)
{
	(void)argument;
	peer_await(parent);
	peer_signal(parent);
}

TEST(stopped_peer_answers_once_continued)
{
	struct peer peer = peer_start(answer, NULL);

	peer_stop(&peer);
	peer_signal(&peer);
	pause_for(10 * MILLISECOND);
	assert_false(peer_has_spoken(&peer));
	peer_continue(&peer);
	peer_await(&peer);
	peer_join(&peer);
}

TEST(census_sees_descriptors_and_mappings)
{
	struct census before = census_take();
	int fd = memfd_create("census", 0);
	void *page = mmap(NULL, 1, PROT_READ, MAP_SHARED, fd, 0);
	struct census after = census_take();

	assert_int_equal(after.descriptors, before.descriptors + 1);
	assert_int_equal(after.shared_mappings, before.shared_mappings + 1);
	munmap(page, 1);
	close(fd);
	census_await(before);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(pattern_finds_any_wrong_byte),
		cmocka_unit_test(failed_assertion_ends_a_peer),
		cmocka_unit_test(stopped_peer_answers_once_continued),
		cmocka_unit_test(census_sees_descriptors_and_mappings),
	};

	return run_test_program(argc, argv, tests);
}
