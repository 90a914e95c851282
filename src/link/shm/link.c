/* Opening and closing the shm link. */
#include "link/common/names.h"
#include "link/shm/groups.h"
#include "link/shm/mail.h"
#include "link/shm/receiver.h"
#include "link/shm/sender.h"
#include "util/error.h"
#include "util/fd.h"
#include "util/memfd.h"
#include "util/random.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

static void accept_requester(struct acceptor *acceptor, int socket)
{
	receiver_accept(container_of(acceptor, struct shm_link, acceptor), socket);
}

/* Forked siblings have the same layout, so the kernel's own choice of address would not do. */
static int map_guard_page(struct shm_link *link)
{
	const uint64_t quarter =
		(uintptr_t)__builtin_frame_address(0) / 4; /* of the address space */
	const uint64_t hint = quarter + random_u64() % quarter;
	void *page = mmap(pointer_from(hint & ~UINT64_C(0xffff)), 1, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (page == MAP_FAILED)
		return fail(errno, "cannot map a guard page: %m");
	madvise(page, 1, MADV_DONTFORK);
	link->guard_page = page;
	return 0;
}

static int set_up(struct shm_link *link, enum block_size size)
{
	void *board = NULL, *doorbell = NULL;

	link->board_fd = memfd_make("adverb-board", sizeof(*link->board), 0, &board);
	link->board = board;
	if (link->board_fd < 0)
		return link->board_fd;
	link->doorbell_fd = memfd_make("adverb-doorbell", sizeof(*link->doorbell),
				       MEMFD_PEERS_WRITE, &doorbell);
	link->doorbell = doorbell;
	if (link->doorbell_fd < 0)
		return link->doorbell_fd;
	link->acceptor.socket.fd = names_claim(link->settings->fabric, size, &link->block);
	if (link->acceptor.socket.fd < 0)
		return link->acceptor.socket.fd;

	int ret = acceptor_start(&link->acceptor);

	if (ret)
		return fail(-ret, "cannot watch the device's socket: %m");
	return map_guard_page(link);
}

int shm_link_open(const struct link_host *host, const struct link_settings *settings,
		  enum block_size size, struct shm_link *link)
{
	link->host = *host;
	link->settings = settings;
	mail_init(link);
	link->board_fd = link->doorbell_fd = -1;
	link->acceptor = (struct acceptor){ .socket.fd = -1,
					    .reactor = host->reactor,
					    .timers = host->timers,
					    .accepted = accept_requester };

	int ret = set_up(link, size);

	if (ret) {
		shm_link_close(link);
		return ret;
	}
	link->pid = getpid();

	link->heavy_barriers = heavy_barrier_enable();
	link->sleeps = SHOWN_ASLEEP;
	store_relaxed(&link->board->poll_state, SHOWN_ASLEEP);
	if (link->settings->allow_ptrace) /* fails only where there is no Yama to loosen */
		prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);

	return 0;
}

void shm_link_close(struct shm_link *link)
{
	acceptor_close(&link->acceptor);
	list_for_each(struct shm_sender, sender, &link->senders, in_link)
		sender_end(sender);
	list_for_each(struct shm_receiver, receiver, &link->receivers, in_link)
		receiver_free(receiver);
	groups_free(link);
	delay_line_close(&link->late_mail, false);
	memfd_unmap(link->guard_page, 1);
	memfd_unmap(link->doorbell, sizeof(*link->doorbell));
	memfd_unmap(link->board, sizeof(*link->board));
	fd_close(&link->doorbell_fd);
	fd_close(&link->board_fd);
}
