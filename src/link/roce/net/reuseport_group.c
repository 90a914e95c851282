#include "link/roce/net/reuseport_group.h"

#include "link/roce/core/packet.h"
#include "link/roce/net/socket.h"
#include "link/roce/net/udp_rx.h"
#include "util/error.h"
#include "util/fd.h"
#include "util/fd_passing.h"
#include "util/valgrind.h"

#include <dirent.h>
#include <linux/filter.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Each slot has a socket. The listener is parked last. */
enum { SOCKETS = LAST_SLOT + 1, PORT_GROUP_FDS = SOCKETS + 1, PORT_GROUP_VERSION = 2 };

_Static_assert((int)PORT_GROUP_FDS <= (int)PASSED_FDS_MAX, "one message holds them all");

static bool steer(int socket)
{
	enum { XRC = SERVICE_XRC << SERVICE_SHIFT };
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_B | BPF_ABS, 0),
		/* An XRC request belongs to the process that has its SRQ. */
		BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, XRC, 0, 5),
		BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, XRC + OP_COUNT, 4, 0),
		BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, XRC + OP_READ_RESPONSE_FIRST, 0, 1),
		BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, XRC + OP_ATOMIC_ACKNOWLEDGE, 0, 2),
		BPF_STMT(BPF_LD | BPF_B | BPF_ABS, SRQ_NUMBER_OFFSET),
		BPF_STMT(BPF_JMP | BPF_JA, 1),
		BPF_STMT(BPF_LD | BPF_B | BPF_ABS, QPN_OFFSET),
		BPF_STMT(BPF_ALU | BPF_RSH | BPF_K, QPN_SLOT_SHIFT - 16),
		BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, LAST_SLOT, 0, 1),
		BPF_STMT(BPF_LD | BPF_IMM, LAST_SLOT),
		BPF_STMT(BPF_RET | BPF_A, 0),
	};
	struct sock_fprog program;

	memset(&program, 0, sizeof(program)); /* valgrind looks at the padding too */
	program.len = ARRAY_SIZE(code);
	program.filter = code;
	return setsockopt(socket, SOL_SOCKET, SO_ATTACH_REUSEPORT_CBPF, &program,
			  sizeof(program)) == 0;
}

static int bind_socket(int *fd, int family, uint16_t port, bool shared)
{
	const struct socket_address address = socket_address_wildcard(family, port);
	int ret = udp_rx_open(family);

	if (ret < 0)
		return ret;
	*fd = ret;
	option_set(*fd, SOL_SOCKET, SO_REUSEPORT, shared);
	option_set(*fd, SOL_SOCKET, SO_RCVBUF, 0); /* nobody reads it yet */
	if (bind(*fd, &address.any, address.length))
		return fail(errno, "cannot bind UDP port %u: %m", port);
	return 0;
}

static int bind_sockets(int fds[SOCKETS], uint16_t port)
{
	/*
	 * The first socket binds without SO_REUSEPORT: joining another program's group would
	 * misnumber ours.
	 */
	int family = AF_INET6, ret = bind_socket(&fds[0], family, port, false);

	if (ret == -EAFNOSUPPORT) {
		family = AF_INET;
		ret = bind_socket(&fds[0], family, port, false);
	}
	fd_close(&fds[0]);
	for (size_t i = 0; i < SOCKETS && ret == 0; i++)
		ret = bind_socket(&fds[i], family, port, true);
	if (ret == 0 && !steer(fds[0]))
		ret = fail(errno, "cannot steer packets on UDP port %u: %m", port);
	return ret;
}

static int park(int entrance, uint16_t port, int listener)
{
	const uint32_t version = PORT_GROUP_VERSION;
	int fds[PORT_GROUP_FDS];

	for (size_t i = 0; i < SOCKETS; i++)
		fds[i] = -1;
	fds[SOCKETS] = listener;

	int ret = bind_sockets(fds, port);

	if (ret == 0 && fds_send(entrance, &version, sizeof(version), fds, PORT_GROUP_FDS))
		ret = fail(errno, "cannot park the sockets of UDP port %u: %m", port);
	for (size_t i = 0; i < SOCKETS; i++)
		fd_close(&fds[i]);
	return ret;
}

