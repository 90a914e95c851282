/* Which descriptors count as /dev/infiniband/rdma_cm, as programs close and reuse them. */
#include "support/harness.h"
#include "support/peer.h"

#include <fcntl.h>
#include <rdma/rdma_user_cm.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static int open_cm(void)
{
	int fd = open("/dev/infiniband/rdma_cm", O_RDWR | O_CLOEXEC);

	assert_true(fd >= 0);
	return fd;
}

static void expect_cm(int fd)
{
	struct rdma_ucm_create_id_resp response = { UINT32_MAX };
	const struct {
		struct rdma_ucm_cmd_hdr header;
		struct rdma_ucm_create_id body;
	} command = { { RDMA_USER_CM_CMD_CREATE_ID, sizeof(command.body), sizeof(response) },
		      { .response = (uintptr_t)&response, .ps = RDMA_PS_TCP } };
	struct stat status;

	assert_int_equal(fstat(fd, &status), 0);
	assert_true(S_ISCHR(status.st_mode));
	assert_int_equal(write(fd, &command, sizeof(command)), sizeof(command));
	assert_int_not_equal(response.id, UINT32_MAX);
}

/* Ends the channel with `end`, and puts a pipe at its number unless `end` did. */
static void expect_reusable(int fd, void (*end)(int fd, int writer))
{
	char byte;
	int ends[2];

	assert_int_equal(pipe(ends), 0);

	const int reader = ends[0], writer = ends[1];

	end(fd, writer);
	if (fcntl(fd, F_GETFD) < 0)
		assert_int_equal(fcntl(writer, F_DUPFD, fd), fd);
	assert_int_equal(write(fd, "x", 1), 1);
	assert_int_equal(read(reader, &byte, 1), 1);
	assert_int_equal(close(fd) | close(reader) | close(writer), 0);
}

static void by_close(int fd, int writer)
{
	(void)writer;
	close(fd);
}

static void by_dup2(int fd, int writer)
{
	dup2(writer, fd);
}

static void by_dup3(int fd, int writer)
{
	dup3(writer, fd, O_CLOEXEC);
}

static void by_close_range(int fd, int writer)
{
	(void)writer;
#if __GLIBC_PREREQ(2, 34)
	if (close_range((unsigned)fd, (unsigned)fd, 0) == 0)
		return;
#endif
	close(fd);
}

TEST(a_closed_channel_frees_its_number)
{
	void (*const ways[])(int, int) = { by_close, by_dup2, by_dup3, by_close_range };

	for (size_t i = 0; i < ARRAY_SIZE(ways); i++) {
		const int fd = open_cm();

		expect_cm(fd);
		expect_reusable(fd, ways[i]);
	}
}

TEST(a_replacement_that_does_not_happen_keeps_the_channel)
{
	const int fd = open_cm();

	assert_int_equal(dup2(fd, fd), fd);
	assert_int_equal(dup2(-1, fd), -1);
	expect_cm(fd);
	assert_int_equal(close(fd), 0);
}

static void reuse_inherited(struct peer *parent, void *fd)
{
	(void)parent;
	expect_reusable(*(int *)fd, by_dup2);
}

TEST(children_close_only_their_own_copies)
{
	int fd = open_cm(), status;
	struct peer forked = peer_start(reuse_inherited, &fd);

	peer_join(&forked);

	// NOLINTBEGIN(clang-analyzer-*fork*): shells and Python do the same
	const pid_t child = vfork();

	if (child == 0)
		_exit(close(fd));
	// NOLINTEND(clang-analyzer-*fork*)
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
	expect_cm(fd);
	assert_int_equal(close(fd), 0);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_closed_channel_frees_its_number),
		cmocka_unit_test(a_replacement_that_does_not_happen_keeps_the_channel),
		cmocka_unit_test(children_close_only_their_own_copies),
	};

	return run_test_program(argc, argv, tests);
}
