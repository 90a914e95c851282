#include "link/shm/notice.h"

#include "util/fd.h"

#include <errno.h>

int notice_send(int socket, struct notice notice, const int *fds, size_t fd_count)
{
	notice.magic = LAYOUT_MAGIC;
	notice.version = LAYOUT_VERSION;
	notice.word_size = sizeof(void *);
	return fds_send(socket, &notice, sizeof(notice), fds, fd_count);
}

int notice_receive(int socket, struct notice *notice, int fds[NOTICE_FDS_MAX])
{
	int length = fds_receive(socket, notice, sizeof(*notice), fds, NOTICE_FDS_MAX, 0);

	if (length == sizeof(*notice) && notice->magic == LAYOUT_MAGIC &&
	    notice->version == LAYOUT_VERSION && notice->word_size == sizeof(void *))
		return 0;
	for (size_t i = 0; i < NOTICE_FDS_MAX; i++)
		fd_close(&fds[i]);
	return length < 0 ? length : -EPROTO;
}
