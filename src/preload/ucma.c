/*
 * The commands of <rdma/rdma_user_cm.h>. Refusing BIND, with which librdmacm probes for AF_IB,
 * keeps it to the commands for IP addresses.
 */
#include "preload/ucma.h"

#include "preload/ucma_convert.h"
#include "util/compiler.h"
#include "util/number.h"

#include <errno.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

enum {
	DESCRIPTOR_LIMIT = 1 << 20,
	/* Newer than some of the kernel headers that we build with. */
	COMMAND_WRITE_EVENT = RDMA_USER_CM_CMD_JOIN_MCAST + 2,
};

struct write_event {
	uint32_t id, reserved, event, status;
	uint64_t argument;
};

struct invocation {
	int fd;
	struct adv_cm_channel *channel;
	struct adv_cm_id *id;
	union {
		struct rdma_ucm_create_id create;
		struct rdma_ucm_destroy_id destroy;
		struct rdma_ucm_bind_ip bind;
		struct rdma_ucm_resolve_ip resolve;
		struct rdma_ucm_resolve_route route;
		struct rdma_ucm_query query;
		struct rdma_ucm_connect connect;
		struct rdma_ucm_listen listen;
		struct rdma_ucm_accept accept;
		struct rdma_ucm_reject reject;
		struct rdma_ucm_disconnect disconnect;
		struct rdma_ucm_init_qp_attr qp;
		struct rdma_ucm_get_event event;
		struct rdma_ucm_set_option option;
		struct rdma_ucm_notify notify;
		struct rdma_ucm_join_ip_mcast join;
		struct rdma_ucm_migrate_id migrate;
		struct write_event post;
	} in;
	union {
		uint32_t number; /* a handle, or a count of events */
		struct rdma_ucm_query_route_resp route;
		struct ib_uverbs_qp_attr qp;
		struct rdma_ucm_event_resp event;
	} out;
};

static _Atomic uint64_t owned[DESCRIPTOR_LIMIT / 64];

static int create_id(struct invocation *call)
{
	const struct rdma_ucm_create_id *in = &call->in.create;

	return adv_cm_create(call->channel, in->ps, in->qp_type, in->uid, &call->out.number);
}

static int destroy_id(struct invocation *call)
{
	call->out.number = adv_cm_destroy(call->id);
	return 0;
}

static int bind_id(struct invocation *call)
{
	union adv_cm_address address = ucma_address(&call->in.bind.addr);

	return adv_cm_bind(call->id, &address);
}

static int resolve_address(struct invocation *call)
{
	union adv_cm_address source = ucma_address(&call->in.resolve.src_addr);
	union adv_cm_address destination = ucma_address(&call->in.resolve.dst_addr);

	return adv_cm_resolve_address(call->id, &source, &destination);
}

static int resolve_route(struct invocation *call)
{
	return adv_cm_resolve_route(call->id);
}

static int query_route(struct invocation *call)
{
	struct adv_cm_route route;

	adv_cm_query_route(call->id, &route);
	call->out.route = ucma_route(&route);
	return 0;
}

static int connect_id(struct invocation *call)
{
	struct adv_cm_params params = ucma_params(&call->in.connect.conn_param);

	return call->in.connect.conn_param.valid ? adv_cm_connect(call->id, &params) : -EINVAL;
}

static int listen_id(struct invocation *call)
{
	return adv_cm_listen(call->id, call->in.listen.backlog);
}

static int accept_id(struct invocation *call)
{
	const struct rdma_ucm_accept *in = &call->in.accept;
	struct adv_cm_params params = ucma_params(&in->conn_param);

	return in->conn_param.valid ? adv_cm_accept(call->id, &params, in->uid)
				    : adv_cm_establish(call->id);
}

static int reject_id(struct invocation *call)
{
	struct adv_cm_data data = { .length = call->in.reject.private_data_len };

	memcpy(data.bytes, call->in.reject.private_data, data.length);
	return adv_cm_reject(call->id, call->in.reject.reason, &data);
}

