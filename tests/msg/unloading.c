/* A plug-in's host. It is not linked with the library, which $LIBRARY names. */
#include "support/harness.h"

#include <adverb.h>
#include <dlfcn.h>
#include <stdlib.h>

#define LOAD(library, name) ((__typeof__(name) *)dlsym(library, #name))

TEST(an_endpoint_that_is_left_open_outlives_dlclose)
{
	const char *path = getenv("LIBRARY");
	void *library = dlopen(path, RTLD_NOW);
	char address[ADV_ADDR_MAX];
	struct adv_ep *server, *client;
	adv_peer peer;

	require(library, "%s", dlerror());
	assert_int_equal(LOAD(library, adv_open)("127.0.0.1:0", NULL, &server), 0);
	assert_true(LOAD(library, adv_address)(server, address, sizeof(address)) > 0);
	assert_int_equal(dlclose(library), 0);

	/* Only the server's own thread can answer this client. */
	library = dlopen(path, RTLD_NOW | RTLD_NOLOAD);
	require(library, "the library has been unloaded under its thread");
	assert_int_equal(LOAD(library, adv_open)(NULL, NULL, &client), 0);
	assert_int_equal(LOAD(library, adv_connect)(client, address, NULL, &peer), 0);
	assert_int_equal(LOAD(library, adv_send)(client, peer, 1, "x", 1, NULL, NULL), 0);
	const adv_op flush = LOAD(library, adv_flush)(client, peer, NULL, NULL);
	assert_int_equal(LOAD(library, adv_wait)(client, flush, NULL), 0);
	assert_int_equal(LOAD(library, adv_close)(client, 0), 0);
	assert_int_equal(LOAD(library, adv_close)(server, 0), 0);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_endpoint_that_is_left_open_outlives_dlclose),
	};

	return run_test_program(argc, argv, tests);
}
