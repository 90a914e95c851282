#include "diagnose/capture_file.h"

#include "diagnose/log.h"
#include "diagnose/witness.h"
#include "util/clock.h"
#include "util/error.h"
#include "util/fd.h"
#include "util/file_size.h"
#include "util/number.h"

#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Locks on single bytes, whether or not the file reaches that far. */
enum { BYTE_IN_USE, BYTE_APPENDING, FIRST_CLAIM };

struct file_header {
	uint32_t magic;
	uint16_t major, minor;
	uint32_t unused[2];
	uint32_t longest, link_type;
};

struct record_header {
	uint32_t seconds, nanoseconds;
	uint32_t kept, length;
};

static const struct file_header file_header = {
	.magic = 0xa1b23c4d, .major = 2, .minor = 4, .longest = UINT16_MAX, .link_type = 101
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static char full_path[PATH_MAX];
static int writer = -1, prober = -1; /* an opening does not see its own locks */
static bool ended;		     /* by a failure, or by exit() */

static bool lock_byte(int command, short type, uint64_t byte)
{
	struct flock range = { .l_type = type, .l_start = (off_t)byte, .l_len = 1 };
	int ret;

	do
		ret = fcntl(writer, command, &range);
	while (ret && errno == EINTR);
	return ret == 0;
}

static bool is_locked(uint64_t byte)
{
	struct flock range = { .l_type = F_WRLCK, .l_start = (off_t)byte, .l_len = 1 };

	return fcntl(prober, F_OFD_GETLK, &range) == 0 && range.l_type != F_UNLCK;
}

static int cannot_write(const char *path)
{
	return fail(errno, "cannot write the capture file '%s': %m", path);
}

static int prepare(const char *path, bool afresh)
{
	struct file_header found;
	struct stat status;

	if (fstat(writer, &status) == 0 && !S_ISREG(status.st_mode))
		return fail(EINVAL, "cannot write the capture file '%s': it is no regular file",
			    path);
	if (!realpath(path, full_path) || !lock_byte(F_OFD_SETLKW, F_WRLCK, BYTE_APPENDING) ||
	    (afresh && !is_locked(BYTE_IN_USE) && ftruncate(writer, 0)))
		return cannot_write(path);

	const ssize_t size = pread(writer, &found, sizeof(found), 0);

	if (size == 0 && (!file_size_is_allowed(sizeof(found)) ||
			  pwrite(writer, &file_header, sizeof(found), 0) != sizeof(found)))
		return cannot_write(path);
	if (size != 0 &&
	    (size != sizeof(found) || memcmp(&found, &file_header, sizeof(found)) != 0))
		return fail(EEXIST, "cannot add to '%s': it is not a capture of adverb's", path);
	lock_byte(F_OFD_SETLK, F_RDLCK, BYTE_IN_USE);
	lock_byte(F_OFD_SETLK, F_UNLCK, BYTE_APPENDING);
	return 0;
}

static int open_both(const char *path, bool afresh)
{
	const int flags = O_CLOEXEC | O_NONBLOCK | O_NOCTTY;

	writer = fd_own(open(path, O_RDWR | O_CREAT | flags, 0666));
	if (writer >= 0)
		prober = fd_own(open(path, O_RDONLY | flags));

	const int ret = prober < 0 ? cannot_write(path) : prepare(path, afresh);

	if (ret) {
		fd_close(&writer);
		fd_close(&prober);
	}
	return ret;
}

/* The descriptors have been closed. Their locks were the parent's. */
static void forget_in_child(void)
{
	mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	writer = prober = -1;
}

static void tell_launcher(void)
{
	const int saved = errno;
	uint64_t witness;

	if (witness_read(&witness) == 0)
		witness_tell(witness, SAW_BROKEN_CAPTURE);
	errno = saved;
}

int capture_file_open(const char *path, bool afresh)
{
	const int ret = open_both(path, afresh);

	pthread_atfork(NULL, NULL, forget_in_child);
	if (ret)
		tell_launcher();
	return ret;
}

static void give_up(void)
{
	ended = true;
	log_line("%s", error_sentence());
	tell_launcher();
}

/* exit() may come from a signal handler, in the middle of this thread's own turn. */
static void finish(__attribute__((unused)) int status, __attribute__((unused)) void *unused)
{
	const struct timespec limit = clock_timespec(clock_read(CLOCK_REALTIME) + SECOND);

	if (pthread_mutex_timedlock(&mutex, &limit))
		return;
	ended = true;
	pthread_mutex_unlock(&mutex);
}

/*
 * The process's end would cut off another thread between reserving a record and writing it.
 * Registered this late, the handler follows every library's destructors, which may still send.
 */
__attribute__((destructor)) static void finish_at_exit(void)
{
	on_exit(finish, NULL);
}

struct turn {
	int saved_errno, cancel_state;
};

/* Returns whether the file can be used. Either way, end_turn() follows. */
static bool take_turn(struct turn *turn)
{
	char path[PATH_MAX];

	turn->saved_errno = errno;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &turn->cancel_state);
	pthread_mutex_lock(&mutex);
	if (writer < 0 && !ended && open_both(memcpy(path, full_path, sizeof(path)), false))
		give_up();
	return !ended;
}

