/* Prints what getenv() gives for each argument, where printenv would walk the environment. */
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		const char *value = getenv(argv[i]);

		if (value)
			puts(value);
	}
	return 0;
}
