/* Prints "hello", or why not, within five seconds. Usage: client [HOST:PORT] */
#include <adverb.h>
#include <err.h>
#include <stdio.h>

int main(int argc, char **argv)
{
	struct adv_ep *ep;
	struct adv_event ev;
	adv_peer server;
	char reply[64];

	if (adv_open(NULL, NULL, &ep) < 0 ||
	    adv_connect(ep, argc > 1 ? argv[1] : "127.0.0.1:7471", NULL, &server) < 0 ||
	    adv_send(ep, server, 1, "hello", 5, NULL, NULL) < 0)
		errx(1, "%s", adv_last_error());
	adv_op op = adv_recv(ep, server, 2, reply, sizeof(reply), NULL,
			     ADV_OPTS(op, .deadline = adv_now() + 5 * ADV_SEC));
	if (adv_wait(ep, op, &ev) < 0)
		errx(1, "%s", adv_last_error());
	printf("%.*s\n", (int)ev.len, reply);
	return adv_close(ep, ADV_SEC) < 0;
}
