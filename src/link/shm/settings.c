#include "link/shm/settings.h"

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

static int read_fabric(struct shm_settings *settings)
{
	const char *name = variable("ADVERB_FABRIC");

	if (name && strlen(name) > FABRIC_NAME_MAX)
		return fail(EINVAL, "ADVERB_FABRIC: the name is longer than %d bytes",
			    FABRIC_NAME_MAX);
	snprintf(settings->fabric, sizeof(settings->fabric), "%s", name ? name : "default");
	return 0;
}

static int read_copy_paths(struct shm_settings *settings)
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

static int read_witness(struct shm_settings *settings)
{
	const char *value = variable("ADVERB_WITNESS");

	settings->witness = value ? strtoull(value, NULL, 16) : 0;
	if (value && (strlen(value) != 16 || strspn(value, "0123456789abcdefABCDEF") != 16))
		return fail(EINVAL, "ADVERB_WITNESS: '%s' is not 16 hexadecimal digits", value);
	return 0;
}

int shm_settings_read(struct shm_settings *settings)
{
	const char *allow_ptrace = variable("ADVERB_ALLOW_PTRACE");
	int ret = read_fabric(settings);

	if (ret == 0)
		ret = read_copy_paths(settings);
	if (ret == 0)
		ret = read_witness(settings);
	settings->allow_ptrace = false;
	if (ret == 0 && allow_ptrace && !parse_switch(allow_ptrace, &settings->allow_ptrace))
		ret = fail(EINVAL, "ADVERB_ALLOW_PTRACE: '%s' is neither on nor off", allow_ptrace);
	return ret;
}
