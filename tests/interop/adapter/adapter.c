#include "adapter.h"

#include <sys/resource.h>

void adapter_begin(void)
{
	struct rlimit limit;

	assert_int_equal(getrlimit(RLIMIT_MEMLOCK, &limit), 0);
	require(geteuid() != 0 && limit.rlim_cur == (rlim_t)8 * MIB,
		"run this as an ordinary user, with ulimit -l 8192");
	set_variable("ADVERB_LINK", NULL);
	set_variable("ADVERB_DEVICE", NULL);
}

uint64_t pinned_bytes(void)
{
	static const char field[] = "VmPin:";
	FILE *status = fopen("/proc/self/status", "re");
	char line[256] = "";

	require(status, "cannot read the process's status: %m");
	while (strncmp(line, field, strlen(field)) != 0)
		require(fgets(line, sizeof(line), status), "the kernel counts no pinned memory");
	fclose(status);
	return strtoull(line + strlen(field), NULL, 10) * KIB;
}

void pass_between(struct node *from, void *source, struct node *to, void *target, size_t length)
{
	static uint64_t key;

	pattern_fill(source, length, ++key, 0);

	const adv_op send = adv_send(from->ep, from->peer, key, source, length, NULL, NULL);

	expect_done(to, adv_recv(to->ep, to->peer, key, target, length, NULL, NULL), 0);
	expect_done(from, send, 0);
	assert_pattern(target, length, key, 0);
}