static int disconnect_id(struct invocation *call)
{
	return adv_cm_disconnect(call->id);
}

static int qp_attributes(struct invocation *call)
{
	struct ibv_qp_attr attr = { .qp_state = call->in.qp.qp_state };
	int mask = call->in.qp.qp_state <= IBV_QPS_ERR ? adv_cm_qp_attributes(call->id, &attr)
						       : -EINVAL;

	call->out.qp = ucma_qp_attributes(&attr, mask);
	return mask < 0 ? mask : 0;
}

static int get_event(struct invocation *call)
{
	struct adv_cm_event event;
	int ret = adv_cm_next_event(call->fd, &event);

	if (ret == 0)
		call->out.event = ucma_event(&event);
	return ret;
}

static int set_option(struct invocation *call)
{
	static const struct {
		enum adv_cm_option name;
		uint32_t size;
	} options[] = {
		[RDMA_OPTION_ID_TOS] = { ADV_CM_TYPE_OF_SERVICE, sizeof(uint8_t) },
		[RDMA_OPTION_ID_REUSEADDR] = { ADV_CM_REUSE_ADDRESS, sizeof(int) },
		[RDMA_OPTION_ID_AFONLY] = { ADV_CM_ONE_FAMILY, sizeof(int) },
		[RDMA_OPTION_ID_ACK_TIMEOUT] = { ADV_CM_ACK_TIMEOUT, sizeof(uint8_t) },
	};
	const struct rdma_ucm_set_option *in = &call->in.option;
	const uint8_t *given = pointer_from(in->optval);

	if (in->level == RDMA_OPTION_IB && in->optname == RDMA_OPTION_IB_PATH)
		return -EOPNOTSUPP;
	if (in->level != RDMA_OPTION_ID || in->optname >= ARRAY_SIZE(options))
		return -ENOSYS;
	if (in->optlen != options[in->optname].size)
		return -EINVAL;
	if (!given)
		return -EFAULT;

	int value = *given;

	if (in->optlen == sizeof(value))
		memcpy(&value, given, sizeof(value));
	return adv_cm_set_option(call->id, options[in->optname].name, value);
}

static int notify(struct invocation *call)
{
	return adv_cm_notify(call->id, call->in.notify.event);
}

static int join(struct invocation *call)
{
	union adv_cm_address address = ucma_address(&call->in.join.addr);

	return adv_cm_join(call->id, &address, call->in.join.uid, &call->out.number);
}

static int leave(struct invocation *call)
{
	return adv_cm_leave(call->channel, call->in.destroy.id, &call->out.number);
}

/* The command is written to the new channel, and names the old one. */
static int migrate(struct invocation *call)
{
	struct adv_cm_channel *old;

	if (adv_cm_find_channel((int)call->in.migrate.fd, &old))
		return -EINVAL;

	int ret = adv_cm_find(old, call->in.migrate.id, &call->id);

	if (ret == 0)
		call->out.number = adv_cm_migrate(call->id, call->channel);
	return ret;
}

static int post_event(struct invocation *call)
{
	const struct write_event *in = &call->in.post;

	return adv_cm_post(call->id, in->event, (int)in->status, in->argument);
}

/* Places are offsets in struct invocation, where 0 cannot be one. */
struct command {
	int (*run)(struct invocation *call);
	uint16_t least_in;
	uint16_t id_at, response_at;
	uint16_t least_out, most_out; /* old libraries know shorter responses */
	bool blocks;
};

// clang-format off
#define END_OF(member) \
	(offsetof(struct invocation, member) + sizeof(((struct invocation *)NULL)->member))
#define UP_TO(last) .least_in = END_OF(in.last) - offsetof(struct invocation, in)
#define ID(name) .id_at = offsetof(struct invocation, in.name.id)
#define REPLY_UP_TO(name, reply, last) .response_at = offsetof(struct invocation, in.name.response), \
	.least_out = END_OF(out.last) - offsetof(struct invocation, out), \
	.most_out = END_OF(out.reply) - offsetof(struct invocation, out)
#define REPLY(name, reply) REPLY_UP_TO(name, reply, reply)