int reuseport_group_create(const struct link_settings *settings, int listener)
{
	const struct name name = names_for_udp_port(settings->udp_port);
	int pair[2], ret;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair))
		return fail(errno, "cannot open a pair of Unix sockets: %m");

	int port_group = fd_own(pair[0]), entrance = fd_own(pair[1]);

	if (bind(port_group, &name.any, name.length))
		ret = fail(errno, "cannot claim UDP port %u: %m", settings->udp_port);
	else
		ret = park(entrance, settings->udp_port, listener);
	fd_close(&entrance);
	if (ret)
		fd_close(&port_group);
	return ret ? ret : port_group;
}

int reuseport_group_socket_for(int port_group, uint32_t qpn, int *listener)
{
	const uint32_t wanted = min_u32(qpn >> QPN_SLOT_SHIFT, LAST_SLOT);
	uint32_t version = 0;
	int fds[PORT_GROUP_FDS], ret = 0;

	fds_receive(port_group, &version, sizeof(version), fds, PORT_GROUP_FDS, MSG_PEEK);
	if (version != PORT_GROUP_VERSION)
		ret = fail(EPROTO, "another version of adverb has the UDP port: use --udp-port");
	else if (fds[wanted] < 0 || fds[SOCKETS] < 0)
		ret = fail(EMFILE, "sharing the UDP port needs %d free descriptors",
			   PORT_GROUP_FDS);
	for (uint32_t i = 0; i < PORT_GROUP_FDS; i++)
		if (ret || (i != wanted && i != SOCKETS))
			fd_close(&fds[i]);
	*listener = fds[SOCKETS];
	return ret ? ret : fds[wanted];
}

static bool has_name(int socket, const struct name *name)
{
	struct name found = { .length = sizeof(found.local) };

	return getsockname(socket, &found.any, &found.length) == 0 &&
	       found.length == name->length && memcmp(&found.any, &name->any, name->length) == 0;
}

/* A port group has its name before it has its sockets. */
static bool is_filled(int port_group)
{
	char byte;

	return recv(port_group, &byte, 1, MSG_PEEK | MSG_DONTWAIT) > 0;
}

/* Only sockets: closing a copy of a file would drop this process's locks on it. */
static bool is_socket(DIR *folder, const char *entry)
{
	static const char prefix[] = "socket:";
	char target[sizeof(prefix) - 1];

	return readlinkat(dirfd(folder), entry, target, sizeof(target)) == sizeof(target) &&
	       memcmp(target, prefix, sizeof(target)) == 0;
}

static int seize_from(pid_t pid, const struct name *name)
{
	int process = fd_own(pidfd_of(pid)), port_group = -1;
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/fd", pid);

	DIR *folder = process >= 0 ? opendir(path) : NULL;

	for (const struct dirent *entry; folder && port_group < 0 && (entry = readdir(folder));) {
		if (!is_socket(folder, entry->d_name))
			continue;
		port_group = fd_own(
			(int)syscall(SYS_pidfd_getfd, process, strtol(entry->d_name, NULL, 10), 0));
		if (!has_name(port_group, name) || !is_filled(port_group))
			fd_close(&port_group);
	}
	if (folder)
		closedir(folder);
	fd_close(&process);
	return port_group;
}

int reuseport_group_seize(const struct link_settings *settings)
{
	const struct name name = names_for_udp_port(settings->udp_port);
	struct qpn_block block = { 0 };
	int port_group = -1;

	while (port_group < 0 && names_next_block(&block)) {
		int socket = names_dial(settings->fabric, block);
		pid_t pid;

		if (socket >= 0 && local_check_user(socket, &pid) == 0)
			port_group = seize_from(pid, &name);
		fd_close(&socket);
	}
	return port_group >= 0 ? port_group : -EAGAIN;
}
