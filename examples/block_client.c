/*
 * Copies blocks between a block server and standard input or output.
 * Usage: block_client HOST:PORT read|write BLOCK...
 */
#include "block.h"

#include <adverb.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char data[BLOCKS_PER_REQUEST][BLOCK_SIZE];

static int64_t must(int64_t result)
{
	if (result < 0)
		errx(1, "%s", adv_last_error());
	return result;
}

int main(int argc, char **argv)
{
	if (argc < 4 || argc - 3 > BLOCKS_PER_REQUEST ||
	    (strcmp(argv[2], "read") != 0 && strcmp(argv[2], "write") != 0))
		errx(2, "usage: block_client HOST:PORT read|write BLOCK... (up to %d)",
		     BLOCKS_PER_REQUEST);

	struct block_request request = { .id = 2,
					 .operation = *argv[2] == 'w' ? BLOCK_WRITE : BLOCK_READ,
					 .count = (uint32_t)argc - 3 };
	const size_t length = (size_t)request.count * BLOCK_SIZE;
	struct adv_ep *ep;
	adv_peer server;
	int32_t status;

	for (uint32_t i = 0; i < request.count; i++)
		request.blocks[i] = strtoull(argv[3 + i], NULL, 10);
	if (request.operation == BLOCK_WRITE && fread(data, 1, length, stdin) != length)
		errx(1, "the input is shorter than %zu bytes", length);
	must(adv_open(NULL, NULL, &ep));
	must(adv_connect(ep, argv[1], NULL, &server));
	must(adv_send(ep, server, REQUEST_TAG, &request, sizeof(request), NULL, NULL));

	const int64_t deadline = adv_now() + 30 * ADV_SEC;
	const adv_op transfer =
		request.operation == BLOCK_WRITE
			? adv_send(ep, server, request.id, data, length, NULL,
				   ADV_OPTS(op, .flags = ADV_QUEUE))
			: adv_recv(ep, server, request.id, data, length, NULL, NULL);

	must(adv_wait(ep,
		      adv_recv(ep, server, request.id + 1, &status, sizeof(status), NULL,
			       ADV_OPTS(op, .deadline = deadline)),
		      NULL));
	if (status < 0)
		errx(1, "the server says: %s", strerror(-status));
	must(adv_wait(ep, transfer, NULL));
	if (request.operation == BLOCK_READ &&
	    (fwrite(data, 1, length, stdout) != length || fflush(stdout)))
		err(1, "standard output");
	return adv_close(ep, ADV_SEC) < 0;
}