static const struct command commands[] = {
	[RDMA_USER_CM_CMD_CREATE_ID]     = { create_id, UP_TO(create), REPLY(create, number) },
	[RDMA_USER_CM_CMD_DESTROY_ID]    = { destroy_id, UP_TO(destroy), ID(destroy),
					     REPLY(destroy, number) },
	[RDMA_USER_CM_CMD_BIND_IP]       = { bind_id, UP_TO(bind), ID(bind) },
	[RDMA_USER_CM_CMD_RESOLVE_IP]    = { resolve_address, UP_TO(resolve), ID(resolve) },
	[RDMA_USER_CM_CMD_RESOLVE_ROUTE] = { resolve_route, UP_TO(route), ID(route) },
	[RDMA_USER_CM_CMD_QUERY_ROUTE]   = { query_route, UP_TO(query), ID(query),
					     REPLY_UP_TO(query, route, route.reserved) },
	[RDMA_USER_CM_CMD_CONNECT]       = { connect_id, UP_TO(connect.id), ID(connect) },
	[RDMA_USER_CM_CMD_LISTEN]        = { listen_id, UP_TO(listen), ID(listen) },
	[RDMA_USER_CM_CMD_ACCEPT]        = { accept_id, UP_TO(accept.id), ID(accept) },
	[RDMA_USER_CM_CMD_REJECT]        = { reject_id, UP_TO(reject), ID(reject) },
	[RDMA_USER_CM_CMD_DISCONNECT]    = { disconnect_id, UP_TO(disconnect), ID(disconnect) },
	[RDMA_USER_CM_CMD_INIT_QP_ATTR]  = { qp_attributes, UP_TO(qp), ID(qp), REPLY(qp, qp) },
	[RDMA_USER_CM_CMD_GET_EVENT]     = { get_event, UP_TO(event),
					     REPLY_UP_TO(event, event, event.param), .blocks = true },
	[RDMA_USER_CM_CMD_SET_OPTION]    = { set_option, UP_TO(option), ID(option) },
	[RDMA_USER_CM_CMD_NOTIFY]        = { notify, UP_TO(notify), ID(notify) },
	[RDMA_USER_CM_CMD_JOIN_IP_MCAST] = { join, UP_TO(join), ID(join), REPLY(join, number) },
	[RDMA_USER_CM_CMD_LEAVE_MCAST]   = { leave, UP_TO(destroy), REPLY(destroy, number) },
	[RDMA_USER_CM_CMD_MIGRATE_ID]    = { migrate, UP_TO(migrate), REPLY(migrate, number) },
	[COMMAND_WRITE_EVENT]            = { post_event, UP_TO(post), ID(post) },
};
// clang-format on

/* The function of librdmacm's that sends it, or CALL_ANY if it has none of its own. */
static enum call name_of(uint32_t command, const struct invocation *call)
{
	static const enum call names[ARRAY_SIZE(commands)] = {
		[RDMA_USER_CM_CMD_CREATE_ID] = CALL_rdma_create_id,
		[RDMA_USER_CM_CMD_DESTROY_ID] = CALL_rdma_destroy_id,
		[RDMA_USER_CM_CMD_BIND_IP] = CALL_rdma_bind_addr,
		[RDMA_USER_CM_CMD_RESOLVE_IP] = CALL_rdma_resolve_addr,
		[RDMA_USER_CM_CMD_RESOLVE_ROUTE] = CALL_rdma_resolve_route,
		[RDMA_USER_CM_CMD_CONNECT] = CALL_rdma_connect,
		[RDMA_USER_CM_CMD_LISTEN] = CALL_rdma_listen,
		[RDMA_USER_CM_CMD_ACCEPT] = CALL_rdma_accept,
		[RDMA_USER_CM_CMD_REJECT] = CALL_rdma_reject,
		[RDMA_USER_CM_CMD_DISCONNECT] = CALL_rdma_disconnect,
		[RDMA_USER_CM_CMD_INIT_QP_ATTR] = CALL_rdma_init_qp_attr,
		[RDMA_USER_CM_CMD_GET_EVENT] = CALL_rdma_get_cm_event,
		[RDMA_USER_CM_CMD_SET_OPTION] = CALL_rdma_set_option,
		[RDMA_USER_CM_CMD_NOTIFY] = CALL_rdma_notify,
		[RDMA_USER_CM_CMD_JOIN_IP_MCAST] = CALL_rdma_join_multicast,
		[RDMA_USER_CM_CMD_LEAVE_MCAST] = CALL_rdma_leave_multicast,
		[RDMA_USER_CM_CMD_MIGRATE_ID] = CALL_rdma_migrate_id,
	};

