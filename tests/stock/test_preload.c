/* An ordinary libibverbs program, for the calls that the stock tools leave out. */
#include "preload/abi.h"
#include "support/harness.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>

enum { PORT = 1 };

static struct ibv_context *context;
static struct ibv_pd *pd;

TEST(gid_queries_agree)
{
	struct ibv_gid_entry table[256];
	struct ibv_port_attr port;
	union ibv_gid gid;
	const ssize_t count = ibv_query_gid_table(context, table, ARRAY_SIZE(table), 0);

	assert_in_range(count, 1, ARRAY_SIZE(table));
	for (ssize_t i = 0; i < count; i++) {
		struct ibv_gid_entry entry;

		assert_int_equal(ibv_query_gid(context, PORT, (int)table[i].gid_index, &gid), 0);
		assert_memory_equal(&gid, &table[i].gid, sizeof(gid));
		assert_int_equal(ibv_query_gid_ex(context, PORT, table[i].gid_index, &entry, 0), 0);
		assert_memory_equal(&entry, &table[i], sizeof(entry));
	}
	assert_int_equal(ibv_query_gid_table(context, table, (size_t)count - 1, 0), -EINVAL);
	assert_int_equal(ibv_query_gid_table(context, table, ARRAY_SIZE(table), 1), -EINVAL);
	assert_int_equal(___ibv_query_port(context, PORT, &port), 0);
	assert_int_equal(ibv_query_gid(context, PORT, port.gid_tbl_len, &gid), -1);
	assert_int_equal(ibv_query_gid(context, PORT, -1, &gid), -1);
}

TEST(pkeys_are_found_by_value)
{
	assert_int_equal(ibv_get_pkey_index(context, PORT, 0xffff), 0);
	assert_int_equal(ibv_get_pkey_index(context, PORT, 0x1234), -1);
	assert_int_equal(ibv_get_pkey_index(context, PORT + 1, 0xffff), -1);
}

TEST(old_port_query_fills_only_the_old_structure)
{
	struct ibv_port_attr port = { .port_cap_flags2 = 0xabcd };

	assert_int_equal(ibv_query_port(context, PORT, (struct _compat_ibv_port_attr *)&port), 0);
	assert_int_equal(port.link_layer, IBV_LINK_LAYER_ETHERNET);
	assert_int_equal(port.port_cap_flags2, 0xabcd);
}

TEST(forking_needs_no_preparation)
{
	assert_int_equal(ibv_fork_init(), 0);
	assert_int_equal(ibv_is_fork_initialized(), IBV_FORK_UNNEEDED);
}

#define assert_unsupported(call, result) \
	do { \
		errno = 0; \
		assert_true((call) == (result)); \
		assert_int_equal(errno, EOPNOTSUPP); \
	} while (0)

TEST(missing_features_fail_cleanly)
{
	static char bytes[64];
	struct ibv_mr *mr = ibv_reg_mr_iova(pd, bytes, sizeof(bytes), 0, 0);
	struct ibv_cq *cq = ibv_create_cq(context, 1, NULL, NULL, 0);
	struct ibv_qp_init_attr init = { .send_cq = cq, .recv_cq = cq, .qp_type = IBV_QPT_RC };
	struct ibv_qp *qp = ibv_create_qp(pd, &init);
	struct ibv_ece ece = { 0 };

	assert_non_null(mr);
	assert_non_null(qp);
	assert_unsupported(ibv_query_ece(qp, &ece), EOPNOTSUPP);
	assert_unsupported(ibv_import_pd(context, pd->handle), NULL);
	assert_unsupported(ibv_reg_dmabuf_mr(pd, 0, 1, 0, -1, 0), NULL);
	assert_int_equal(ibv_destroy_qp(qp), 0);
	assert_int_equal(ibv_destroy_cq(cq), 0);
	assert_int_equal(ibv_dereg_mr(mr), 0);
}

/* Looked up at run time, because the system's libibverbs may be older than these calls. */
#define LOOK_UP(name) ((__typeof__(name) *)dlsym(RTLD_DEFAULT, #name))

