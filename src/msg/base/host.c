#include "msg/base/host.h"

#include "util/random.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

uint64_t host_identity(void)
{
	const int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
	struct stat network = { 0 };
	char boot[256] = "";

	if (fd < 0 || read(fd, boot, sizeof(boot)) <= 0)
		gethostname(boot, sizeof(boot));
	if (fd >= 0)
		close(fd);
	stat("/proc/thread-self/ns/net", &network);
	return digest_add(digest_add(DIGEST_START, boot, sizeof(boot)), &network.st_ino,
			  sizeof(network.st_ino));
}
