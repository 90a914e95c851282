#include "util/memfd.h"

#include "util/error.h"
#include "util/fd.h"
#include "util/file_size.h"
#include "util/number.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/sysinfo.h>
#include <unistd.h>

static void *map(int fd, off_t offset, size_t length, bool writable, bool inherited)
{
	void *memory =
		mmap(NULL, length, PROT_READ | (writable ? PROT_WRITE : 0), MAP_SHARED, fd, offset);

	if (memory == MAP_FAILED)
		return NULL;
	if (!inherited)
		madvise(memory, length, MADV_DONTFORK);
	return memory;
}

static int reserve(int fd, size_t length)
{
	struct sysinfo machine;
	int ret;

	/* Refuse more than the machine has: the kernel would try, and kill something. */
	if (sysinfo(&machine) == 0 &&
	    length / machine.mem_unit >= machine.totalram + machine.totalswap) {
		errno = ENOMEM;
		return -1;
	}
	do
		ret = fallocate(fd, 0, 0, (off_t)length);
	while (ret && errno == EINTR);
	if (ret && errno == ENOSPC)
		errno = ENOMEM;
	return ret;
}

int memfd_make(const char *name, size_t length, unsigned flags, void **memory)
{
	if (!file_size_is_allowed(length))
		return fail(EFBIG, "%zu bytes of shared memory are more than 'ulimit -f' allows",
			    length);

	int seals = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL |
		    (flags & MEMFD_PEERS_WRITE ? 0 : F_SEAL_FUTURE_WRITE);
	bool for_user = flags & MEMFD_USER_MEMORY;
	int fd = fd_own(memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING));
	void *mapped = NULL;

	if (fd >= 0 && (for_user ? reserve(fd, length) : ftruncate(fd, (off_t)length)) == 0)
		mapped = map(fd, 0, length, true, for_user);
	if (mapped && fcntl(fd, F_ADD_SEALS, seals) == 0) {
		*memory = mapped;
		return fd;
	}

	int ret = fail(errno, "cannot make %zu bytes of shared memory: %m", length);

	memfd_unmap(mapped, length);
	fd_close(&fd);
	return ret;
}

/* A hole in a memfd of huge pages could not always be filled, and touching it would be a SIGBUS. */
void *memfd_map_part(int fd, uint64_t offset, size_t length, bool writable)
{
	int seals = fcntl(fd, F_GET_SEALS);
	struct statfs system;
	struct stat file;

	if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstatfs(fd, &system) ||
	    system.f_type == HUGETLBFS_MAGIC || fstat(fd, &file) ||
	    !range_fits(offset, length, (uint64_t)file.st_size))
		return NULL;
	return map(fd, (off_t)offset, length, writable, false);
}

void *memfd_map(int fd, size_t length, bool writable)
{
	return memfd_map_part(fd, 0, length, writable);
}

void memfd_make_private(int fd, void *memory, size_t length)
{
	(void)mmap(memory, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE,
		   fd, 0);
}

void memfd_unmap(const void *memory, size_t length)
{
	if (memory)
		munmap((void *)memory, length);
}
