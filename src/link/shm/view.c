/* What the link can tell of a send queue's peer, and of the way to it. */
#include "link/common/names.h"
#include "link/shm/transmit.h"

#include <stdio.h>

static const char *why_not_direct(const struct send_queue *sq, const struct link_view *view)
{
	const struct shm_sender *sender = sq->shm.sender;

	if (!sq_has_one_peer(sq))
		return "UD and XRC have no other";
	if (!sq->shm.link->settings->use_process_vm)
		return "ADVERB_COPY leaves out process_vm";
	if (!sender || !view->qp)
		return "the peer has not answered";
	if (load_relaxed(&view->qp->terms) & TERMS_WATCHED)
		return "the peer runs under --check, --pcap or valgrind";
	if (sender->peer.pid == 0)
		return "the peer is in another pid namespace";
	if (!sender->is_watched)
		return "the peer cannot see this process in /proc";
	if (!sender->use_process_vm)
		return "the kernel refuses process_vm: see 'adverb doctor'";
	return "sends, atomics and small requests take it; other reads and writes go direct";
}

void shm_link_view(const struct send_queue *sq, struct link_view *view)
{
	const struct shm_peer *peer = sq->shm.sender ? &sq->shm.sender->peer : NULL;

	*view = (struct link_view){ .link = "shm", .pid = peer ? peer->pid : 0 };
	if (peer && peer->board) {
		view->rights = &peer->board->rights;
		if (sq_has_one_peer(sq))
			view->qp =
				&view->rights
					 ->qps[sq->peer_qpn - names_block_of(sq->peer_qpn).first];
	}
	if (sq->shm.way == WAY_PROCESS_VM) {
		view->copy_path = "process_vm";
		view->reason = "the kernel lets this process reach the peer's memory";
	} else if (sq->shm.way != WAY_RING) {
		view->copy_path = "mapped";
		view->reason = "the memory is the device's own, and both processes have it mapped";
	} else {
		view->copy_path = "ring";
		view->reason = why_not_direct(sq, view);
	}
}

bool shm_link_explain_silence(const struct send_queue *sq, char *text, size_t size)
{
	const struct shm_sender *sender = sq->shm.sender;

	if (!sender || sender->state != SENDER_ENDED)
		return false;
	if (sender->peer.obstacle == OBSTACLE_OTHER_LAYOUT)
		snprintf(
			text, size,
			"the process of QP %#x has a build of adverb with another layout of shared "
			"memory: use one build, or --link udp",
			sq->peer_qpn);
	else if (sender->peer.obstacle == OBSTACLE_WE_LACK_DESCRIPTORS)
		snprintf(text, size, "this process is out of descriptors: raise 'ulimit -n'");
	else if (sender->peer.obstacle == OBSTACLE_IT_LACKS_DESCRIPTORS)
		snprintf(text, size,
			 "the process of QP %#x is out of descriptors: raise its 'ulimit -n'",
			 sq->peer_qpn);
	else if (sender->peer.pid)
		snprintf(text, size, "process %d has ended, or has closed the device",
			 sender->peer.pid);
	else
		snprintf(text, size, "no process in fabric '%s' has QP %#x",
			 sq->shm.link->settings->fabric, sq->peer_qpn);
	return true;
}
