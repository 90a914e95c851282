/* The capture file of a process that exits while one of its threads is writing to it. */
#include "device/traffic.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { FILE_HEADER = 24 };

static atomic_bool writes_are_slow, is_writing;

/* Stands in for libc's. */
EXPORT ssize_t pwrite(int fd, const void *buf, size_t nbytes, off_t offset)
{
	if (writes_are_slow) {
		is_writing = true;
		pause_for(QUIET_SPELL);
	}
	return syscall(SYS_pwrite64, fd, buf, nbytes, offset);
}

static void *send_a_packet(void *node)
{
	post(node, IBV_WR_RDMA_WRITE, 1, 0, 8);
	return NULL;
}

static void exit_during_a_record(struct peer *parent, void *path)
{
	static struct node a, b;
	pthread_t thread;

	(void)parent;
	assert_ok(setenv("ADVERB_PCAP", path, true));
	pair_open(&a, &b, KIB);
	transfer(&a, IBV_WR_RDMA_WRITE, 8);
	writes_are_slow = true;
	assert_ok(pthread_create(&thread, NULL, send_a_packet, &a));
	assert_ok(pthread_detach(thread));
	while (!is_writing)
		pause_for(100 * MICROSECOND);
}

TEST(exit_leaves_no_record_unwritten)
{
	char path[] = "/tmp/adverb-capture-XXXXXX";
	FILE *file = fdopen(mkstemp(path), "r");
	struct {
		uint32_t seconds, nanoseconds, kept, length;
	} record;
	unsigned count = 0;

	assert_non_null(file);

	struct peer peer = peer_start(exit_during_a_record, path);

	peer_join(&peer);
	assert_ok(unlink(path));
	assert_ok(fseek(file, FILE_HEADER, SEEK_SET));
	for (; fread(&record, sizeof(record), 1, file) == 1; count++) {
		assert_int_not_equal(record.length, 0);
		assert_ok(fseek(file, record.kept, SEEK_CUR));
	}
	assert_true(count >= 2);
	fclose(file);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(exit_leaves_no_record_unwritten) };

	return run_device_tests(argc, argv, tests);
}
