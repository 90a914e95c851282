/* What the link can tell of a flow's peer, and of the way to it. */
#include "link/names.h"
#include "link/shm/transmit.h"

#include <stdio.h>

static const char *why_not_direct(const struct flow *flow, const struct link_view *view)
{
	const struct shm_sender *sender = flow->sender;

	if (!flow_has_one_peer(flow))
		return "UD and XRC have no other";
	if (!flow->shm->settings.use_process_vm)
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

void shm_link_view(const struct flow *flow, struct link_view *view)
{
	const struct shm_peer *peer = flow->sender ? &flow->sender->peer : NULL;

	*view = (struct link_view){ .link = "shm", .pid = peer ? peer->pid : 0 };
	if (peer && peer->board) {
		view->rights = &peer->board->rights;
		if (flow_has_one_peer(flow))
			view->qp = &view->rights->qps[flow->peer_qpn -
						      names_block_of(flow->peer_qpn).first];
	}
	if (flow->way == WAY_PROCESS_VM) {
		view->copy_path = "process_vm";
		view->reason = "the kernel lets this process reach the peer's memory";
	} else if (flow->way != WAY_RING) {
		view->copy_path = "mapped";
		view->reason = "the memory is the device's own, and both processes have it mapped";
	} else {
		view->copy_path = "ring";
		view->reason = why_not_direct(flow, view);
	}
}

bool shm_link_explain_silence(const struct flow *flow, char *text, size_t size)
{
	const struct shm_sender *sender = flow->sender;

	if (!sender || sender->state != SENDER_ENDED)
		return false;
	if (sender->peer.obstacle == OBSTACLE_OTHER_LAYOUT)
		snprintf(
			text, size,
			"the process of QP %#x has a build of adverb with another layout of shared "
			"memory: use one build, or --link udp",
			flow->peer_qpn);
	else if (sender->peer.obstacle == OBSTACLE_WE_LACK_DESCRIPTORS)
		snprintf(text, size, "this process is out of descriptors: raise 'ulimit -n'");
	else if (sender->peer.obstacle == OBSTACLE_IT_LACKS_DESCRIPTORS)
		snprintf(text, size,
			 "the process of QP %#x is out of descriptors: raise its 'ulimit -n'",
			 flow->peer_qpn);
	else if (sender->peer.pid)
		snprintf(text, size, "process %d has ended, or has closed the device",
			 sender->peer.pid);
	else
		snprintf(text, size, "no process in fabric '%s' has QP %#x",
			 flow->shm->settings.fabric, flow->peer_qpn);
	return true;
}
