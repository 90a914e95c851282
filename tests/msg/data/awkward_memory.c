/* Memory that refuses an access, or that the kernel will not pin or copy for another process. */
#include "rig/rig.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { LENGTH = 512 * KIB, ALL_ACCESS = READ_WRITE | ADV_REMOTE_ATOMIC, MANY_USES = 300 };

static int file = -1;
static uint8_t *mapping = MAP_FAILED;

static void unmap(void)
{
	nodes_abandon();
	munmap(mapping, LENGTH);
	close(file);
	mapping = MAP_FAILED;
	file = -1;
}

/* Of `fd`, or anonymous if that is -1. */
static void map(int fd, int protection)
{
	at_test_end(unmap);
	file = fd;
	assert_true(fd < 0 || ftruncate(fd, LENGTH) == 0);
	mapping = mmap(NULL, LENGTH, protection, fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED,
		       fd, 0);
}

static struct adv_key share_mapping(struct node *owner)
{
	struct adv_mem *mem;
	struct adv_key key;

	must(adv_mem_register(owner->ep, mapping, LENGTH, ALL_ACCESS, &mem));
	must(adv_mem_key(mem, &key));
	return key;
}

/* A busy region may be looked at once and trusted from then on. */
static void use_often(struct node *user, const struct adv_key *key)
{
	uint8_t byte;

	for (int use = 0; use < MANY_USES; use++)
		expect_done(user, get_bytes(user, key, 0, &byte, 1), 0);
}

static void expect_writes_refused(struct node *user, const struct adv_key *key)
{
	for_each(length, small_and_large)
		expect_done(user, put_bytes(user, key, 0, buffer_blank(*length), *length), -EACCES);
	expect_done(user, adv_fetch_add(user->ep, user->peer, key, 0, 1, NULL, NULL), -EACCES);
}

PAIR_TEST(a_put_to_read_only_pages_fails_and_spares_their_owner)
{
	map(-1, PROT_READ);
	const struct adv_key key = share_mapping(b);

	expect_writes_refused(a, &key);
	use_often(a, &key);
	expect_writes_refused(a, &key);
	expect_connected(a, b);
}

PAIR_TEST(an_access_to_a_file_that_has_shrunk_fails_and_spares_its_owner)
{
	map(memfd_create("shrinking", MFD_CLOEXEC), PROT_READ | PROT_WRITE);
	const struct adv_key key = share_mapping(b);

	use_often(a, &key);
	assert_int_equal(ftruncate(file, 0), 0);
	for_each(length, small_and_large)
		expect_done(a, get_bytes(a, &key, 0, buffer_blank(*length), *length), -EACCES);
	expect_writes_refused(a, &key);
	expect_connected(a, b);
}

static void move_through_mapping(struct node *a, struct node *b)
{
	const struct adv_key key = share_mapping(b);
	const struct receive receive = receive_message(a, 2, LARGE);
	const adv_op send = send_message(a, 1, LARGE);
	uint8_t *copy = buffer_blank(LARGE);

	expect_done(b, adv_recv(b->ep, b->peer, 1, mapping, LARGE, NULL, NULL), 0);
	expect_done(a, send, 0);
	expect_done(a, get_bytes(a, &key, 0, copy, LARGE), 0);
	assert_pattern(copy, LARGE, message_key(1, LARGE), 0);

	pattern_fill(copy, LARGE, message_key(2, LARGE), 0);
	expect_done(a, put_bytes(a, &key, 0, copy, LARGE), 0);
	expect_done(b, adv_send(b->ep, b->peer, 2, mapping, LARGE, NULL, NULL), 0);
	expect_message(receive, 2, LARGE);
}

PAIR_TEST(a_mapped_file_can_be_sent_received_put_and_got)
{
	map(memfd_create("buffer", MFD_CLOEXEC), PROT_READ | PROT_WRITE);
	move_through_mapping(a, b);
}

/* It stands for a device's mapping, which cannot be pinned either. */
PAIR_TEST(secret_memory_can_be_sent_received_put_and_got)
{
	const int fd = (int)syscall(SYS_memfd_secret, 0);

	skip_unless(fd >= 0, "this kernel has no memfd_secret");
	map(fd, PROT_READ | PROT_WRITE);
	skip_unless(mapping != MAP_FAILED, "the limit on locked memory is too low");
	move_through_mapping(a, b);
}