	if (command == RDMA_USER_CM_CMD_ACCEPT && !call->in.accept.conn_param.valid)
		return CALL_rdma_establish;
	return names[command];
}

static int run_locked(const struct command *command, struct invocation *call, uint32_t handle)
{
	adv_cm_lock();

	int ret = adv_cm_find_channel(call->fd, &call->channel);

	if (ret == 0 && command->id_at)
		ret = adv_cm_find(call->channel, handle, &call->id);
	if (ret == 0)
		ret = command->run(call);
	adv_cm_unlock();
	return ret;
}

static int run_as_call(const struct command *command, struct invocation *call, enum call name)
{
	uint32_t handle = 0;
	int ret = name == CALL_ANY ? 0 : adv_cm_admit(name);

	if (command->id_at)
		memcpy(&handle, (char *)call + command->id_at, sizeof(handle));
	if (ret == 0)
		ret = command->blocks ? command->run(call) : run_locked(command, call, handle);
	return name == CALL_ANY ? ret : adv_cm_outcome(name, handle, ret);
}

static int execute(int fd, const uint8_t *bytes, size_t length)
{
	struct rdma_ucm_cmd_hdr header;
	struct invocation call = { .fd = fd };
	uint64_t response = 0;

	if (length < sizeof(header))
		return -EINVAL;
	if (!bytes)
		return -EFAULT;
	memcpy(&header, bytes, sizeof(header));
	if (header.cmd >= ARRAY_SIZE(commands) || header.in > length - sizeof(header))
		return -EINVAL;

	const struct command *command = &commands[header.cmd];

	if (!command->run)
		return -ENOSYS;
	if (header.in < command->least_in)
		return -EINVAL;
	if (header.out < command->least_out)
		return -ENOSPC;
	memcpy(&call.in, bytes + sizeof(header), min_u64(header.in, sizeof(call.in)));
	if (command->response_at) {
		memcpy(&response, (char *)&call + command->response_at, sizeof(response));
		if (!response)
			return -EFAULT;
	}

	const int ret = run_as_call(command, &call, name_of(header.cmd, &call));

	if (ret == 0 && response)
		memcpy(pointer_from(response), &call.out, min_u32(header.out, command->most_out));
	return ret;
}

ssize_t ucma_write(int fd, const void *command, size_t length)
{
	int saved_errno = errno;
	int ret = execute(fd, command, length);

	errno = ret ? -ret : saved_errno;
	return ret ? -1 : (ssize_t)length;
}

int ucma_open(int flags)
{
	int fd = adv_cm_open(flags);

	if (fd >= DESCRIPTOR_LIMIT) {
		adv_cm_close(fd);
		close(fd);
		fd = -EMFILE;
	}
	if (fd < 0) {
		errno = -fd;
		return -1;
	}
	atomic_fetch_or(&owned[fd / 64], UINT64_C(1) << fd % 64);
	return fd;
}

bool ucma_owns(int fd)
{
	return (unsigned)fd < DESCRIPTOR_LIMIT &&
	       atomic_load_explicit(&owned[fd / 64], memory_order_relaxed) >> fd % 64 & 1;
}

void ucma_forget(int fd)
{
	int saved_errno = errno;

	if (ucma_owns(fd) && adv_cm_close(fd))
		atomic_fetch_and(&owned[fd / 64], ~(UINT64_C(1) << fd % 64));
	errno = saved_errno;
}