TEST(buffers_register_in_parts)
{
	enum { SIZE = 10000, PART = 100 };
	struct ibv_buf *buf;
	char *bytes = LOOK_UP(ibv_alloc_buf)(pd, SIZE, &buf);

	assert_non_null(bytes);
	memset(bytes, 1, SIZE);

	struct ibv_mr *mr = LOOK_UP(ibv_reg_buf_mr)(pd, buf, bytes + SIZE - PART, PART, 0);

	assert_non_null(mr);
	assert_ptr_equal(mr->addr, bytes + SIZE - PART);
	assert_int_equal(ibv_dereg_mr(mr), 0);
	assert_null(LOOK_UP(ibv_reg_buf_mr)(pd, buf, bytes + SIZE - PART, PART + 1, 0));
	LOOK_UP(ibv_free_buf)(buf);
}

TEST(extended_registration_takes_memory_and_buffers)
{
	struct ibv_pd *other_pd = ibv_alloc_pd(context);
	struct mr_request request = { .length = 64, .given = MR_GIVEN_ADDR | MR_GIVEN_BUF };
	struct ibv_mr_init_attr *attr = (struct ibv_mr_init_attr *)&request;

	request.addr = LOOK_UP(ibv_alloc_buf)(pd, request.length, &request.buf);

	struct ibv_mr *mr = LOOK_UP(ibv_reg_mr_ex)(pd, attr);

	assert_non_null(mr);
	assert_ptr_equal(mr->addr, request.addr);
	assert_int_equal(mr->length, request.length);
	assert_int_equal(ibv_dereg_mr(mr), 0);
	assert_null(LOOK_UP(ibv_reg_mr_ex)(other_pd, attr));
	assert_int_equal(errno, EINVAL);
	request.given = MR_GIVEN_ADDR | MR_GIVEN_IOVA;
	assert_int_equal(ibv_dereg_mr(LOOK_UP(ibv_reg_mr_ex)(other_pd, attr)), 0);
	request.given = MR_GIVEN_IOVA;
	assert_null(LOOK_UP(ibv_reg_mr_ex)(pd, attr));
	request.given = MR_GIVEN_FD;
	assert_unsupported(LOOK_UP(ibv_reg_mr_ex)(pd, attr), NULL);
	LOOK_UP(ibv_free_buf)(request.buf);
	assert_int_equal(ibv_dealloc_pd(other_pd), 0);
}

TEST(the_port_has_a_speed)
{
	uint64_t speed;

	assert_int_equal(LOOK_UP(ibv_query_port_speed)(context, PORT, &speed), 0);
	assert_int_equal(speed, 1000);
	assert_int_equal(LOOK_UP(ibv_query_port_speed)(context, PORT + 256, &speed), EINVAL);
}

static int open_device(void **state)
{
	struct ibv_device **list = ibv_get_device_list(NULL);

	(void)state;
	require(list && list[0], "there is no device; use adverb run");
	assert_string_equal(ibv_get_device_name(list[0]), "adverb0");
	context = ibv_open_device(list[0]);
	ibv_free_device_list(list);
	pd = context ? ibv_alloc_pd(context) : NULL;
	return pd ? 0 : -1;
}

static int close_device(void **state)
{
	(void)state;
	return ibv_dealloc_pd(pd) || ibv_close_device(context);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(gid_queries_agree),
		cmocka_unit_test(pkeys_are_found_by_value),
		cmocka_unit_test(old_port_query_fills_only_the_old_structure),
		cmocka_unit_test(forking_needs_no_preparation),
		cmocka_unit_test(missing_features_fail_cleanly),
		cmocka_unit_test(buffers_register_in_parts),
		cmocka_unit_test(extended_registration_takes_memory_and_buffers),
		cmocka_unit_test(the_port_has_a_speed),
	};

	harness_init(argc, argv);
	return cmocka_run_group_tests(tests, open_device, close_device);
}
