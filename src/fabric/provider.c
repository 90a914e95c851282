#include "fabric/provider.h"

#include "fabric/fabric.h"
#include "fabric/info.h"

#include <stdio.h>

struct fi_provider provider = {
	.name = PROVIDER_NAME,
	.version = FI_VERSION(ADVERB_VERSION_MAJOR, ADVERB_VERSION_MINOR),
	/*
	 * libfabric skips a provider that is older than the program asks for. Up to this version,
	 * its structs have grown only at their ends, by fields in which zero means "none".
	 */
	.fi_version = FI_VERSION(2, 6),
	.getinfo = info_get,
	.fabric = fabric_open,
};

EXPORT struct fi_provider *fi_prov_ini(void);

struct fi_provider *fi_prov_ini(void)
{
	fi_param_define(&provider, "iface", FI_PARAM_STRING,
			"The network interface on which endpoints listen (default: all, and peers "
			"are told the address of the first that is up)");
	return &provider;
}

int log_failure(int error)
{
	FI_WARN(&provider, FI_LOG_CORE, "%s\n", error_sentence());
	return error;
}

int library_failure(int error)
{
	return error == -EAGAIN ? error : fail(-error, "%s", adv_last_error());
}

ssize_t unsupported(void)
{
	return -FI_ENOSYS;
}

const char *error_text(int prov_errno, const void *err_data, char *buf, size_t len)
{
	const char *text = err_data ? err_data : fi_strerror(prov_errno);

	if (!buf || len == 0)
		return text;
	snprintf(buf, len, "%s", text);
	return buf;
}
