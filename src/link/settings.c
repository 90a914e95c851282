#include "link/settings.h"

#include "util/error.h"
#include "util/parse.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const char *variable(const char *name)
{
	const char *value = secure_getenv(name);

	return value && *value ? value : NULL;
}

static int read_fabric(struct link_settings *settings)
{
	const char *name = variable("ADVERB_FABRIC");

	if (name && strlen(name) > FABRIC_NAME_MAX)
		return fail(EINVAL, "ADVERB_FABRIC: the name is longer than %d bytes",
			    FABRIC_NAME_MAX);
	snprintf(settings->fabric, sizeof(settings->fabric), "%s", name ? name : "default");
	return 0;
}

static int read_copy_paths(struct link_settings *settings)
{
	const char *value = variable("ADVERB_COPY");
	char text[256], *rest = text;

	settings->use_mapped = settings->use_process_vm = !value;
	if (!value)
		return 0;
	if (snprintf(text, sizeof(text), "%s", value) >= (int)sizeof(text))
		return fail(EINVAL, "ADVERB_COPY: the list is too long");
	for (const char *path; (path = parse_next_item(&rest));) {
		if (strcasecmp(path, "mapped") == 0)
			settings->use_mapped = true;
		else if (strcasecmp(path, "process_vm") == 0)
			settings->use_process_vm = true;
		else if (strcasecmp(path, "ring") != 0)
			return fail(EINVAL,
				    "ADVERB_COPY: '%s' is not one of mapped, process_vm, ring",
				    path);
	}
	return 0;
}

static int read_witness(struct link_settings *settings)
{
	const char *value = variable("ADVERB_WITNESS");

	settings->witness = value ? strtoull(value, NULL, 16) : 0;
	if (value && (strlen(value) != 16 || strspn(value, "0123456789abcdefABCDEF") != 16))
		return fail(EINVAL, "ADVERB_WITNESS: '%s' is not 16 hexadecimal digits", value);
	return 0;
}

static int read_choice(struct link_settings *settings)
{
	static const char *const names[] = {
		[LINK_AUTO] = "auto", [LINK_SHM] = "shm", [LINK_UDP] = "udp"
	};
	const char *value = variable("ADVERB_LINK");
	char text[32];

	snprintf(text, sizeof(text), "%s", value ? value : names[LINK_AUTO]);
	for (settings->choice = LINK_AUTO; settings->choice <= LINK_UDP; settings->choice++)
		if (strcasecmp(parse_trim(text), names[settings->choice]) == 0)
			return 0;
	return fail(EINVAL, "ADVERB_LINK: '%s' is not one of auto, shm, udp", value);
}

static int read_udp_port(struct link_settings *settings)
{
	const char *value = variable("ADVERB_UDP_PORT");
	uint64_t port = ROCE_UDP_PORT;

	if (value && (value[strspn(value, " 0123456789")] || !parse_size(value, &port) ||
		      port == 0 || port > UINT16_MAX))
		return fail(EINVAL, "ADVERB_UDP_PORT: '%s' is not a port from 1 to 65535", value);
	settings->udp_port = (uint16_t)port;
	return 0;
}

static int read_switch(const char *name, bool *on)
{
	const char *value = variable(name);

	if (value && !parse_switch(value, on))
		return fail(EINVAL, "%s: '%s' is neither on nor off", name, value);
	return 0;
}

int link_settings_read(struct link_settings *settings)
{
	*settings = (struct link_settings){ .use_gso = true };
	if (read_fabric(settings) || read_copy_paths(settings) || read_witness(settings) ||
	    read_choice(settings) || read_udp_port(settings) ||
	    read_switch("ADVERB_ALLOW_PTRACE", &settings->allow_ptrace) ||
	    read_switch("ADVERB_GSO", &settings->use_gso))
		return -EINVAL;
	return 0;
}
