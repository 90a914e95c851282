/* Endpoints of the provider, opened through libfabric as a program would, in one process. */
#pragma once

#include "support/harness.h"

#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#define API_VERSION FI_VERSION(1, 9)
#define PATIENCE_MS ((int)(TEST_PATIENCE / MILLISECOND))

enum { NAME_SIZE = 64, SITES_MAX = 3 };

/* An endpoint with a fabric and domain of its own. */
struct site {
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *tx, *rx;
	struct fid_cntr *counter; /* of all its operations */
	struct fid_ep *ep;
	char name[NAME_SIZE];
};

/* For every capability. */
struct fi_info *hints_new(void);
/* Takes the hints. `bind_flags` are for both completion queues. */
void site_open(struct site *site, struct fi_info *hints, uint64_t bind_flags);
void site_close(struct site *site);
fi_addr_t site_insert(struct site *site, const void *name);
/* With only the host and port of `other`. */
fi_addr_t site_insert_by_port(struct site *site, const struct site *other);

/* These are open during a test that has `with_sites`. Site i is address i in each of them. */
extern struct site sites[SITES_MAX];
int sites_open(void **state);
int sites_close(void **state);
#define with_sites(test) cmocka_unit_test_setup_teardown(test, sites_open, sites_close)

/* Lets each open one of `sites` make progress. Fails the test once `deadline` has passed. */
void keep_going(int64_t deadline);

/* Repeats a post while it gives -FI_EAGAIN, and yields its result. */
#define RETRY(call) \
	({ \
		const int64_t deadline_ = clock_after(TEST_PATIENCE); \
		ssize_t result_; \
		while ((result_ = (call)) == -FI_EAGAIN) \
			keep_going(deadline_); \
		result_; \
	})
#define POST(call) assert_int_equal(RETRY(call), 0)

struct completion {
	struct fi_cq_tagged_entry entry;
	fi_addr_t source;
};

/* The next entry must be a success, or must be this error with `words` in its sentence. */
struct completion expect_success(struct fid_cq *cq, const void *context);
struct fi_cq_err_entry expect_error(struct fid_cq *cq, const void *context, int error,
				    const char *words);
void expect_empty(struct fid_cq *cq);
/* Returns once `to` has every small message that `from` has sent to it. */
void settle(int from, int to);

/* As harness_init(), and leads libfabric to the provider that was built. */
void rig_init(int argc, char **argv);
