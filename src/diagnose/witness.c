#include "diagnose/witness.h"

#include "util/error.h"
#include "util/fd.h"
#include "util/words.h"

#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

int witness_read(uint64_t *witness)
{
	const char *value = variable_value(WITNESS_VARIABLE);

	*witness = value ? strtoull(value, NULL, 16) : 0;
	if (value && (strlen(value) != 16 || strspn(value, "0123456789abcdefABCDEF") != 16))
		return fail(EINVAL, WITNESS_VARIABLE ": '%s' is not 16 hexadecimal digits", value);
	return 0;
}

struct name witness_name(uint64_t witness, enum witness_socket which)
{
	struct name file = { .local.sun_family = AF_UNIX, .length = sizeof(file.local) };

	if (which == WITNESS_ABSTRACT)
		return local_name("adverb/witness/%016" PRIx64, witness);
	/* The socket is not in TMPDIR, which a program may change for its children. */
	snprintf(file.local.sun_path, sizeof(file.local.sun_path),
		 "/tmp/.adverb-witness-%016" PRIx64, witness);
	return file;
}

bool witness_tell(uint64_t witness, enum testimony testimony)
{
	const uint8_t byte = (uint8_t)testimony;
	const int saved = errno;
	int fd = witness ? fd_own(socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0))
			 : -1;
	bool told = false;

	for (enum witness_socket which = 0; fd >= 0 && !told && which < WITNESS_SOCKETS; which++) {
		const struct name name = witness_name(witness, which);

		/* A raw system call: the function in libc is a cancellation point. */
		told = syscall(SYS_sendto, fd, &byte, 1, 0, &name.any, name.length) == 1;
	}
	fd_close(&fd);
	errno = saved;
	return told;
}
