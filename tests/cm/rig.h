/* Ids on two event channels, through the stock librdmacm. Each test gets new channels. */
#pragma once

#include "support/harness.h"

#include <errno.h>
#include <rdma/rdma_cma.h>

enum { REJECT_NO_LISTENER = 8, REJECT_CONSUMER = 28 };
/* What answer() adds to a caller's made-up QP number, so that no number is in two connections. */
enum { ANSWER_QPN_OFFSET = 1 << 16 };

extern struct rdma_event_channel *clients, *servers;

int rig_open(void **state);
/* Destroys the ids that are left, with their QPs. */
int rig_close(void **state);
#define rig_test(name) cmocka_unit_test_setup_teardown(name, rig_open, rig_close)

#define assert_works(call) require((call) == 0, "%s failed: %m", #call)
#define assert_fails(call, code) \
	require((call) == -1 && errno == (code), "%s did not give %s: %m", #call, #code)

union address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

union address address_of(const char *text, uint16_t port);
uint16_t port_of(struct rdma_cm_id *id);

/* An acknowledged event. */
struct happening {
	struct rdma_cm_id *id, *listener;
	int status;
	struct rdma_conn_param conn;
	struct rdma_ud_param ud;
	uint8_t data[256];
};

/* The next event must be of this type. A TIMEWAIT_EXIT, which comes when it likes, is skipped. */
struct happening expect(struct rdma_event_channel *channel, enum rdma_cm_event_type type);
bool has_event(const struct rdma_event_channel *channel);
void await_event(const struct rdma_event_channel *channel);

struct rdma_cm_id *new_id(struct rdma_event_channel *channel, enum rdma_port_space space);
/* Leaves an id made elsewhere to rig_close(). */
struct rdma_cm_id *adopt(struct rdma_cm_id *id);
void destroy_id(struct rdma_cm_id *id);
/* These two return as librdmacm does. */
int bind_to(struct rdma_cm_id *id, const char *host, uint16_t port);
int set_flag(struct rdma_cm_id *id, int option, int value);
/* On `servers`. */
struct rdma_cm_id *listen_on(enum rdma_port_space space, const char *host, uint16_t port);
void resolve(struct rdma_cm_id *id, const char *host, uint16_t port);
/* On `clients`, with its route resolved. */
struct rdma_cm_id *aim_at(enum rdma_port_space space, const char *host, uint16_t port);
/* Asks for a connection with no QP behind it. */
struct rdma_cm_id *call(const char *host, uint16_t port);
/* Accepts the next request, likewise. */
struct rdma_cm_id *answer(void);
/* Completes the oldest call that has been answered. */
void confirm(void);

struct pair {
	struct rdma_cm_id *listener, *client, *server;
};

void add_qp(struct rdma_cm_id *id);
/* With RC QPs. Either set of parameters may be NULL. */
struct pair connect_pair(const char *host, struct rdma_conn_param *asked,
			 struct rdma_conn_param *granted);
struct ibv_qp_attr attributes_of(struct ibv_qp *qp);
/* Sends some bytes and checks that they arrive. `route` is for UD, and otherwise NULL. */
void pass_message(struct ibv_qp *from, struct ibv_qp *to, struct rdma_ud_param *route);
