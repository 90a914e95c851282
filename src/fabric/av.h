/* An address vector: a table of names. Both kinds use the index as the fi_addr_t. */
#pragma once

#include "fabric/domain.h"
#include "fabric/name.h"

struct av {
	struct fid_av fid;
	struct domain *domain;
	struct name *names;
	size_t count, capacity;
	size_t first_free; /* no entry below it is free */
	unsigned bindings;
};

int av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **out, void *context);
int av_check_entry(const struct av *av, fi_addr_t addr);