static void end_turn(struct turn *turn)
{
	pthread_mutex_unlock(&mutex);
	pthread_setcancelstate(turn->cancel_state, &turn->cancel_state);
	errno = turn->saved_errno;
}

/* Returns where the room starts, or -1. The time is taken here, so that it never runs backwards. */
static off_t reserve(struct record_header *header)
{
	if (!lock_byte(F_OFD_SETLKW, F_WRLCK, BYTE_APPENDING))
		return -1;

	const struct timespec now = clock_timespec(clock_read(CLOCK_REALTIME));
	off_t end = lseek(writer, 0, SEEK_END);
	const off_t new_end = end + (off_t)sizeof(*header) + header->kept;

	header->seconds = (uint32_t)now.tv_sec;
	header->nanoseconds = (uint32_t)now.tv_nsec;
	if (end >= 0 && (!file_size_is_allowed((uint64_t)new_end) || ftruncate(writer, new_end)))
		end = -1;
	lock_byte(F_OFD_SETLK, F_UNLCK, BYTE_APPENDING);
	return end;
}

static bool write_whole(const void *bytes, size_t size, off_t at)
{
	for (ssize_t written; size > 0; size -= (size_t)written, at += written) {
		written = at < 0 ? -1 : pwrite(writer, bytes, size, at);
		if (written <= 0)
			return false;
		bytes = (const uint8_t *)bytes + written;
	}
	return true;
}

void capture_file_append(const uint8_t *packet, size_t size)
{
	struct {
		struct record_header header;
		uint8_t bytes[CAPTURE_PACKET_MAX];
	} record;
	const uint32_t kept = (uint32_t)min_u64(size, CAPTURE_PACKET_MAX);
	/* To a whole number of empty records. Readers take the length from the IP header. */
	const uint32_t padded = round_up_u32(kept, sizeof(record.header));
	struct turn turn;

	record.header =
		(struct record_header){ .kept = padded, .length = max_u32(padded, (uint32_t)size) };
	memset(mempcpy(record.bytes, packet, kept), 0, padded - kept);
	if (take_turn(&turn) &&
	    !write_whole(&record, sizeof(record.header) + padded, reserve(&record.header))) {
		cannot_write(full_path);
		give_up();
	}
	end_turn(&turn);
}

static uint64_t byte_of(uint64_t key)
{
	return FIRST_CLAIM + key % (UINT64_C(1) << 62);
}

void capture_file_claim(uint64_t key)
{
	struct turn turn;

	if (take_turn(&turn))
		lock_byte(F_OFD_SETLK, F_RDLCK, byte_of(key));
	end_turn(&turn);
}

bool capture_file_is_claimed(uint64_t key)
{
	struct turn turn;
	const bool claimed = take_turn(&turn) && is_locked(byte_of(key));

	end_turn(&turn);
	return claimed;
}
