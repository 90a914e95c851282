/* Programs that load libibverbs by hand, as NCCL and ctypes do. This one is not linked to it. */
#include "support/harness.h"

#include <dlfcn.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <stdlib.h>
#include <string.h>

static void *load(const char *name)
{
	void *library = dlopen(name, RTLD_NOW | RTLD_LOCAL);

	require(library, "%s", dlerror());
	return library;
}

static void expect_defined_in(const void *function, const char *file)
{
	Dl_info place;

	assert_int_not_equal(dladdr(function, &place), 0);
	require(strstr(basename(place.dli_fname), file), "found in %s, not %s", place.dli_fname,
		file);
}

TEST(the_library_handle_leads_to_the_device)
{
	void *verbs = load("libibverbs.so.1");
	__typeof__(ibv_get_device_list) *list = dlvsym(verbs, "ibv_get_device_list", "IBVERBS_1.1");
	__typeof__(ibv_free_device_list) *free_list = dlsym(verbs, "ibv_free_device_list");
	int count = 0;
	struct ibv_device **devices = list(&count);

	assert_int_equal(count, 1);
	assert_string_equal(devices[0]->name, "adverb0");
	free_list(devices);
	expect_defined_in(dlsym(verbs, "_ibv_query_gid_ex"), "libadverb-preload");
	expect_defined_in(dlvsym(RTLD_DEFAULT, "ibv_alloc_pd", "IBVERBS_1.1"), "libadverb-preload");
	expect_defined_in(dlsym(verbs, "ibv_wc_status_str"), "libibverbs");
	assert_null(dlerror());
}

TEST(failed_look_ups_still_fail)
{
	void *verbs = load("libibverbs.so.1");

	assert_null(dlsym(verbs, "ibv_no_such_verb"));
	assert_non_null(strstr(dlerror(), "ibv_no_such_verb"));
	assert_null(dlvsym(verbs, "ibv_alloc_pd", "IBVERBS_0.1"));
	assert_non_null(dlerror());
	assert_null(dlsym(load("libc.so.6"), "ibv_alloc_pd"));
	assert_non_null(dlerror());
}

TEST(other_libraries_keep_their_own_functions)
{
	expect_defined_in(dlsym(load(getenv("PLUGIN")), "ibv_fork_init"), "plugin");
	expect_defined_in(dlsym(load("libc.so.6"), "open"), "libc.");
}

TEST(special_handles_are_relative_to_the_caller)
{
	void *(*from_plugin)(void *, const char *, const char *) =
		dlsym(load(getenv("PLUGIN")), "plugin_look_up");

	/* The preload comes right after this program. */
	expect_defined_in(dlsym(RTLD_NEXT, "ibv_alloc_pd"), "libadverb-preload");
	/* Only the plugin has the plugin in its scope, and the preload is not behind it. */
	assert_null(dlsym(RTLD_DEFAULT, "plugin_look_up"));
	assert_ptr_equal(from_plugin(RTLD_DEFAULT, "plugin_look_up", NULL), from_plugin);
	assert_null(from_plugin(RTLD_NEXT, "adv_device_verbs", NULL));
	assert_non_null(from_plugin(RTLD_NEXT, "getrandom", "GLIBC_2.25"));
}

/* What a function of a later libibverbs does, which the preload cannot know to define. */
TEST(an_unknown_verb_finds_a_table)
{
	void *verbs = load("libibverbs.so.1");
	__typeof__(ibv_get_device_list) *list = dlsym(verbs, "ibv_get_device_list");
	__typeof__(ibv_free_device_list) *free_list = dlsym(verbs, "ibv_free_device_list");
	__typeof__(ibv_open_device) *open_device = dlsym(verbs, "ibv_open_device");
	__typeof__(ibv_close_device) *close_device = dlsym(verbs, "ibv_close_device");
	struct ibv_device **devices = list(NULL);
	struct ibv_context *context = open_device(devices[0]);
	__typeof__(dlsym) *real_dlsym = dlsym(load("libc.so.6"), "dlsym");
	__typeof__(ibv_import_pd) *real_import_pd = real_dlsym(verbs, "ibv_import_pd");

	expect_defined_in(real_import_pd, "libibverbs");
	errno = 0;
	assert_null(real_import_pd(context, 1));
	assert_int_equal(errno, EOPNOTSUPP);
	close_device(context);
	free_list(devices);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_library_handle_leads_to_the_device),
		cmocka_unit_test(failed_look_ups_still_fail),
		cmocka_unit_test(other_libraries_keep_their_own_functions),
		cmocka_unit_test(special_handles_are_relative_to_the_caller),
		cmocka_unit_test(an_unknown_verb_finds_a_table),
	};

	return run_test_program(argc, argv, tests);
}
